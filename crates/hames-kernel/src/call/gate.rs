//! Whether a call may run: the hooks, the standing rules, approval and the budget. A gate that fails denies.

use std::{sync::Arc, time::SystemTime};

use hames_protocol::{
    guard::{attempt, caught_now, guarded},
    run::{Budget, RunEvent, RunStop, Verdict},
};
use hames_session::{Answer, CallState, Entry};
use tokio::{sync::SemaphorePermit, time::sleep};

use super::{prepare::Ready, tool_hooks};
use crate::{
    agent::{
        context::{RunContext, rules::Rules},
        hook::PreTool,
        seams::surface::{Decision, DynApprover},
        tool::Caller,
    },
    scheduler::Permit,
};

/// Why a call did not get through.
pub(super) enum NotAdmitted {
    Denied(String),
    /// It stays open: it waits for approval, or the run is ending.
    StaysOpen,
}

/// What a running call holds: its place among its caller's parallel calls, and the scheduler's permit.
pub(super) type Permits<'a> = (Option<SemaphorePermit<'a>>, Option<Arc<Permit>>);

/// Does all the waiting, and then asks every gate. After a wait for approval it starts again.
pub(super) async fn admit<'a>(
    run: &RunContext,
    ready: &Ready,
    caller: &'a Caller,
) -> Result<Permits<'a>, NotAdmitted> {
    let is_resumed = matches!(ready.state, CallState::Started | CallState::Suspended);
    let mut approved =
        is_resumed || matches!(ready.state, CallState::Approved | CallState::Amended);
    let unless_stopping = || match run.0.stop() {
        // A call that is under way needs its nested calls to finish.
        Some(RunStop::Suspended) if ready.call.parent.is_some() => Ok(()),
        stop => stop.map_or(Ok(()), |_| Err(NotAdmitted::StaysOpen)),
    };
    loop {
        let permits = wait_for_permits(run, ready, caller).await?;
        unless_stopping()?;
        let verdict = ask_gates(run, ready).await;
        unless_stopping()?;
        let has_budget = match verdict {
            Verdict::Deny(reason) => return Err(NotAdmitted::Denied(reason)),
            Verdict::Ask(_) if !approved && run.remaining().tool_calls == Some(0) => false,
            Verdict::Ask(reason) if !approved => {
                drop(permits);
                Box::pin(seek_approval(run, ready, reason)).await?;
                approved = true;
                continue;
            }
            Verdict::Allow | Verdict::Ask(_) => is_resumed || run.0.account.take_tool_call(),
        };
        if has_budget {
            return Ok(permits);
        }
        run.0.halt(Budget::ToolCalls.into());
        return Err(NotAdmitted::StaysOpen);
    }
}

/// Journals the start, from which on the call may have had its effect. A mode can change while that is being saved.
pub(super) async fn start(
    run: &RunContext,
    ready: &Ready,
    caller: &Caller,
) -> Result<(), NotAdmitted> {
    let (call, writer) = (ready.call.id, &run.0.writer);
    writer
        .append(Entry::Started { call, prepared: ready.prepared() })
        .ok_or(NotAdmitted::StaysOpen)?;
    let saved = run.0.commit().await;
    let barred = match Rules::of(run).verdict(&ready.tool, ready.read_only) {
        _ if saved.is_err() || caller.cancel.is_cancelled() => NotAdmitted::StaysOpen,
        Verdict::Deny(reason) => NotAdmitted::Denied(reason),
        _ => return Ok(()),
    };
    writer.append(Entry::Withdrawn { call });
    Err(barred)
}

/// For a call that must wait for an earlier one: if it will need approval, ask in the same pause.
pub(super) async fn ask_ahead(run: &RunContext, ready: &Ready) {
    if matches!(
        (&ready.state, approver(run, ready), run.0.stop()),
        (CallState::New, Ok(None), None)
    ) && let Ok(Verdict::Ask(reason)) = run.0.unless_aborted(ask_gates(run, ready)).await
    {
        _ = request_approval(run, ready, reason).await;
    }
}

async fn wait_for_permits<'a>(
    run: &RunContext,
    ready: &Ready,
    caller: &'a Caller,
) -> Result<Permits<'a>, NotAdmitted> {
    run.wait_for_consumer().await;
    let attributes = ready.tool.attributes();
    if attributes.only_waits {
        return Ok((None, None));
    }
    let parallel = caller.parallel.acquire().await.ok();
    // A call that only delegates needs no permit: each call of its children takes one.
    if ready.read_only && !attributes.children.is_empty() {
        return Ok((parallel, None));
    }
    Ok((parallel, Some(caller.scheduler.acquire(ready.alone).await.map_err(NotAdmitted::Denied)?)))
}

