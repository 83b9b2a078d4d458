//! The rest of every call's path: pass the gates, run the tool, `on_post_tool`, journal the result.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::OptionFuture;
use hames_protocol::{
    MAX_DEPTH,
    guard::{attempt, guarded},
    is_too_deep,
    run::{Call, CallId, FinishedCall, Outcome, RunEvent, RunStop, ToolOutput},
    telemetry::Operation,
};
use hames_session::Entry;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::{
    gate::{self, NotAdmitted},
    prepare::{Action, Ready},
    tool_hooks,
};
use crate::{
    agent::{
        context::RunContext,
        hook::PostTool,
        tool::{Activity, Caller, Running, ToolContext},
    },
    failure::hook_failed,
};

/// How long cancelled work may take to clean up before it is dropped.
const GRACE: Duration = Duration::from_secs(1);

/// Takes one call as far as it can go. `None` if it is still open.
pub(super) async fn carry_out(
    run: RunContext,
    id: CallId,
    action: Action,
    caller: Caller,
    siblings: Arc<Vec<FinishedCall>>,
) -> Option<FinishedCall> {
    let (output, latency) = match action {
        Action::Run(ready) => dispatch(&run, *ready, &caller, siblings).await?,
        Action::Close(output) => (output, Duration::ZERO),
        Action::Deliver(FinishedCall { call, output }) => {
            (review(&run, &call, Arc::unwrap_or_clone(output)).await, Duration::ZERO)
        }
        Action::Done(finished) => return Some(finished),
        Action::Wait => return None,
    };
    let limit = run.0.state().result_limit;
    let finished = run.0.writer.finish_call(id, output, limit)?;
    let FinishedCall { call, output } = finished.clone();
    // A failure has halted the run; the result stays queued for the next save.
    _ = run.commit_and_send(RunEvent::ToolResult { call, output, latency }).await;
    Some(finished)
}

/// Gates and runs a call. Returns its result and how long its tool ran; `None` if it is still open.
async fn dispatch(
    run: &RunContext,
    ready: Ready,
    caller: &Caller,
    siblings: Arc<Vec<FinishedCall>>,
) -> Option<(ToolOutput, Duration)> {
    let admitted = async {
        let admitted = caller.cancel.run_until_cancelled(gate::admit(run, &ready, caller)).await;
        let permits = admitted.ok_or(NotAdmitted::StaysOpen)??;
        gate::start(run, &ready, caller).await.map(|()| permits)
    };
    let (_parallel, permit) = match admitted.await {
        Ok(permits) => permits,
        Err(NotAdmitted::StaysOpen) => return None,
        Err(NotAdmitted::Denied(reason)) => {
            return Some((run.0.writer.call(ready.call.id)?.denied(&reason), Duration::ZERO));
        }
    };
    let Ready { call, tool, repairs, .. } = ready;
    run.post(RunEvent::ToolDispatched { call: call.clone(), repairs });

    let shown = run.0.config().trace_content;
    let traced = Operation::tool(tool.spec(), call.id, &call.model_id, &call.input, shown);
    let scheduler = caller.scheduler.nested(permit.as_ref());
    let context = ToolContext(Arc::new(Running {
        run: run.clone(),
        call: call.clone(),
        tool,
        siblings,
        permit: permit.as_ref().map(Arc::downgrade).unwrap_or_default(),
        inner: Caller::new(run, caller.depth + 1, scheduler, caller.cancel.child_token()),
        activity: Activity::default(),
    }));
    let started = Instant::now();
    let outcome = execute(&context).instrument(traced.span.clone()).await;
    context.mark_skipped_progress();
    context.0.activity.children.close();
    context.0.activity.children.wait().await;
    let latency = started.elapsed();

    let output = match outcome {
        Outcome::Done(output) => Some(output.storable()),
        Outcome::Pending(ticket) => defer(&context, ticket).await.err(),
    };
    let output = OptionFuture::from(output.map(|output| review(run, &call, output))).await;
    permit.into_iter().for_each(|permit| permit.end(&call.name));
    // As `on_post_tool` left it, so that what a hook redacts is not traced.
    let output = output?;
    traced.closing(|| run.session_id()).into_iter().for_each(|it| it.tool_ended(&output));
    Some((output, latency))
}

/// Runs the tool until it returns, times out or is cancelled.
async fn execute(context: &ToolContext) -> Outcome {
    let Running { call, tool, inner: Caller { cancel, .. }, activity, .. } = &*context.0;
    let done = |ended: Result<Outcome, String>| {
        ended.unwrap_or_else(|fault| ToolOutput::error(fault).into())
    };
    if cancel.is_cancelled() {
        return ToolOutput::error("Not run: the call was cancelled.").into();
    }
    let mut body = pin!(attempt(tool.body().call(&call.input, context)));
    let limit = tool.attributes().timeout;
    let timed_out = tokio::select! {
        biased;
        ended = &mut body => return done(ended),
        () = cancel.cancelled() => None,
        () = async { Box::pin(sleep(limit.unwrap_or_default())).await }, if limit.is_some() => limit,
    };
    cancel.cancel();
    let last_words = match activity.watches_cancel.load(Relaxed) {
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

/// Leaves the call open, for a late result or a paused child; or says why it cannot wait.
async fn defer(context: &ToolContext, ticket: Value) -> Result<(), ToolOutput> {
    let Running { run, call, activity, .. } = &*context.0;
    let fail = |why: &str| {
        ToolOutput::error(format!("The tool started a job, but {why}. Its outcome is unknown."))
    };
    if !run.0.can_pause(call) {
        return Err(fail("a nested call cannot wait for one"));
    }
    if is_too_deep(&ticket) {
        return Err(fail(&format!("its ticket nests deeper than {MAX_DEPTH} levels")));
    }
    if activity.child_paused.load(Relaxed) {
        run.0.writer.append(Entry::Suspended { call: call.id });
        _ = run.0.commit().await;
    } else {
        let ticket = Arc::new(ticket);
        run.0.begin_wait(call.id, Entry::Deferred { call: call.id, ticket: ticket.clone() });
        _ = run.commit_and_send(RunEvent::ToolDeferred { call: call.clone(), ticket }).await;
    }
    Ok(())
}

/// Passes a result through `on_post_tool`. A hook may be there to redact it, so none is ever skipped.
async fn review(run: &RunContext, call: &Call, mut output: ToolOutput) -> ToolOutput {
    for (owner, hook, child) in tool_hooks(run) {
        let seen = PostTool { run: owner, call, output: &output, child, caller: run };
        let reviewed = Box::pin(async {
            tokio::select! {
                biased;
                reviewed = guarded(owner.0.account.limits.hook_timeout, hook.on_post_tool(seen)) => reviewed,
                () = async { run.0.cancel.cancelled().await; sleep(GRACE).await } => Err("the run ended".into()),
            }
        });
        let halt = |stop: RunStop| {
            for run in [run, owner].iter().filter(|run| run.0.halt(stop.clone())) {
                run.0.writer.append(Entry::Halted { stop: stop.clone() });
            }
        };
        match reviewed.await {
            Ok(after) => {
                after.stop.into_iter().for_each(halt);
                output = after.output.unwrap_or(output);
            }
            Err(fault) => {
                halt(hook_failed("on_post_tool")(fault));
                return ToolOutput::error(
                    "The tool ran, but its result was withheld because a check failed.",
                );
            }
        }
    }
    output
}
