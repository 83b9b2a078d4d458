//! The rest of every call's path: gates, journal, run, `on_post_tool`, journal.

use std::{
    pin::pin,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::Duration,
};

use hames_protocol::CancellationToken;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::{
    RunContext,
    gate::{self, Barred},
    prepare::{Action, Ready},
};
use crate::{
    Call, CallId, FinishedCall, Outcome, PostTool, RunEvent, RunStop, ToolContext, ToolOutput,
    guard::{GRACE, attempt, guarded},
    journal::{Book, CallState, Entry, Slot, denied},
    json::{MAX_DEPTH, is_too_deep},
    telemetry::ToolSpan,
    tool::Running,
};

/// Where a call was made from.
pub(crate) struct Origin {
    pub(crate) siblings: Arc<Vec<FinishedCall>>,
    pub(crate) nesting: usize,
    pub(crate) cancel: CancellationToken,
}

impl Origin {
    pub(crate) fn model(run: &RunContext, siblings: Arc<Vec<FinishedCall>>) -> Self {
        Self { siblings, nesting: 0, cancel: run.control().cancel.child_token() }
    }
}

/// Takes one call as far as it can go. `None` if it is still open.
pub(crate) async fn carry_out(
    run: RunContext,
    id: CallId,
    action: Action,
    origin: Origin,
) -> Option<FinishedCall> {
    match action {
        Action::Run(ready) => dispatch(&run, *ready, origin).await,
        Action::Close(output) => finish(&run, id, output, Duration::ZERO).await,
        Action::Deliver(FinishedCall { call, output }) => {
            run.journal.book().deliveries.remove(&id);
            let output = review(&run, &call, Arc::unwrap_or_clone(output)).await;
            finish(&run, id, output, Duration::ZERO).await
        }
        Action::Done(finished) => Some(finished),
        Action::Wait => None,
    }
}

async fn dispatch(run: &RunContext, ready: Ready, origin: Origin) -> Option<FinishedCall> {
    let id = ready.call.id;
    let lane = match gate::admit(run, &ready, &origin.cancel).await {
        Ok(lane) => lane,
        Err(Barred::Held) => return None,
        Err(Barred::Denied(reason)) => {
            let output = match ready.state {
                CallState::Started | CallState::Suspended => {
                    let cause = format!("it may not go on: {reason}");
                    run.thread(|thread| Some(thread.calls.unfinished(id)?.closed(&cause)))?
                }
                _ => ToolOutput::error(denied(&reason)),
            };
            return finish(run, id, output, Duration::ZERO).await;
        }
    };
    run.record(Entry::Started { call: id, prepared: ready.prepared() })?;
    if run.commit().await.is_err() || origin.cancel.is_cancelled() {
        run.record(Entry::Withdrawn { call: id });
        return None;
    }
    let Ready { call, tool, alone, repairs, .. } = ready;
    run.send(RunEvent::ToolDispatched { call: call.clone(), repairs }).await;

    let Origin { siblings, nesting, cancel } = origin;
    let (watches_cancel, work, children, children_started, child_paused) = Default::default();
    let context = ToolContext(Arc::new(Running {
        run: run.clone(),
        call: call.clone(),
        tool,
        siblings,
        nesting,
        cancel,
        watches_cancel,
        lane: Mutex::new(Some(lane)),
        work,
        children,
        children_started,
        child_paused,
    }));
    let started = Instant::now();
    let span = ToolSpan::open(&context);
    let outcome = execute(&context).instrument(span.0.clone()).await;
    run.strays.adopt(&call.name, alone, &context.0.work);
    context.0.children.close();
    context.0.children.wait().await;
    let latency = started.elapsed();
    let output = match outcome {
        Outcome::Done(output) => output,
        Outcome::Pending(ticket) => match defer(&context, ticket).await {
            Ok(()) => {
                context.step_aside();
                return None;
            }
            Err(fault) => ToolOutput::error(format!(
                "The tool started a job, but {fault}. Its outcome is unknown."
            )),
        },
    };
    let output = review(run, &call, output).await;
    span.close(run, &output);
    context.step_aside();
    finish(run, id, output, latency).await
}

