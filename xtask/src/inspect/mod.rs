//! `cargo xtask inspect`: a session's journal, for a person to read.

mod charts;
mod html;
mod text;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, ensure};
use hames_eval::{Step, StepKind, timeline};
use hames_kernel::{Session, journal::JournalError};
use hames_protocol::Usage;

/// Print a session as a timeline of its turns, calls, decisions, compactions and usage.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file that holds the text of `Session::export`.
    journal: PathBuf,
    /// Write one self-contained page instead: beside the journal, or to FILE.
    #[arg(long, value_name = "FILE", require_equals = true)]
    html: Option<Option<PathBuf>>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { journal, html } = args;
    let session = load(&journal).with_context(|| format!("cannot read {}", journal.display()))?;
    let steps = timeline(&session.records().await?);
    let output = match html {
        None => text::render(&steps),
        Some(page) => {
            let page = page.unwrap_or_else(|| journal.with_added_extension("html"));
            ensure!(
                page.canonicalize().ok() != Some(journal.canonicalize()?),
                "the page would overwrite the journal; give `--html` another file"
            );
            let title = journal.file_name().unwrap_or_default().to_string_lossy();
            std::fs::write(&page, html::render(&title, &steps))
                .with_context(|| format!("cannot write {}", page.display()))?;
            format!("{}\n", page.display())
        }
    };
    match io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// A journal that a crash cut short is what one most wants to inspect, so its whole records are shown.
fn load(path: &Path) -> anyhow::Result<Session> {
    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.trim().is_empty(), "it is empty; write `Session::export` to it");
    Ok(match Session::import(&text) {
        Err(torn @ JournalError::Torn { whole: whole @ 1.., .. }) => {
            eprintln!("warning: {torn}; showing those");
            Session::import(&text[..whole])?
        }
        imported => imported?,
    })
}

/// The session in figures, each with what it counts.
fn totals(steps: &[Step]) -> Vec<(String, &'static str)> {
    let count =
        |which: fn(&Step) -> bool| grouped(steps.iter().filter(|it| which(it)).count() as u64);
    let usage = steps.iter().fold(Usage::default(), |sum, step| match step.kind {
        StepKind::Turn { usage, .. } => sum + usage,
        _ => sum,
    });
    vec![
        (count(|step| matches!(step.kind, StepKind::Turn { .. })), "turns"),
        (count(|step| step.kind == StepKind::Call), "calls"),
        (count(|step| step.kind == StepKind::Call && step.failed), "failed"),
        (count(|step| step.kind == StepKind::Child), "children"),
        (count(|step| step.kind == StepKind::Compaction), "compactions"),
        (tokens(usage.input_tokens, usage), "tokens in"),
        (grouped(usage.cache_read_tokens), "from cache"),
        (tokens(usage.output_tokens, usage), "tokens out"),
        (brief(end(steps)), "running"),
    ]
}

/// A turn's figures; nothing for another step.
fn cost(step: &Step) -> Option<String> {
    let StepKind::Turn { number, context, usage } = step.kind else { return None };
    let (input, output) = (tokens(usage.input_tokens, usage), tokens(usage.output_tokens, usage));
    Some(format!("turn {number}: context {}, in {input}, out {output}", grouped(context)))
}

/// When the last of `steps` ended.
fn end(steps: &[Step]) -> Duration {
    let ends = steps.iter().map(|step| step.start + step.duration.unwrap_or_default());
    ends.max().unwrap_or_default()
}

/// A count, marked as a lower bound if some usage went unreported.
fn tokens(count: u64, usage: Usage) -> String {
    grouped(count) + if usage.unknown { "+" } else { "" }
}

fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

fn brief(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..120 => format!("{:.1} s", time.as_secs_f64()),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

/// The start of `text`, on one line, with nothing in it that a terminal would obey.
fn excerpt(text: &str, length: usize) -> String {
    let mut characters = text.trim().chars().map(|it| if it.is_control() { ' ' } else { it });
    let start: String = characters.by_ref().take(length).collect();
    start + if characters.next().is_some() { "…" } else { "" }
}
