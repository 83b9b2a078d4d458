//! The floor: a driver that only moves and parses the bytes. It handles no error and checks nothing.

mod client;
#[path = "../../../driver/src/contract.rs"]
mod contract;
#[path = "../plain_tools.rs"]
mod plain_tools;

use bytes::Bytes;
use client::Reply;
use contract::{Ending, Failure, INSTRUCTIONS, Job, Log, RunReport};
use serde_json::json;

struct Floor {
    client: reqwest::Client,
    is_anthropic: bool,
    url: String,
    /// The first request, up to the end of its last message.
    opening: String,
}

fn main() -> Result<(), Failure> {
    contract::drive(set_up, async |floor, job| {
        let (log, mut report) = (Log::default(), RunReport::default());
        if let Err(error) = run(floor, job, &log, &mut report).await {
            report.fail(error);
        }
        vec![RunReport { executed: log.take(), ..report }]
    })
}

fn set_up(job: &Job) -> Result<Floor, Failure> {
    let is_anthropic = job.dialect == "anthropic";
    let tools = json!(plain_tools::specs().map(|(name, description, schema)| match is_anthropic {
        true => json!({"name": name, "description": description, "input_schema": schema}),
        false => json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}}),
    }));
    let (model, system, prompt) = (json!(job.model), json!(INSTRUCTIONS), json!(job.prompt));
    let opening = format!(
        r#"{{"model":{model},"stream":true,"system":{system},"tools":{tools},"messages":[{{"role":"user","content":{prompt}}}"#
    );
    let url = job.url(if is_anthropic { "/v1/messages" } else { "/v1/chat/completions" });
    Ok(Floor { client: client::client()?, is_anthropic, url, opening })
}

async fn run(floor: &Floor, job: &Job, log: &Log, report: &mut RunReport) -> Result<(), Failure> {
    let mut body = Vec::from(floor.opening.as_str());
    for _ in 0..job.max_turns() {
        body.extend(b"]}");
        let sent = Bytes::from(body);
        let reply =
            client::post(&floor.client, &floor.url, sent.clone(), |text| report.count(text))
                .await?;
        // The request has let go of it by now, so this takes the buffer back without a copy.
        body = sent.into();
        body.truncate(body.len() - 2);
        if reply.tool.is_empty() {
            report.set_text([reply.text.as_str()]);
            return Ok(());
        }
        let result =
            json!(plain_tools::run(&reply.tool, &serde_json::from_str(&reply.arguments)?, log));
        let Reply { text, call_id: id, tool, arguments } = reply;
        let text = json!(text);
        let round = match floor.is_anthropic {
            true => format!(
                r#",{{"role":"assistant","content":[{{"type":"text","text":{text}}},{{"type":"tool_use","id":"{id}","name":"{tool}","input":{arguments}}}]}},{{"role":"user","content":[{{"type":"tool_result","tool_use_id":"{id}","content":{result}}}]}}"#
            ),
            false => format!(
                r#",{{"role":"assistant","content":{text},"tool_calls":[{{"id":"{id}","type":"function","function":{{"name":"{tool}","arguments":{}}}}}]}},{{"role":"tool","tool_call_id":"{id}","content":{result}}}"#,
                json!(arguments)
            ),
        };
        body.extend(round.as_bytes());
    }
    report.outcome = Ending::MaxTurns;
    Ok(())
}
