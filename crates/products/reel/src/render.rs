//! Cards to MP4, with ffmpeg.
//!
//! A model's words reach ffmpeg only as the contents of a file that is drawn without expansion. Its arguments and
//! filters hold nothing but numbers and names that are made here.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{self, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::card::{Card, Colour};

const FONT_SIZE: usize = 52;
const LINE_HEIGHT: usize = 68;
/// As many of the widest letters as fit across the frame.
const LINE_WIDTH: usize = 23;

/// A render that is pending.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Names its work folder, which keeps finished clips over a restart.
    pub id: String,
    /// What to render, in order.
    pub clips: Vec<Clip>,
}

/// One shot, ready to render.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clip {
    /// What it shows.
    pub card: Card,
    /// For how long.
    pub seconds: u8,
}

impl Job {
    /// Renders the clips that are missing, calling `on_clip` after each, and joins them as `video`.
    pub async fn run(&self, video: &Path, mut on_clip: impl FnMut() -> Result<()>) -> Result<()> {
        let work = self.work_folder(video);
        fs::create_dir_all(&work)?;
        let mut playlist = String::new();
        for (number, clip) in self.clips.iter().enumerate() {
            let name = clip_name(number);
            if !work.join(&name).exists() {
                let source = clip.source(&work, number)?;
                let input = ["-f", "lavfi", "-i", &source];
                let codec = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"];
                encode(&work, &[&input[..], &codec].concat(), &work.join(&name)).await?;
                on_clip()?;
            }
            playlist += &format!("file {name}\n");
        }
        fs::write(work.join("playlist.txt"), playlist)?;
        let join = ["-f", "concat", "-i", "playlist.txt", "-c", "copy", "-movflags", "+faststart"];
        encode(&work, &join, video).await?;
        // A leftover work folder is harmless, so a failure to remove it is ignored.
        _ = fs::remove_dir_all(work);
        Ok(())
    }

    pub(crate) fn clips_done(&self, video: &Path) -> usize {
        let work = self.work_folder(video);
        (0..self.clips.len()).filter(|number| work.join(clip_name(*number)).exists()).count()
    }

    fn work_folder(&self, video: &Path) -> PathBuf {
        video.with_file_name(format!("render-{}", self.id))
    }
}

fn clip_name(number: usize) -> String {
    format!("clip-{number}.mp4")
}

impl Clip {
    /// Writes each line of the card to a file in `work`, and returns the filters that draw them.
    fn source(&self, work: &Path, number: usize) -> Result<String> {
        let Self { card: Card { text, colour }, seconds } = self;
        let rgb = match colour {
            Colour::Navy => "14284b",
            Colour::Teal => "0f5257",
            Colour::Plum => "4a1942",
            Colour::Rust => "8c3a1b",
            Colour::Charcoal => "26282b",
        };
        let mut filters = vec![format!("color=0x{rgb}:size=1280x720:rate=24:duration={seconds}")];
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let text = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        let lines = textwrap::wrap(&text, LINE_WIDTH);
        for (row, line) in lines.iter().enumerate() {
            let file = format!("line-{number}-{row}.txt");
            fs::write(work.join(&file), line.as_bytes())?;
            let (block, baseline) = (lines.len() * LINE_HEIGHT, row * LINE_HEIGHT + FONT_SIZE);
            filters.push(format!(
                "drawtext=textfile={file}:expansion=none:fontcolor=white:fontsize={FONT_SIZE}\
                 :x=(w-text_w)/2:y=(h-{block})/2+{baseline}-ascent"
            ));
        }
        filters.push(format!("fade=in:d=0.25,fade=out:d=0.25:st={}", f32::from(*seconds) - 0.25));
        Ok(filters.join(","))
    }
}

/// Makes `output` whole or not at all.
async fn encode(work: &Path, arguments: &[&str], output: &Path) -> Result<()> {
    // The ffmpeg of a process that was killed may still be writing its own draft.
    let draft = format!("draft-{}.mp4", process::id());
    ffmpeg(work, &[arguments, &["-y", &draft]].concat()).await?;
    fs::File::options().write(true).open(work.join(&draft))?.sync_all()?;
    Ok(fs::rename(work.join(draft), output)?)
}

pub(crate) async fn ffmpeg(folder: &Path, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new("ffmpeg");
    command.args(["-loglevel", "error"]).args(arguments).current_dir(folder);
    let ended = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let ended = ended.context("cannot run ffmpeg; install it (on Debian: apt install ffmpeg)")?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success(), "ffmpeg failed ({}): {}", ended.status, complaint.trim());
    Ok(())
}
