//! Whether a call may run: the hooks, the standing rules, approval and the budget. A gate that fails denies.

use hames_protocol::CancellationToken;
use tokio::sync::OwnedSemaphorePermit;

use super::{RunContext, prepare::Ready};
use crate::{
    Awaiting, Budget, Pending, PreTool, RunEvent, Verdict,
    guard::{attempt, guarded},
    journal::{Answer, CallState, Entry},
    seams::surface::{Decision, DynApprover},
};

/// Why a call did not get through.
pub(crate) enum Barred {
    Denied(String),
    /// It stays open: it waits for approval, or the run is ending.
    Held,
}

/// Passes every gate and takes a place among the running calls.
pub(crate) async fn admit(
    run: &RunContext,
    ready: &Ready,
    cancel: &CancellationToken,
) -> Result<OwnedSemaphorePermit, Barred> {
    let is_resumed = matches!(ready.state, CallState::Started | CallState::Suspended);
    let mut approved = is_resumed || matches!(ready.state, CallState::Approved);
    let out_of_budget = || {
        run.halt(Budget::ToolCalls.into());
        Barred::Held
    };
    run.check().map_err(|_| Barred::Held)?;
    let from_hooks =
        cancel.run_until_cancelled(consult_hooks(run, ready)).await.ok_or(Barred::Held)?;
    let mut lane = None;
    // The mode can change during any wait, so the rules are read again after each.
    loop {
        run.check().map_err(|_| Barred::Held)?;
        let was_asked = match &ready.state {
            CallState::Asked(reason) => Verdict::Ask(reason.clone()),
            _ => Verdict::Allow,
        };
        match from_hooks.clone().strictest(run.rules().verdict(&ready.tool)).strictest(was_asked) {
            Verdict::Deny(reason) => return Err(Barred::Denied(reason)),
            Verdict::Ask(_) if !approved && run.remaining().tool_calls == Some(0) => {
                return Err(out_of_budget());
            }
            Verdict::Ask(reason) if !approved => {
                lane = None;
                Box::pin(seek_approval(run, ready, reason, cancel)).await?;
                approved = true;
            }
            Verdict::Allow | Verdict::Ask(_) => match lane {
                Some(lane) if is_resumed || run.0.account.take_tool_call() => return Ok(lane),
                Some(_) => return Err(out_of_budget()),
                None => {
                    let count = match ready.alone {
                        _ if ready.tool.attributes().only_waits => 0,
                        true => run.limits().max_parallel_calls.max(1),
                        false => 1,
                    };
                    let free = cancel
                        .run_until_cancelled(run.0.lanes.clone().acquire_many_owned(count.into()));
                    lane = Some(free.await.and_then(Result::ok).ok_or(Barred::Held)?);
                    if count > 0 {
                        let clear = cancel.run_until_cancelled(run.strays.wait(ready.alone)).await;
                        clear.ok_or(Barred::Held)?.map_err(Barred::Denied)?;
                    }
                }
            },
        }
    }
}

/// For a call that must wait its turn: if it will need approval, ask in the same pause.
pub(crate) async fn ask_ahead(run: &RunContext, ready: &Ready) {
    if !matches!((&ready.state, route(run, ready)), (CallState::New, Ok(None)))
        || run.check().is_err()
    {
        return;
    }
    let Ok(from_hooks) = run.unless_aborted(consult_hooks(run, ready)).await else { return };
    if let Verdict::Ask(reason) = from_hooks.strictest(run.rules().verdict(&ready.tool)) {
        _ = request(run, ready, reason).await;
    }
}

async fn consult_hooks(run: &RunContext, ready: &Ready) -> Verdict {
    let mut verdict = Verdict::Allow;
    for (owner, hook, child) in run.tool_hooks() {
        let call =
            PreTool { run: owner, call: &ready.call, attributes: ready.tool.attributes(), child };
        let said = guarded(owner.limits().hook_timeout, hook.on_pre_tool(call)).await;
        verdict = verdict.strictest(
            said.unwrap_or_else(|fault| Verdict::Deny(format!("a check failed: {fault}"))),
        );
        if matches!(verdict, Verdict::Deny(_)) {
            break;
        }
    }
    verdict
}

/// Who decides: the root's approver, or, with `None`, whoever resumes the run.
fn route<'a>(
    run: &'a RunContext,
    ready: &Ready,
) -> Result<Option<&'a dyn DynApprover>, &'static str> {
    if !run.parents().all(|parent| parent.terms.forward_approvals) {
        return Err("it needs approval, which a sub-agent cannot ask for");
    }
    match run.chain().last().and_then(|root| root.config().approver.as_deref()) {
        None if !run.can_pause(&ready.call) => {
            Err("it needs approval, which a nested call cannot wait for")
        }
        approver => Ok(approver),
    }
}

async fn request(run: &RunContext, ready: &Ready, reason: String) -> Result<(), Barred> {
    if !matches!(ready.state, CallState::Asked(_)) {
        run.record(Entry::Asked {
            call: ready.call.id,
            prepared: ready.prepared(),
            reason: reason.clone(),
        });
        run.commit().await.map_err(|_| Barred::Held)?;
        run.send(RunEvent::ApprovalRequested { call: ready.call.clone(), reason }).await;
    }
    Ok(())
}

async fn seek_approval(
    run: &RunContext,
    ready: &Ready,
    reason: String,
    cancel: &CancellationToken,
) -> Result<(), Barred> {
    let approver = route(run, ready).map_err(|why| Barred::Denied(format!("{why} ({reason})")))?;
    request(run, ready, reason.clone()).await?;
    let pending = Pending {
        call: ready.call.clone(),
        path: run.path(),
        awaiting: Awaiting::Approval { reason },
    };
    let asked = attempt(approver.ok_or(Barred::Held)?.approve(&pending, run));
    let decision = cancel.run_until_cancelled(asked).await.ok_or(Barred::Held)?;
    let (answer, passed) = match decision
        .unwrap_or_else(|fault| Decision::Deny(format!("the approver failed: {fault}")))
    {
        Decision::Later if run.can_pause(&ready.call) => return Err(Barred::Held),
        Decision::Later => return Err(Barred::Denied("approval is not available now".into())),
        Decision::Allow => (Answer::Allow, Ok(())),
        Decision::Deny(reason) => {
            (Answer::Deny { reason: reason.clone() }, Err(Barred::Denied(reason)))
        }
    };
    run.record(Entry::Answered { call: ready.call.id, answer });
    passed
}
