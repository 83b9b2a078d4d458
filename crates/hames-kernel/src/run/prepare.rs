//! The first steps of every call: resolve, repair, validate.

use std::{cell::Cell, sync::Arc};

use super::RunContext;
use crate::{
    AnyTool, Call, CallId, FinishedCall, PreparedInput, READ_BACK, RepairContext, ToolOutput,
    agent::listed,
    guard::caught_now,
    journal::{CallState, Prepared, Slot},
    json::{MAX_DEPTH, Repair, is_too_deep, same_but_for_case},
    tool::read_back,
};

/// What to do next with one call.
pub(crate) struct Step {
    pub(crate) action: Action,
    /// Whether it may not overlap its neighbours.
    pub(crate) alone: bool,
    /// Whether this could come out otherwise once earlier calls have finished.
    pub(crate) provisional: bool,
}

pub(crate) enum Action {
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
pub(crate) struct Ready {
    pub(crate) call: Arc<Call>,
    pub(crate) tool: AnyTool,
    pub(crate) alone: bool,
    pub(crate) repairs: Vec<Repair>,
    /// How far an earlier run took it.
    pub(crate) state: CallState,
}

impl Ready {
    pub(crate) fn prepared(&self) -> Prepared {
        Prepared { tool: self.call.name.clone(), input: self.call.input.clone(), alone: self.alone }
    }
}

pub(crate) fn step(run: &RunContext, id: CallId, slot: &Slot, siblings: &[FinishedCall]) -> Step {
    let alone = slot.prepared.as_ref().is_some_and(|prepared| prepared.alone);
    let call = || slot.call(id);
    let action = match &slot.state {
        CallState::New => return prepare(run, id, slot, siblings),
        CallState::Done { output, .. } => {
            Action::Done(FinishedCall { call: call(), output: output.clone() })
        }
        CallState::Delivered(output) => {
            Action::Deliver(FinishedCall { call: call(), output: output.clone() })
        }
        CallState::Deferred(_) => match run.journal.book().deliveries.get(&id).cloned() {
            Some(output) => Action::Deliver(FinishedCall { call: call(), output }),
            None => Action::Wait,
        },
        CallState::Refused(text) => Action::Close(ToolOutput::error(text)),
        // What was journalled is final: it is what the approver saw, or what may have run.
        state => match find(run, slot.tool()) {
            None => Action::Close(slot.closed("its tool is gone")),
            Some(tool) if matches!(state, CallState::Started) && !tool.attributes().idempotent => {
                Action::Close(slot.closed("the process stopped before its result was saved"))
            }
            Some(tool) => {
                let (repairs, state) = (Vec::new(), state.clone());
                Action::Run(Box::new(Ready { call: call(), tool, alone, repairs, state }))
            }
        },
    };
    Step { action, alone, provisional: false }
}

/// The priority of the tool that `slot` calls, also by a name that will be repaired.
pub(crate) fn priority(run: &RunContext, slot: &Slot) -> i32 {
    let tool = find(run, slot.tool()).or_else(|| resolve(run, slot.tool(), &mut Vec::new()).ok());
    tool.map_or(0, |tool| tool.attributes().priority)
}

fn find(run: &RunContext, name: &str) -> Option<AnyTool> {
    match name {
        READ_BACK => run.thread(|thread| thread.history.abridged).then(read_back).cloned(),
        name => run.toolset().get(name).cloned(),
    }
}

fn prepare(run: &RunContext, id: CallId, slot: &Slot, siblings: &[FinishedCall]) -> Step {
    let close = |text, provisional| Step {
        action: Action::Close(ToolOutput::error(text)),
        alone: false,
        provisional,
    };
    let mut repairs = Vec::new();
    let tool = match resolve(run, &slot.name, &mut repairs) {
        Ok(tool) => tool,
        Err(text) => return close(text, find(run, &slot.name).is_some()),
    };
    let context = RepairContext { run, tool: tool.name(), siblings, consulted: Cell::new(false) };
    let read = caught_now(|| {
        let prepared = tool.body().prepare(&slot.arguments, tool.attributes(), &context);
        match prepared.map_err(|fault| fault.to_string())? {
            prepared if is_too_deep(&prepared.input) => {
                Err(format!("it nests deeper than {MAX_DEPTH} levels"))
            }
            prepared => Ok(prepared),
        }
    });
    let provisional = context.consulted.get();
    match read.flatten() {
        Err(fault) => {
            close(format!("Not run: invalid input for `{}`: {fault}", tool.name()), provisional)
        }
        Ok(PreparedInput { input, repairs: made, concurrency_safe: safe, .. }) => {
            repairs.extend(made);
            let (model_id, name) = (slot.model_id.clone(), tool.name().into());
            let call =
                Arc::new(Call { id, model_id, name, input: Arc::new(input), parent: slot.parent });
            let ready = Ready { call, tool, alone: !safe, repairs, state: CallState::New };
            Step { action: Action::Run(Box::new(ready)), alone: !safe, provisional }
        }
    }
}

/// A hidden tool and one that never existed look the same to the model.
fn resolve(run: &RunContext, name: &str, repairs: &mut Vec<Repair>) -> Result<AnyTool, String> {
    let exact = find(run, name);
    if let Some(tool) = exact.as_ref().filter(|tool| run.rules().shows(tool)) {
        return Ok(tool.clone());
    }
    let visible = run.visible_tools();
    let mut alike = visible.iter().filter(|tool| same_but_for_case(tool.name(), name));
    if let (None, Some(tool), None) = (exact, alike.next(), alike.next()) {
        repairs.push(Repair {
            path: String::new(),
            change: format!("read `{name}` as `{}`", tool.name()),
        });
        return Ok(tool.clone());
    }
    let names: Vec<_> = visible.iter().map(AnyTool::name).collect();
    let name = &name[..name.floor_char_boundary(128)];
    Err(format!("Not run: there is no tool `{name}`. The available tools are {}.", listed(&names)))
}
