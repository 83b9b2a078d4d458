//! Runs a benchmark job on Hames, through the public API and with default settings.

mod contract;

use std::{sync::Arc, time::Duration};

use contract::{Ending, Failure, INSTRUCTIONS, Job, Log, RunReport, blob_text, brief};
use hames::{
    Model,
    prelude::*,
    protocol::{Dialect, Part},
};
use serde_json::{Value, json};

/// Adds two integers.
#[tool(read_only)]
async fn add(a: i64, b: i64, log: Dep<Arc<Log>>) -> Result<i64, BoxError> {
    log.add("add", json!({"a": a, "b": b}));
    Ok(a.checked_add(b).ok_or("the sum is too large")?)
}

/// Returns that many bytes of text.
#[tool(read_only)]
async fn blob(bytes: usize, log: Dep<Arc<Log>>) -> String {
    log.add("blob", json!({"bytes": bytes}));
    blob_text(bytes)
}

/// Waits for that many milliseconds.
#[tool(read_only)]
async fn sleep(ms: u64, log: Dep<Arc<Log>>) -> &'static str {
    log.add("sleep", json!({"ms": ms}));
    tokio::time::sleep(Duration::from_millis(ms)).await;
    "ok"
}

/// Always fails.
#[tool(read_only)]
async fn fail(log: Dep<Arc<Log>>) -> Result<String, BoxError> {
    log.add("fail", json!({}));
    Err("the tool failed".into())
}

/// Always panics.
#[tool(read_only)]
#[expect(clippy::panic, reason = "that is its job")]
async fn boom(log: Dep<Arc<Log>>) -> String {
    log.add("boom", json!({}));
    panic!("boom")
}

/// Writes a note and returns its length in bytes.
#[tool(concurrency_safe = always)]
async fn write_note(path: String, content: String, log: Dep<Arc<Log>>) -> usize {
    log.add("write_note", json!({"path": brief(&path), "content": brief(&content)}));
    content.len()
}

fn always(_: &Value) -> bool {
    true
}

fn main() -> Result<(), Failure> {
    contract::drive(agent, async |agent, job| {
        let session = Session::new();
        let mut runs = vec![run(agent, &session, &job.prompt, job.cancel_after_ms).await];
        if let Some(followup) = &job.followup {
            runs.push(run(agent, &session, followup, None).await);
        }
        runs
    })
}

fn agent(job: &Job) -> Result<Agent, Failure> {
    let dialect: Dialect = job.dialect.parse()?;
    let (vendor, version) = match dialect {
        Dialect::Anthropic => ("anthropic", "/v1"),
        Dialect::OpenAiResponses => ("openai", "/v1"),
        Dialect::Gemini => ("google", "/v1beta"),
        Dialect::Bedrock => ("compatible", ""),
        _ => ("compatible", "/v1"),
    };
    let window = job.context_window;
    let model = Model::builder(format!("{vendor}/{}", job.model))
        .dialect(dialect)
        .base_url(job.url(version))
        .api_key("driver-key")
        .capabilities(move |it| it.context_window = window.unwrap_or(it.context_window))
        .build()?;
    let agent = Agent::builder(model).instructions(INSTRUCTIONS).max_turns(job.max_turns());
    Ok(agent.tool(add).tool(blob).tool(sleep).tool(fail).tool(boom).tool(write_note).build()?)
}

async fn run(
    agent: &Agent,
    session: &Session,
    prompt: &str,
    cancel_after_ms: Option<u64>,
) -> RunReport {
    let (log, mut report) = (Arc::new(Log::default()), RunReport::default());
    let mut run = agent.run(session, Input::new(prompt).dep(log.clone()));
    if let Some(ms) = cancel_after_ms {
        let handle = run.handle();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(ms)).await;
            handle.abort();
        });
    }
    while let Some(event) = run.next().await {
        event.text().inspect(|delta| report.count(delta));
    }
    let result = run.await;
    let parts = result.reply.iter().flat_map(Message::parts);
    report.set_text(parts.filter_map(|part| match part {
        Part::Text { text, .. } => Some(text.as_str()),
        _ => None,
    }));
    match result.stop {
        RunStop::Completed => {}
        RunStop::Aborted => report.outcome = Ending::Cancelled,
        RunStop::MaxTurns => report.outcome = Ending::MaxTurns,
        other => report.fail(other),
    }
    RunReport { executed: log.take(), ..report }
}