/// The strictest verdict of the hooks and the standing rules.
async fn ask_gates(run: &RunContext, ready: &Ready) -> Verdict {
    let mut verdict = Verdict::Allow;
    for (owner, hook, child) in tool_hooks(run) {
        let (call, attributes) = (&ready.call, ready.tool.attributes());
        let asked = hook.on_pre_tool(PreTool { run: owner, call, attributes, child });
        let said = Box::pin(guarded(owner.0.account.limits.hook_timeout, asked)).await;
        let failed = |fault| Verdict::Deny(format!("a check failed: {fault}"));
        verdict = verdict.strictest(said.unwrap_or_else(failed));
        if matches!(verdict, Verdict::Deny(_)) {
            break;
        }
    }
    run.chain().for_each(|run| run.record_mode_changes(None));
    let verdict = verdict.strictest(Rules::of(run).verdict(&ready.tool, ready.read_only));
    match &ready.state {
        CallState::Asked(reason) => verdict.strictest(Verdict::Ask(reason.clone())),
        _ => verdict,
    }
}

/// Who decides: the root's approver, or, with `None`, whoever resumes the run.
fn approver<'a>(
    run: &'a RunContext,
    ready: &Ready,
) -> Result<Option<&'a dyn DynApprover>, &'static str> {
    if !run.0.parents().all(|parent| parent.terms.forward_approvals) {
        return Err("it needs approval, which a sub-agent cannot ask for");
    }
    match run.chain().last().and_then(|root| root.0.config().approver.as_deref()) {
        None if !run.0.can_pause(&ready.call) => {
            Err("it needs approval, which a nested call cannot wait for")
        }
        approver => Ok(approver),
    }
}

async fn request_approval(
    run: &RunContext,
    ready: &Ready,
    reason: String,
) -> Result<(), NotAdmitted> {
    if !matches!(ready.state, CallState::Asked(_)) {
        let (call, prepared) = (ready.call.id, ready.prepared());
        run.0.begin_wait(call, Entry::Asked { call, prepared, reason: reason.clone() });
        let asked = RunEvent::ApprovalRequested { call: ready.call.clone(), reason };
        run.commit_and_send(asked).await.map_err(|_| NotAdmitted::StaysOpen)?;
    }
    Ok(())
}

async fn seek_approval(run: &RunContext, ready: &Ready, reason: String) -> Result<(), NotAdmitted> {
    let approver =
        approver(run, ready).map_err(|why| NotAdmitted::Denied(format!("{why} ({reason})")))?;
    request_approval(run, ready, reason).await?;
    let pending = run.0.writer.call(ready.call.id).and_then(|call| call.pending(&run.path()));
    let (approver, pending) = approver.zip(pending).ok_or(NotAdmitted::StaysOpen)?;
    let (can_pause, now) = (run.0.can_pause(&ready.call), SystemTime::now());
    let time_left = pending.deadline.map(|at| at.duration_since(now).unwrap_or_default());
    let mut by = None;
    let decision = tokio::select! {
        decision = attempt(approver.approve(&pending, run)) => decision,
        () = run.0.handle.0.suspended.cancelled(), if can_pause => Ok(Decision::Later),
        () = async { sleep(time_left.unwrap_or_default()).await }, if time_left.is_some() => {
            by = Some("deadline".into());
            Ok(Decision::Deny(Answer::OVERDUE.into()))
        }
    };
    let failed = |fault| Decision::Deny(format!("the approver failed: {fault}"));
    let (answer, passed) = match decision.unwrap_or_else(failed) {
        Decision::Later if can_pause => return Err(NotAdmitted::StaysOpen),
        Decision::Later => return Err(NotAdmitted::Denied("approval is not available now".into())),
        Decision::Allow => (Answer::Allow, Ok(())),
        Decision::Deny(reason) => {
            (Answer::Deny { reason: reason.clone() }, Err(NotAdmitted::Denied(reason)))
        }
    };
    let by = by.or_else(|| caught_now(|| approver.decided_by(&pending)).ok());
    run.0.writer.answer(ready.call.id, answer, &by.unwrap_or_default());
    passed
}
