//! How a run begins and ends. Whatever happens between, the session is left able to take another prompt.

use futures_util::{FutureExt, future::BoxFuture};
use hames_protocol::{
    ErrorKind,
    guard::{caught, guarded},
    run::{Budget, ModeChange, RunEvent, RunResult, RunStop},
    telemetry::Operation,
};
use hames_session::{Entry, SessionError};
use serde_json::json;
use tracing::Instrument;

use super::{agent_loop, decide, opening::Opening};
use crate::{
    agent::{
        context::RunContext,
        hook::{Paused, Stopped},
        input::from_user,
    },
    call::closing_cause,
    failure::{hook_failed, misconfigured, panicked},
    sub_agent::background,
    turn::assemble,
};

/// Claims the session, takes it forward and releases it.
pub(super) fn root(run: RunContext, opening: Opening) -> impl Future<Output = RunResult> {
    traced(run.clone(), async move {
        let loser = run.clone();
        let claim = run.0.writer.claim(&run.0.handle.0.aborted, move |stop| loser.0.abort(stop));
        match claim.await {
            Ok(claim) => {
                let result = run_to_end(&run, opening).await;
                claim.release().await;
                result
            }
            Err(SessionError::Busy) => opening.refused(&run, RunStop::Busy),
            Err(error) => {
                opening.refused(&run, RunStop::StoreFailed { message: error.to_string() })
            }
        }
    })
}

/// Takes a child forward from wherever its part of the journal stands.
pub(super) fn child(run: RunContext) -> BoxFuture<'static, RunResult> {
    Box::pin(traced(run.clone(), async move {
        match run.0.writer.result().filter(|result| !result.stop.suspends()) {
            Some(result) => result,
            None => run_to_end(&run, Opening::default()).await,
        }
    }))
}

/// Runs `life` in the run's span, and then posts `RunEnd`.
fn traced(
    run: RunContext,
    life: impl Future<Output = RunResult>,
) -> impl Future<Output = RunResult> {
    let name = run.0.parent.as_ref().map_or(run.agent().name(), |parent| &parent.child.name);
    let traced = Operation::agent(name, run.0.config().trace_content);
    life.instrument(traced.span.clone()).map(move |mut result| {
        if let Some(traced) = traced.closing(|| run.session_id()) {
            let failure = result.stop.is_failure().then(|| result.stop.to_string());
            traced.agent_ended(&json!(result.stop), failure, result.turns, result.usage);
        }
        run.0.cancel.cancel();
        result.undelivered.extend(run.0.handle.close());
        // Locals may hold contexts, which hold them. They are dropped outside the lock.
        let locals = std::mem::take(&mut run.0.state().locals);
        drop(locals);
        run.post(RunEvent::RunEnd { result: Box::new(result.clone()) });
        result
    })
}

async fn run_to_end(run: &RunContext, opening: Opening) -> RunResult {
    let mut opening = opening.unless_repeated(run);
    let earlier_ceiling = run.0.writer.status().ceiling;
    let kept_ceiling = earlier_ceiling.clone().filter(|_| opening.prompt().is_none());
    let ceiling = run.0.input.ceiling.clone().or(kept_ceiling);
    if let Err(stop) = Box::pin(check_setup(run, &opening, ceiling.as_ref())).await {
        return opening.refused(run, stop);
    }
    if let Some(result) = opening.answer(run) {
        return result;
    }
    let prompt = opening.prompt().cloned();
    begin(run, &opening, ceiling);
    let driven = caught(agent_loop::drive(run, opening.said, opening.id));
    let stop = driven.await.unwrap_or_else(panicked);
    let mut result = Box::pin(settle(run, stop)).await;
    result.unused_answers.splice(..0, opening.answers.iter().map(|(call, _)| *call));
    // A prompt that was handed back has replaced no ceiling.
    if prompt.is_some_and(|prompt| result.undelivered.contains(&prompt)) {
        set_ceiling(run, earlier_ceiling);
    }
    Box::pin(call_last_hooks(run, result)).await
}

/// Finds what is wrong with the set-up before anything is written or spent.
async fn check_setup(
    run: &RunContext,
    opening: &Opening,
    ceiling: Option<&String>,
) -> Result<(), RunStop> {
    if opening.prompt().cloned().is_some_and(|prompt| from_user(prompt).is_err()) {
        return Err(misconfigured(
            "a prompt must be a user's message; import a history with `Session::from_messages`",
        ));
    }
    decide::handed_off(run).map_or(Ok(()), Err)?;
    let mut modes = run.0.writer.status().modes;
    opening.mode.iter().for_each(|name| ModeChange::Set(name.clone()).apply(&mut modes));
    for name in modes.iter().chain(ceiling) {
        run.0.config().mode(name).map_err(misconfigured)?;
    }
    run.0.tools().check_requirements(&run.deps().collect::<Vec<_>>())?;
    assemble::refresh_tools(run).await
}

