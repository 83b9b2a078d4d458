//! The first steps of every call: resolve, repair, validate.

use std::{cell::Cell, sync::Arc};

use serde_json::Value;

use super::RunContext;
use crate::{
    AnyTool, BoxError, Call, CallId, FinishedCall, READ_BACK, RepairContext, ToolOutput,
    agent::listed,
    guard::caught_now,
    journal::{CallState, Prepared, Slot},
    schema::{self, MAX_DEPTH, Repair, is_too_deep},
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
    let read = caught_now(|| read_input(run, &tool, &slot.arguments, &context, &mut repairs));
    let provisional = context.consulted.get();
    match read.and_then(|read| read.map_err(|fault| fault.to_string())) {
        Err(fault) => {
            close(format!("Not run: invalid input for `{}`: {fault}", tool.name()), provisional)
        }
        Ok((input, safe)) => {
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
    let mut alike = visible.iter().filter(|tool| schema::same_but_for_case(tool.name(), name));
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

/// The final input, and whether the call is safe to overlap.
fn read_input(
    run: &RunContext,
    tool: &AnyTool,
    arguments: &str,
    context: &RepairContext<'_>,
    repairs: &mut Vec<Repair>,
) -> Result<(Value, bool), BoxError> {
    let (body, schema) = (tool.body(), tool.spec().schema());
    let (mut input, built_in) = schema::repair(schema, arguments)?;
    repairs.extend(built_in);
    if !input.is_object() {
        schema::validate(schema, &input)?;
        return Err("expected a JSON object".into());
    }
    // Asked before repair too: a call that repair points at "the last result" has not become independent.
    let (sent, mut safe) = (input.clone(), tool.is_concurrency_safe(&input));
    body.repair(&mut input, context)?;
    run.config().repairs.iter().try_for_each(|repair| repair(&mut input, context))?;
    if input != sent {
        repairs.extend(changes(&sent, &input));
        safe = safe && tool.is_concurrency_safe(&input);
    }
    if is_too_deep(&input) {
        return Err(format!("it nests deeper than {MAX_DEPTH} levels").into());
    }
    schema::validate(schema, &input)?;
    body.validate(&input)?;
    Ok((input, safe))
}

fn changes(before: &Value, after: &Value) -> Vec<Repair> {
    let keys = |value: &Value| {
        value.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let fields: std::collections::BTreeSet<_> =
        keys(before).into_iter().chain(keys(after)).collect();
    let change = |path: String| {
        let change = match (before.get(&path), after.get(&path)) {
            (old, new) if old == new => return None,
            (None, _) => "filled in",
            (_, None) => "removed",
            _ => "changed",
        };
        Some(Repair { path, change: format!("{change} by the product's repair") })
    };
    fields.into_iter().filter_map(change).collect()
}
