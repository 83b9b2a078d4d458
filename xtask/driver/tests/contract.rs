//! The driver, as a whole process, against the strict server.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

use std::{
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use hames::protocol::Dialect;
use hames_eval::{FauxServer, Script, Turn};
use serde_json::{Value, json};

async fn drive(dialect: Dialect, script: Script, mut job: Value) -> Value {
    static JOBS: AtomicUsize = AtomicUsize::new(0);
    let server = FauxServer::start(script).await.unwrap();
    (job["dialect"], job["base_url"]) = (json!(dialect), json!(server.url()));
    (job["model"], job["prompt"], job["unknown_key"]) = (json!("faux"), json!("Go"), json!(1));
    let name = format!("job-{}-{}.json", std::process::id(), JOBS.fetch_add(1, Ordering::Relaxed));
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, job.to_string()).unwrap();

    let run =
        move || Command::new(env!("CARGO_BIN_EXE_hames-driver")).env_clear().arg(path).output();
    let output = tokio::task::spawn_blocking(run).await.unwrap().unwrap();

    assert_eq!(server.rejections(), []);
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"].take()
}

#[tokio::test]
async fn every_tool_runs_and_is_logged_in_every_dialect() {
    for dialect in Dialect::ALL {
        let calls = Turn::new()
            .call("add", json!({"a": 1, "b": 2}))
            .call("blob", json!({"bytes": 10}))
            .call("sleep", json!({"ms": 1}))
            .call("fail", json!({}))
            .call("boom", json!({}))
            .call("write_note", json!({"path": "a", "content": "x".repeat(201)}));
        let script = Script::new().then(calls).then(Turn::new().text("Done").chunks(2));

        let runs = drive(dialect, script, json!({})).await;

        let executed = json!([
            {"name": "add", "args": {"a": 1, "b": 2}},
            {"name": "blob", "args": {"bytes": 10}},
            {"name": "sleep", "args": {"ms": 1}},
            {"name": "fail", "args": {}},
            {"name": "boom", "args": {}},
            {"name": "write_note", "args": {"path": "a", "content": 201}},
        ]);
        let run = json!({
            "outcome": "completed", "error": null, "text": "Done", "text_bytes": 4, "text_deltas": 2,
            "executed": executed,
        });
        assert_eq!(runs, json!([run]), "{dialect}");
    }
}

#[tokio::test]
async fn a_followup_is_sent_after_a_cancelled_run() {
    let script = Script::from_fn(|request| {
        match request.messages.last().unwrap().text().ends_with("Again") {
            true => Turn::new().text("Yes"),
            false => Turn::new().call("sleep", json!({"ms": 600_000})),
        }
    });

    let runs =
        drive(Dialect::Anthropic, script, json!({"cancel_after_ms": 300, "followup": "Again"}))
            .await;

    assert_eq!(
        [&runs[0]["outcome"], &runs[1]["outcome"], &runs[1]["text"]],
        ["cancelled", "completed", "Yes"]
    );
}

#[tokio::test]
async fn each_session_stops_at_max_turns() {
    let script = Script::from_fn(|_| Turn::new().call("add", json!({"a": 1, "b": 2})));

    let runs = drive(Dialect::OpenAiChat, script, json!({"sessions": 3, "max_turns": 2})).await;

    let ends = runs.as_array().unwrap().iter();
    let ends: Vec<_> = ends
        .map(|run| (run["outcome"].clone(), run["executed"].as_array().unwrap().len()))
        .collect();
    assert_eq!(ends, vec![(json!("max_turns"), 2); 3]);
}