async fn execute(context: &ToolContext) -> Outcome {
    let Running { call, tool, cancel, watches_cancel, .. } = &*context.0;
    let done = |ended: Result<Outcome, String>| {
        ended.unwrap_or_else(|fault| ToolOutput::error(fault).into())
    };
    if cancel.is_cancelled() {
        return ToolOutput::error("Not run: the call was cancelled.").into();
    }
    let mut body = pin!(attempt(tool.body().call(&call.input, context)));
    let limit = tool.attributes().timeout;
    let expiry = async {
        match limit {
            Some(limit) => Box::pin(sleep(limit)).await,
            None => std::future::pending().await,
        }
    };
    let timed_out = tokio::select! {
        biased;
        ended = &mut body => return done(ended),
        () = cancel.cancelled() => None,
        () = expiry => limit,
    };
    cancel.cancel();
    let last_words = match watches_cancel.load(Relaxed) {
        true => Box::pin(timeout(GRACE, body)).await.ok().map(done),
        false => None,
    };
    let cause =
        timed_out.map_or("was cancelled".into(), |limit| format!("timed out after {limit:?}"));
    let mut output =
        ToolOutput::error(format!("Outcome unknown: the call {cause}. It may have taken effect."));
    match last_words {
        Some(outcome) if timed_out.is_none() => return outcome,
        Some(Outcome::Done(last)) => output.content.extend(last.content),
        _ => {}
    }
    output.into()
}

async fn defer(context: &ToolContext, ticket: Value) -> Result<(), String> {
    let Running { run, call, child_paused, .. } = &*context.0;
    if !run.can_pause(call) {
        return Err("a nested call cannot wait for one".into());
    }
    if is_too_deep(&ticket) {
        return Err(format!("its ticket nests deeper than {MAX_DEPTH} levels"));
    }
    let child_waits = child_paused.load(Relaxed);
    let ticket = Arc::new(ticket);
    run.record(match child_waits {
        true => Entry::Suspended { call: call.id },
        false => Entry::Deferred { call: call.id, ticket: ticket.clone() },
    });
    _ = run.commit().await;
    if !child_waits {
        run.send(RunEvent::ToolDeferred { call: call.clone(), ticket }).await;
    }
    Ok(())
}

/// Passes a result through `on_post_tool`. A hook may be there to redact it, so none is ever skipped.
async fn review(run: &RunContext, call: &Call, mut output: ToolOutput) -> ToolOutput {
    for (owner, hook, child) in run.tool_hooks() {
        let seen = PostTool { run: owner, call, output: &output, child, caller: run };
        let reviewed = Box::pin(async {
            tokio::select! {
                biased;
                reviewed = guarded(owner.limits().hook_timeout, hook.on_post_tool(seen)) => reviewed,
                () = async { run.control().cancel.cancelled().await; sleep(GRACE).await } => Err("the run ended".into()),
            }
        });
        let halt = |stop: RunStop| {
            for it in [run, owner].iter().filter(|it| it.check().is_ok()) {
                it.record(Entry::Halted { stop: stop.clone() });
                it.halt(stop.clone());
            }
        };
        match reviewed.await {
            Ok(after) => {
                after.stop.into_iter().for_each(halt);
                output = after.output.unwrap_or(output);
            }
            Err(fault) => {
                halt(RunStop::hook_failed("on_post_tool")(fault));
                return ToolOutput::error(
                    "The tool ran, but its result was withheld because a check failed.",
                );
            }
        }
    }
    output
}

async fn finish(
    run: &RunContext,
    id: CallId,
    output: ToolOutput,
    latency: Duration,
) -> Option<FinishedCall> {
    let finished = record_result(run, id, Arc::new(output.storable()))?;
    // A failure has halted the run; the result stays queued for the next try.
    _ = run.commit().await;
    let FinishedCall { call, output } = finished.clone();
    run.send(RunEvent::ToolResult { call, output, latency }).await;
    Some(finished)
}

pub(crate) fn record_result(
    run: &RunContext,
    id: CallId,
    output: Arc<ToolOutput>,
) -> Option<FinishedCall> {
    let limit = run.result_limit();
    let mut book = run.journal.book();
    let is_sent = book.fold.thread(run.thread)?.calls.unfinished(id)?.parent.is_none();
    let shown = (is_sent && !output.pinned && output.text_len() > limit).then_some(limit);
    book.finish(run.thread, id, output, shown)
}

/// Posts the result of a call that did not run.
pub(crate) fn show_result(run: &RunContext, finished: &FinishedCall) {
    let FinishedCall { call, output } = finished.clone();
    run.post(RunEvent::ToolResult { call, output, latency: Duration::ZERO });
}

/// Gives the open calls that `which` picks their results, without running them.
pub(crate) fn close_calls(
    run: &RunContext,
    cause: &str,
    which: impl Fn(&Book, CallId, &Slot) -> bool,
) -> Vec<FinishedCall> {
    let closed = run.journal.book().close_calls(run.thread, cause, which);
    closed.iter().for_each(|finished| show_result(run, finished));
    closed
}
