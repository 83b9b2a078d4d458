//! The first steps of every call: find its tool, which repairs and validates the input.

use std::{cell::Cell, sync::Arc};

use hames_protocol::{
    MAX_DEPTH,
    guard::caught_now,
    is_too_deep,
    run::{Call, FinishedCall, Repair, ToolOutput},
    same_but_for_case,
};
use hames_session::{CallState, OpenCall, Prepared, READ_BACK, View};

use crate::{
    agent::{
        context::{RunContext, rules::Rules},
        tool::{AnyTool, PreparedInput, RepairContext, read_back},
    },
    failure::listed,
};

/// What to do next with one call.
pub(super) struct Step {
    pub(super) action: Action,
    /// Whether it may not overlap its neighbours.
    pub(super) alone: bool,
    /// Whether this could come out otherwise once earlier calls have finished.
    pub(super) depends_on_earlier: bool,
}

pub(super) enum Action {
    Run(Box<Ready>),
    /// It ends with this result, without running.
    Close(ToolOutput),
    /// Its late result has come.
    Deliver(FinishedCall),
    /// It waits for its result.
    Wait,
    Done(FinishedCall),
}

/// A call that is ready for the gates.
pub(super) struct Ready {
    pub(super) call: Arc<Call>,
    pub(super) tool: AnyTool,
    pub(super) alone: bool,
    pub(super) read_only: bool,
    pub(super) repairs: Vec<Repair>,
    /// How far an earlier run took it.
    pub(super) state: CallState,
}

impl Ready {
    pub(super) fn prepared(&self) -> Prepared {
        let (tool, input) = (self.call.name.clone(), self.call.input.clone());
        Prepared { tool, input, alone: self.alone, read_only: Some(self.read_only) }
    }
}

pub(super) fn step(run: &RunContext, open: &OpenCall, siblings: &[FinishedCall]) -> Step {
    let with =
        |output: &Arc<ToolOutput>| FinishedCall { call: open.call(), output: output.clone() };
    let action = match &open.state {
        CallState::New | CallState::Amended => return prepare(run, open, siblings),
        CallState::Done { output, .. } => Action::Done(with(output)),
        CallState::Delivered(output) => Action::Deliver(with(output)),
        CallState::Deferred(_) => Action::Wait,
        CallState::Refused(text) => Action::Close(ToolOutput::error(text)),
        _ => resume(run, open),
    };
    Step {
        action,
        alone: open.prepared.as_ref().is_some_and(|it| it.alone),
        depends_on_earlier: false,
    }
}

/// The priority of the tool that is called, also by a name that will be repaired.
pub(super) fn priority(run: &RunContext, open: &OpenCall) -> i32 {
    let tool = find(run, open.tool()).or_else(|| resolve(run, open.tool()).ok());
    tool.map_or(0, |tool| tool.attributes().priority)
}

/// Goes on with the journalled input, which is final: it is what the approver saw, or what may have run.
fn resume(run: &RunContext, open: &OpenCall) -> Action {
    let (Some(tool), Some(prepared)) = (find(run, open.tool()), &open.prepared) else {
        return Action::Close(open.closed("its tool is gone"));
    };
    let read_only = prepared.read_only.unwrap_or(tool.attributes().read_only);
    let can_repeat = tool.attributes().idempotent || (read_only && !open.has_nested_effects);
    if matches!(open.state, CallState::Started) && !can_repeat {
        return Action::Close(open.closed("the process stopped before its result was saved"));
    }
    let (call, alone, state) = (open.call(), prepared.alone, open.state.clone());
    Action::Run(Box::new(Ready { call, tool, alone, read_only, repairs: Vec::new(), state }))
}

fn prepare(run: &RunContext, open: &OpenCall, siblings: &[FinishedCall]) -> Step {
    let close = |text, depends_on_earlier| Step {
        action: Action::Close(ToolOutput::error(text)),
        alone: false,
        depends_on_earlier,
    };
    let tool = match resolve(run, &open.name) {
        Ok(tool) => tool,
        Err(text) => return close(text, find(run, &open.name).is_some()),
    };
    let name = tool.name();
    let context = RepairContext { run, tool: name, siblings, consulted: Cell::new(false) };
    let read =
        caught_now(|| match tool.body().prepare(&open.arguments, tool.attributes(), &context) {
            Ok(it) if is_too_deep(&it.input) => {
                Err(format!("it nests deeper than {MAX_DEPTH} levels"))
            }
            read => read.map_err(|fault| fault.to_string()),
        });
    let depends_on_earlier = context.consulted.get();
    let PreparedInput { input, mut repairs, concurrency_safe, read_only } = match read.flatten() {
        Ok(prepared) => prepared,
        Err(fault) => {
            return close(
                format!("Not run: invalid input for `{name}`: {fault}"),
                depends_on_earlier,
            );
        }
    };
    if name != open.name {
        let change = format!("read `{}` as `{name}`", open.name);
        repairs.insert(0, Repair { path: String::new(), change });
    }
    let (call, alone) = (open.call_with(name, input.into()), !concurrency_safe);
    let ready = Ready { call, tool, alone, read_only, repairs, state: open.state.clone() };
    Step { action: Action::Run(Box::new(ready)), alone, depends_on_earlier }
}

fn find(run: &RunContext, name: &str) -> Option<AnyTool> {
    match name {
        READ_BACK => run.0.writer.view(View::is_abridged).then(read_back).cloned(),
        name => run.0.tools().get(name).cloned().or_else(|| {
            AnyTool::select(run, run.visible_tools()).into_iter().find(|tool| tool.name() == name)
        }),
    }
}

/// A hidden tool and one that never existed look the same to the model.
fn resolve(run: &RunContext, name: &str) -> Result<AnyTool, String> {
    let exact = find(run, name);
    if let Some(tool) = exact.as_ref().filter(|tool| Rules::of(run).shows(tool)) {
        return Ok(tool.clone());
    }
    let visible = run.visible_tools();
    let mut alike = visible.iter().filter(|tool| same_but_for_case(tool.name(), name));
    if let (None, Some(tool), None) = (exact, alike.next(), alike.next()) {
        return Ok(tool.clone());
    }
    let names: Vec<_> = visible.iter().map(AnyTool::name).collect();
    let name = &name[..name.floor_char_boundary(128)];
    Err(format!("Not run: there is no tool `{name}`. The available tools are {}.", listed(&names)))
}
