use std::sync::{Arc, Mutex};

use hames::{AgentBuilder, Run, prelude::*, tools::IntoTool};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::Value;

/// A reply that makes these calls.
pub(crate) fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Turn {
    calls.into_iter().fold(Turn::new(), |turn, (name, input)| turn.call(name, input))
}

/// An agent whose model gives this reply, and then answers.
pub(crate) fn agent_after(turn: Turn) -> (AgentBuilder, FauxAdapter) {
    let model = FauxAdapter::new(Script::new().then(turn).then("Done.").lenient());
    (Agent::builder(model.clone()), model)
}

pub(crate) async fn events(mut run: Run) -> Vec<RunEvent> {
    let mut events = Vec::new();
    while let Some(event) = run.next().await {
        events.push(event);
    }
    events
}

/// Runs the agent, which must complete, and returns its events.
pub(crate) async fn complete(agent: AgentBuilder) -> Vec<RunEvent> {
    let events = events(agent.build().unwrap().run(&Session::new(), "Go")).await;
    let Some(RunEvent::RunEnd { result }) = events.last() else { panic!("no end") };
    assert_eq!(result.stop, RunStop::Completed);
    events
}

/// The results in the order that they were streamed.
pub(crate) fn outputs(events: &[RunEvent]) -> Vec<ToolOutput> {
    let output = |event: &RunEvent| match event {
        RunEvent::ToolResult { output, .. } => Some(ToolOutput::clone(output)),
        _ => None,
    };
    events.iter().filter_map(output).collect()
}

pub(crate) fn streamed(events: &[RunEvent]) -> Vec<String> {
    outputs(events).iter().map(ToolOutput::text).collect()
}

/// The results in the model's last request, in its order. Errors start with `! `.
pub(crate) fn sent(model: &FauxAdapter) -> Vec<String> {
    let request = model.last_request().unwrap();
    let results = request.messages.iter().flat_map(Message::tool_results);
    results.map(|it| format!("{}{}", if it.is_error { "! " } else { "" }, it.text())).collect()
}

/// The result of one call to `tool`.
pub(crate) async fn call_once<M>(tool: impl IntoTool<M>, input: Value) -> ToolOutput {
    let tool = tool.into_tool();
    let (agent, _) = agent_after(Turn::new().call(tool.name(), input));
    outputs(&complete(agent.tool(tool)).await).remove(0)
}

/// What tools did, in order.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn push(&self, line: impl Into<String>) {
        self.0.lock().unwrap().push(line.into());
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}