fn begin(run: &RunContext, opening: &Opening, ceiling: Option<String>) {
    let (writer, status) = (&run.0.writer, run.0.writer.status());
    if opening.said.is_none() {
        run.0.account.resume(status.turns, status.spent);
    }
    writer.start_run();
    set_ceiling(run, ceiling);
    let mode = opening.mode.clone().filter(|name| status.modes.last() != Some(name));
    // Before the changes that the run's handles have queued. It is journalled after the prompt, to be rewound with it.
    run.0.state().mode_changes.splice(..0, mode.map(ModeChange::Set));
    run.post_results(writer.close_calls("its run was interrupted", |it| it.parent.is_some()));
    if let Some(limit) = run.0.account.time_left() {
        let timed = run.clone();
        run.spawn(|ended| async move {
            if ended.run_until_cancelled(tokio::time::sleep(limit)).await.is_some() {
                timed.0.abort(Budget::Time.into());
            }
        });
    }
}

/// Journals the run's own ceiling, for the runs that resume it.
fn set_ceiling(run: &RunContext, mode: Option<String>) {
    if run.0.writer.status().ceiling != mode {
        run.0.writer.append(Entry::CeilingSet { mode });
    }
}

/// Brings children and tasks to rest, gives what is open its end, saves, and hands back what could not be kept.
async fn settle(run: &RunContext, mut stop: RunStop) -> RunResult {
    let (writer, is_root) = (&run.0.writer, run.0.parent.is_none());
    if stop.suspends() {
        let gives_way = matches!(stop, RunStop::Paused | RunStop::Suspended);
        run.0.halt(if gives_way { RunStop::Paused } else { stop.clone() });
        background::wait_all(run).await;
        stop = run.0.stop().filter(|_| gives_way).unwrap_or(stop);
    }
    run.0.cancel.cancel();
    run.0.tasks.close();
    run.0.tasks.wait().await;

    let late = run.0.handle.close();
    run.record_mode_changes(None);
    if !stop.suspends() {
        run.post_results(
            writer.close_calls(&closing_cause(&stop), |it| !(it.is_detached && writer.waits(it))),
        );
    }
    let was_refused = matches!(&stop, RunStop::Overflow { .. })
        || matches!(&stop, RunStop::ModelError { error } if error.kind == ErrorKind::InvalidRequest);
    run.0.record_spend();
    writer.end_run(stop.clone());
    let mut result = writer.result().unwrap_or(RunResult::new(stop));
    let spent = run.0.account.spent();
    (result.usage, result.turns) = (spent.reported, spent.turns);
    result.cost = Some(spent.cost).filter(|cost| cost.is_finite());
    if is_root {
        result.undelivered = if was_refused { writer.retract_from(0) } else { Vec::new() };
        save(run, &mut result).await;
        result.undelivered.extend(writer.retract_from(writer.first_unsaved()));
        result.unused_answers = writer.unused_deliveries();
    }
    result.undelivered.extend(late);
    result
}

/// A child's end is saved with the result or signal that reports it.
async fn save(run: &RunContext, result: &mut RunResult) {
    if run.0.parent.is_none()
        && let Err(stop) = run.0.writer.save().await
        && !matches!(result.stop, RunStop::StoreFailed { .. })
    {
        result.stop = stop;
    }
}

async fn call_last_hooks(run: &RunContext, mut result: RunResult) -> RunResult {
    let limit = run.0.account.limits.hook_timeout;
    let note_failure = |result: &mut RunResult, hook, called: Result<(), String>| {
        if let (Err(message), RunStop::Completed | RunStop::Paused) = (called, &result.stop) {
            result.stop = hook_failed(hook)(message);
        }
    };
    if result.stop == RunStop::Paused {
        for hook in run.0.hooks() {
            let called =
                guarded(limit, hook.on_pause(Paused { run, pending: &result.pending })).await;
            note_failure(&mut result, "on_pause", called);
        }
    }
    for hook in run.0.hooks() {
        let called = guarded(limit, hook.on_stop(Stopped { run, result: &result })).await;
        note_failure(&mut result, "on_stop", called);
    }
    save(run, &mut result).await;
    result
}
