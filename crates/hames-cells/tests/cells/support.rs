use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use hames_cells::{CellLimits, Cells};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_kernel::*;
use hames_protocol::{Request, ToolSpec};
use hames_tools::Tool;
use serde_json::{Value, json};

/// Long enough that no cell yields unless its test asks.
pub(crate) const PATIENT: Duration = Duration::from_secs(300);
pub(crate) const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

type Body = Box<dyn Fn(Value) -> BoxFuture<'static, ToolOutput> + Send + Sync>;

struct Closure(ToolSpec, bool, Body);

impl Tool for Closure {
    fn spec(&self) -> ToolSpec {
        self.0.clone()
    }

    fn attributes(&self) -> Attributes {
        Attributes { read_only: self.1, ..Attributes::default() }
    }

    async fn call(&self, input: &Value, _: &ToolContext) -> Result<Outcome, BoxError> {
        Ok(self.2(input.clone()).await.into())
    }
}

pub(crate) fn tool<F: Future<Output: Into<ToolOutput>> + Send + 'static>(
    name: &str,
    read_only: bool,
    body: impl Fn(Value) -> F + Send + Sync + 'static,
) -> AnyTool {
    let body: Body = Box::new(move |input| {
        let work = body(input);
        Box::pin(async { work.await.into() })
    });
    AnyTool::new(Closure(ToolSpec::new(name, "", json!({"type": "object"})), read_only, body))
}

pub(crate) fn echo(name: &str, read_only: bool) -> AnyTool {
    tool(name, read_only, async |input| input.to_string())
}

pub(crate) fn cells() -> Cells {
    Cells::new().yield_after(PATIENT)
}

pub(crate) fn execute(code: &str) -> Turn {
    Turn::new().call("execute", json!({ "code": code }))
}

/// Starts a cell without waiting for it.
pub(crate) fn start(code: &str) -> Turn {
    Turn::new().call("execute", json!({"code": code, "yield_ms": 0}))
}

/// The texts of the results that a model has been sent.
pub(crate) fn seen(request: &Request) -> Vec<String> {
    request.messages.iter().flat_map(|it| it.tool_results()).map(|it| it.text()).collect()
}

/// Calls `tool` on the cell that the model's result number `index` names.
pub(crate) fn on_cell(tool: &'static str, index: usize) -> impl Fn(&Request) -> Turn {
    move |request| Turn::new().call(tool, json!({"cell": seen(request)[index].split('`').nth(1)}))
}

pub(crate) struct Played {
    /// The model's own calls, in the order that they finished.
    pub(crate) outputs: Vec<Arc<ToolOutput>>,
    pub(crate) calls: Vec<Arc<Call>>,
    pub(crate) nested: Vec<FinishedCall>,
    pub(crate) result: RunResult,
    pub(crate) model: FauxAdapter,
}

impl Played {
    pub(crate) fn texts(&self) -> Vec<String> {
        self.outputs.iter().map(|it| it.text()).collect()
    }
}

/// Plays `script`, and then a final answer.
pub(crate) async fn play(
    script: impl Into<Script>,
    setup: impl FnOnce(AgentBuilder) -> AgentBuilder,
) -> Played {
    let model = FauxAdapter::new(script.into().then_always(|_| "Done.".into()));
    let agent = setup(Agent::builder(model.clone())).build().unwrap();
    let mut run = agent.run(&Session::new(), "Go.");
    let (mut outputs, mut calls, mut nested) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(event) = tokio::time::timeout(PATIENT, run.next()).await.unwrap() {
        match event {
            RunEvent::ToolResult { call, output, .. } if call.parent.is_some() => {
                nested.push(FinishedCall { call, output });
            }
            RunEvent::ToolResult { call, output, .. } => {
                calls.push(call);
                outputs.push(output);
            }
            _ => {}
        }
    }
    Played { outputs, calls, nested, result: run.await, model }
}

/// The result of one script, which can call `echo`.
pub(crate) async fn output_under(limits: CellLimits, code: &str) -> Arc<ToolOutput> {
    let setup = |it: AgentBuilder| it.tool(echo("echo", true)).with(cells().limits(limits));
    let mut played = play([execute(code)], setup).await;
    assert_eq!(played.result.stop, RunStop::Completed);
    played.outputs.remove(0)
}

pub(crate) async fn output(code: &str) -> Arc<ToolOutput> {
    output_under(CellLimits::default(), code).await
}

#[track_caller]
pub(crate) fn assert_fails(output: &ToolOutput, words: &str) {
    let text = output.text();
    let shown = &text[..text.floor_char_boundary(500)];
    assert!(output.is_error && text.contains(words), "expected `{words}` in: {shown}");
}
