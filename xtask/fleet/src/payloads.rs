//! A long session with a huge result on Temporal, and what its workflow's histories hold.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use hames::prelude::*;
use hames_eval::{FauxAdapter, Gate, Script, Turn};
use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};

use crate::process::Setup;

const KEY: &str = "long";
const PROMPTS: usize = 200;
const TURNS_PER_PROMPT: usize = 10;
const RESULT_BYTES: usize = 20 << 20;
const MAX_PAYLOAD: usize = 1000;

/// Returns this many bytes.
#[tool]
async fn read(bytes: usize) -> String {
    "x".repeat(bytes)
}

pub(crate) async fn run(setup: &Setup) -> Result<bool> {
    let (gate, asked) = (Gate::new(), AtomicUsize::new(0));
    let last_words = Turn::new().text("The end ").wait(&gate).text("at last.");
    let script = Script::from_fn(move |_| match asked.fetch_add(1, SeqCst) + 1 {
        turn if turn == PROMPTS * TURNS_PER_PROMPT => last_words.clone(),
        turn if turn % TURNS_PER_PROMPT == 0 => "Done.".into(),
        turn => {
            Turn::new().call("read", json!({"bytes": if turn == 1 { RESULT_BYTES } else { 100 }}))
        }
    });
    let model = FauxAdapter::new(script)
        .capabilities(|it| (it.context_window, it.max_output_tokens) = (8000, 500));
    let worker =
        setup.clone().serve(setup.connect().await?, Agent::builder(model).tool(read).build()?);
    let (turns, result_bytes) = tokio::select! {
        ended = worker => return ended.map(|()| false),
        conversed = timeout(Duration::from_secs(600), converse(setup, &gate)) => conversed.context("it stalled")??,
    };

    let (mut run_id, mut runs, mut most_events, mut sizes) = (String::new(), 0, 0, Vec::new());
    while runs == 0 || !run_id.is_empty() {
        let events = history(setup, &run_id).await?;
        let earlier =
            &events[0]["workflowExecutionStartedEventAttributes"]["continuedExecutionRunId"];
        (run_id, runs, most_events) =
            (earlier.as_str().unwrap_or("").into(), runs + 1, most_events.max(events.len()));
        events.iter().for_each(|event| measure_payloads(event, &mut sizes));
    }
    let largest = sizes.iter().max().context("the histories have no payloads")?;
    let report = json!({
        "turns": turns, "result_bytes": result_bytes, "workflow_runs": runs, "longest_history": most_events,
        "payloads": sizes.len(), "largest_payload_bytes": largest,
    });
    println!("{report}");
    Ok(*largest < MAX_PAYLOAD
        && turns == PROMPTS * TURNS_PER_PROMPT
        && result_bytes == RESULT_BYTES
        && runs > 1)
}

/// Returns the turns and the largest result that a follower saw. The last reply cannot end before it has seen a delta.
async fn converse(setup: &Setup, gate: &Gate) -> Result<(usize, usize)> {
    let client = setup.connect().await?;
    let (mut events, mut turns, mut largest) = (client.follow(KEY, 0), 0, 0);
    for _ in 0..PROMPTS {
        client.send(KEY, "Go on.").await?;
        while let Some((_, event)) = events.try_next().await? {
            let hames_worker::Event::Run(event) = event else { continue };
            match event {
                RunEvent::TurnEnd { .. } => turns += 1,
                RunEvent::ToolResult { output, .. } => largest = largest.max(output.text_len()),
                RunEvent::RunEnd { result } => {
                    result.answer()?;
                    break;
                }
                event if event.text() == Some("The end ") => gate.open(),
                _ => {}
            }
        }
    }
    Ok((turns, largest))
}

/// The events of one run of the session's workflow; with no id, of the latest.
async fn history(setup: &Setup, run_id: &str) -> Result<Vec<Value>> {
    let address = setup
        .temporal
        .as_deref()
        .and_then(|it| it.strip_prefix("http://"))
        .context("no address")?;
    let mut show = Command::new("temporal");
    show.args(["workflow", "show", "--output", "json", "--address", address, "--run-id", run_id]);
    let shown = show.args(["--workflow-id", &format!("hames/{KEY}")]).output().await?;
    ensure!(shown.status.success(), "{}", String::from_utf8_lossy(&shown.stderr));
    Ok(serde_json::from_value(serde_json::from_slice::<Value>(&shown.stdout)?["events"].take())?)
}

/// Adds the size of each payload as JSON, which is more than it takes on the wire.
fn measure_payloads(value: &Value, sizes: &mut Vec<usize>) {
    sizes.extend(value["payloads"].as_array().into_iter().flatten().map(|it| it.to_string().len()));
    let (fields, items) = (
        value.as_object().into_iter().flat_map(|it| it.values()),
        value.as_array().into_iter().flatten(),
    );
    fields.chain(items).for_each(|inner| measure_payloads(inner, sizes));
}
