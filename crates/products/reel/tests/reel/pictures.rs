use std::{collections::HashSet, process::Command};

use hames_reel::{Card, Clip, Colour, Job};

fn job(texts: &[&str]) -> Job {
    let clip = |text: &&str| Clip {
        card: Card { text: (*text).into(), colour: Colour::Navy },
        seconds: 1,
    };
    Job { id: "test".into(), clips: texts.iter().map(clip).collect() }
}

/// If ffmpeg read any of these as syntax, it would fail, or draw the same as the plain text after it.
#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_models_words_are_drawn_as_written() {
    let texts =
        ["%{eif:1+1:d}", "2", r"a\b", "'ab'", "ab:x=0", "ab,null;[v]", "ab\0c", "ab", "-i $(x) 5%"];
    let folder = tempfile::tempdir().unwrap();
    let video = folder.path().join("cards.mp4");

    job(&texts).run(&video, || Ok(())).await.unwrap();

    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-i"]).arg(video);
    ffmpeg.args(["-vf", r"select=eq(mod(n\,24)\,12)", "-vsync", "0", "-f", "framemd5", "-"]);
    let listing = String::from_utf8(ffmpeg.output().unwrap().stdout).unwrap();
    let frames = listing.lines().filter(|line| !line.starts_with('#'));
    let pictures: HashSet<_> = frames.filter_map(|line| line.rsplit(' ').next()).collect();
    assert_eq!(pictures.len(), texts.len());
}

#[tokio::test]
#[ignore = "needs ffmpeg"]
async fn a_job_that_was_cut_short_renders_only_what_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    let (video, job) = (folder.path().join("cards.mp4"), job(&["One", "Two", "Three"]));
    job.run(&video, || anyhow::bail!("cut short")).await.unwrap_err();
    assert!(!video.exists());

    let mut rendered = 0;
    let count = || {
        rendered += 1;
        Ok(())
    };
    job.run(&video, count).await.unwrap();

    assert_eq!((rendered, folder.path().read_dir().unwrap().count()), (2, 1));
}
