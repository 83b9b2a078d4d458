//! The benchmark's jobs on rig's agent. Tool calls are logged for the whole process, under the last run to end.

#[path = "../../../driver/src/contract.rs"]
mod contract;

use std::{sync::LazyLock, time::Duration};

use contract::{Failure, INSTRUCTIONS, Job, Log, RunReport, blob_text, brief};
use futures::StreamExt;
use rig::{
    prelude::*,
    providers::{anthropic::AnthropicConfig, openai::OpenAIConfig},
    rig_tool,
    streaming::{Item, StreamEvent},
    tool::ToolExecutionError,
};
use serde_json::json;

static LOG: LazyLock<Log> = LazyLock::new(Log::default);

/// Adds two integers.
#[rig_tool]
async fn add(a: i64, b: i64) -> Result<i64, ToolExecutionError> {
    LOG.add("add", json!({"a": a, "b": b}));
    Ok(a + b)
}

/// Returns that many bytes of text.
#[rig_tool]
async fn blob(bytes: usize) -> Result<String, ToolExecutionError> {
    LOG.add("blob", json!({"bytes": bytes}));
    Ok(blob_text(bytes))
}

/// Waits for that many milliseconds.
#[rig_tool]
async fn sleep(ms: u64) -> Result<String, ToolExecutionError> {
    tokio::time::sleep(Duration::from_millis(ms)).await;
    Ok("ok".into())
}

/// Always fails.
#[rig_tool]
async fn fail() -> Result<String, ToolExecutionError> {
    Err(ToolExecutionError::refused("the tool failed"))
}

/// Always panics.
#[rig_tool]
async fn boom() -> Result<String, ToolExecutionError> {
    panic!("boom")
}

/// Writes a note and returns its length in bytes.
#[rig_tool]
async fn write_note(path: String, content: String) -> Result<usize, ToolExecutionError> {
    LOG.add("write_note", json!({"path": brief(&path), "content": brief(&content)}));
    Ok(content.len())
}

fn main() -> Result<(), Failure> {
    contract::drive(agent, async |agent, job| {
        let mut report = RunReport::default();
        let mut stream =
            agent.prompt(job.prompt.as_str()).max_turns(job.max_turns() as usize).stream();
        while let Some(item) = stream.next().await {
            match item {
                Ok(MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text {
                    text,
                    ..
                }))) => {
                    report.count(&text);
                }
                Ok(MultiTurnStreamItem::FinalResponse(response)) => {
                    report.set_text([&*response.output()])
                }
                Ok(_) => {}
                Err(error) => report.fail(error),
            }
        }
        vec![RunReport { executed: LOG.take(), ..report }]
    })
}

fn agent(job: &Job) -> Result<Agent, Failure> {
    let builder = match job.dialect.as_str() {
        "anthropic" => {
            let client = AnthropicConfig::new("driver-key").with_base_url(job.url("")).client();
            AgentBuilder::new(client.completion(&job.model)).max_tokens(4096)
        }
        _ => AgentBuilder::new(
            OpenAIConfig::new("driver-key").with_base_url(job.url("/v1")).client().chat(&job.model),
        ),
    };
    Ok(builder
        .preamble(INSTRUCTIONS)
        .tool(Add)
        .tool(Blob)
        .tool(Sleep)
        .tool(Fail)
        .tool(Boom)
        .tool(WriteNote)
        .build())
}
