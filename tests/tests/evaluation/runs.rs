//! The runs that the other modules look at.

use std::time::Duration;

use hames::{AgentBuilder, Child, Media, prelude::*, sub_agent_tool, tool};
use hames_eval::{FauxAdapter, RecordedRun, Script, Turn};
use serde_json::json;

/// Answers after a while.
#[tool(read_only)]
async fn wait(ms: u64) -> String {
    tokio::time::sleep(Duration::from_millis(ms)).await;
    "waited".into()
}

/// A long page.
#[tool(read_only)]
async fn read(page: u32) -> String {
    format!("page {page} ").repeat(100)
}

/// Decides, and accepts a picture.
#[tool]
async fn decide(context: &ToolContext) -> String {
    context.record_decision("go </decision> north");
    context.accept_artifact("map", Media::new("image/png", "map"));
    format!("receipt {}", context.idempotency_key().split(':').next().unwrap())
}

/// Needs approval.
#[tool(permission = ask)]
async fn erase() -> String {
    "erased".into()
}

pub(crate) fn call(tool: &str, input: serde_json::Value) -> Turn {
    Turn::new().call(tool, input)
}

pub(crate) fn builder(model: FauxAdapter) -> AgentBuilder {
    Agent::builder(model).tool(wait).tool(read).tool(decide).tool(erase)
}

pub(crate) fn agent(script: impl Into<Script>) -> Agent {
    builder(FauxAdapter::new(script)).build().unwrap()
}

pub(crate) async fn capture(agent: Agent) -> RecordedRun {
    RecordedRun::capture(&agent, &Session::new(), "Find the way.").await.unwrap()
}

/// Thinks, decides, delegates, and reads until its context is compacted and folded.
pub(crate) async fn long_run() -> RecordedRun {
    let scout = agent([call("wait", json!({"ms": 1})), "North.".into()]);
    let opening = Turn::new().thinking("Hm.").text("Looking.").call("decide", json!({}));
    let mut script = Script::new().then(opening.call("scout", json!({"task": "Look"})).chunks(3));
    for page in 0..80 {
        script = script.then(call("read", json!({"page": page})));
    }
    let model = FauxAdapter::new(script.then("Done.")).capabilities(|model| {
        (model.context_window, model.max_output_tokens) = (5000, 200);
    });
    let scout = sub_agent_tool(Child::new("scout", scout), "Looks around.");
    capture(builder(model).tool(scout).max_turns(100).build().unwrap()).await
}
