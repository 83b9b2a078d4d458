//! What every driver shares: `DRIVER JOB.json` runs the job and prints one JSON report as its last line.

#![allow(dead_code, reason = "each driver includes this file and uses a part of it")]

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(crate) const INSTRUCTIONS: &str = "You are a helpful assistant. Use the tools when they help.";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) dialect: String,
    /// The server, without the API's version.
    pub(crate) base_url: String,
    pub(crate) model: String,
    pub(crate) prompt: String,
    /// How many run at once.
    pub(crate) sessions: Option<usize>,
    /// Model calls in a run.
    pub(crate) max_turns: Option<u32>,
    /// When to abort the first run.
    pub(crate) cancel_after_ms: Option<u64>,
    /// A second prompt on the same session, sent however the first run ended.
    pub(crate) followup: Option<String>,
    pub(crate) context_window: Option<u64>,
}

impl Job {
    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base_url.trim_end_matches('/'))
    }

    pub(crate) fn max_turns(&self) -> u32 {
        self.max_turns.unwrap_or(10)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) runs: Vec<RunReport>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RunReport {
    pub(crate) outcome: Ending,
    pub(crate) error: Option<String>,
    /// The start of the final reply.
    pub(crate) text: String,
    pub(crate) text_bytes: usize,
    pub(crate) text_deltas: usize,
    pub(crate) executed: Vec<Executed>,
}

impl RunReport {
    pub(crate) fn count(&mut self, delta: &str) {
        self.text_bytes += delta.len();
        self.text_deltas += 1;
    }

    pub(crate) fn set_text<'a>(&mut self, pieces: impl IntoIterator<Item = &'a str>) {
        self.text = pieces.into_iter().flat_map(str::chars).take(2000).collect();
    }

    pub(crate) fn fail(&mut self, error: impl ToString) {
        (self.outcome, self.error) = (Ending::Error, Some(error.to_string()));
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ending {
    #[default]
    Completed,
    Error,
    Cancelled,
    MaxTurns,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Executed {
    pub(crate) name: String,
    pub(crate) args: Value,
}

/// The tool bodies that have started.
#[derive(Debug, Default)]
pub(crate) struct Log(Mutex<Vec<Executed>>);

impl Log {
    pub(crate) fn add(&self, name: &str, args: Value) {
        self.0
            .lock()
            .iter_mut()
            .for_each(|log| log.push(Executed { name: name.into(), args: args.clone() }));
    }

    pub(crate) fn take(&self) -> Vec<Executed> {
        self.0.lock().map(|mut log| std::mem::take(&mut *log)).unwrap_or_default()
    }
}

/// A string as it is logged: a long one becomes its length.
pub(crate) fn brief(text: &str) -> Value {
    if text.chars().nth(200).is_some() { text.chars().count().into() } else { text.into() }
}

/// That many ASCII bytes, with line breaks and quotes.
pub(crate) fn blob_text(bytes: usize) -> String {
    const LINE: &str = "The \"quick\" brown fox jumps over the lazy dog, again and again.\n";
    let mut text = LINE.repeat(bytes.div_ceil(LINE.len()));
    text.truncate(bytes);
    text
}

/// Reads the job, runs its sessions at once and prints the report. `THREADS` above 1 picks the threaded runtime.
pub(crate) fn drive<C: Sync + 'static, F: Future<Output = Vec<RunReport>> + Send + 'static>(
    set_up: impl FnOnce(&Job) -> Result<C, Failure>,
    session: impl Fn(&'static C, &'static Job) -> F,
) -> Result<(), Failure> {
    let path = std::env::args().nth(1).ok_or("usage: DRIVER JOB.json")?;
    let text =
        std::fs::read_to_string(&path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let job = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    let job: &Job = Box::leak(job.map_err(|error| format!("{path} is not a job: {error}"))?);

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    if let Some(threads @ 2..) = std::env::var("THREADS").ok().and_then(|count| count.parse().ok())
    {
        runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(threads);
    }
    runtime.enable_all().build()?.block_on(async {
        let client = &*Box::leak(Box::new(set_up(job)?));
        let sessions: Vec<_> =
            (0..job.sessions.unwrap_or(1)).map(|_| tokio::spawn(session(client, job))).collect();
        let mut runs = Vec::new();
        for session in sessions {
            runs.extend(session.await?);
        }
        println!("{}", serde_json::to_string(&Report { runs })?);
        Ok(())
    })
}
