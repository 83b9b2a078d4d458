//! How a run begins and ends. Whatever happens between, the session is left able to take another prompt.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures_util::future::BoxFuture;
use hames_protocol::Message;
use tracing::Instrument;

use super::{RunContext, RunHandle, assemble, children, dispatch, queue::Queue, rounds};
use crate::{
    Budget, CallId, Input, ModeChange, Paused, RunEvent, RunResult, RunStop, Session, SessionError,
    Stopped,
    deps::check_requirements,
    guard::{caught, guarded, lock},
    journal::{Answer, Entry, Source},
    seams::ops::StoreError,
    telemetry::RunSpan,
};

/// Ends the stream even if the task is dropped.
struct CloseOnDrop(Arc<Queue>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[derive(Default)]
struct Opening {
    prompt: Option<Message>,
    answers: Vec<(CallId, Answer)>,
}

impl Opening {
    /// The result of a run that changed nothing.
    fn refused(self, stop: RunStop) -> RunResult {
        RunResult {
            undelivered: self.prompt.into_iter().collect(),
            unused_answers: self.answers.into_iter().map(|(call, _)| call).collect(),
            ..RunResult::new(stop)
        }
    }
}

pub(crate) fn root(
    session: Session,
    mut input: Input,
    handle: RunHandle,
    queue: Arc<Queue>,
) -> impl Future<Output = RunResult> {
    let closer = CloseOnDrop(queue.clone());
    let opening =
        Opening { prompt: input.prompt.take(), answers: std::mem::take(&mut input.answers) };
    let run = RunContext::new(session.notes().clone(), handle, queue, input, None);
    let span = RunSpan::open(&run);
    let within = span.0.clone();
    async move {
        let _closer = closer;
        let loser = run.clone();
        let on_lease_lost = move || {
            let message = StoreError::Leased.to_string();
            loser.journal.book().failure = Some(message.clone());
            loser.abort(RunStop::StoreFailed { message });
        };
        let result = match session.claim(&run.control().cancel, on_lease_lost).await {
            Ok(claim) => {
                let result = conduct(&run, opening).await;
                run.control().cancel.cancel();
                claim.release().await;
                result
            }
            Err(SessionError::Busy) => opening.refused(RunStop::Busy),
            Err(error) => opening.refused(RunStop::StoreFailed { message: error.to_string() }),
        };
        end(&run, span, result)
    }
    .instrument(within)
}

/// Takes a child forward from wherever its part of the journal stands.
pub(crate) fn child(run: RunContext) -> BoxFuture<'static, RunResult> {
    let span = RunSpan::open(&run);
    let within = span.0.clone();
    let life = async move {
        let ended = run.journal.book().result(run.thread).filter(|result| !result.stop.suspends());
        let result = match ended {
            Some(result) => result,
            None => conduct(&run, Opening::default()).await,
        };
        end(&run, span, result)
    };
    Box::pin(life.instrument(within))
}

fn end(run: &RunContext, span: RunSpan, mut result: RunResult) -> RunResult {
    span.close(run, &result);
    run.control().cancel.cancel();
    result.undelivered.extend(run.control().close());
    // Locals may hold contexts, which hold them.
    let locals = std::mem::take(&mut *lock(&run.0.locals));
    drop(locals);
    run.post(RunEvent::RunEnd { result: Box::new(result.clone()) });
    result
}

async fn conduct(run: &RunContext, opening: Opening) -> RunResult {
    let (words, earlier) = run.thread(|thread| (thread.user_words.len(), thread.ceiling.clone()));
    let has_prompt = opening.prompt.is_some();
    let ceiling = run.0.input.ceiling.clone().or(earlier.clone().filter(|_| !has_prompt));
    if let Err(stop) = Box::pin(preflight(run, ceiling.as_ref())).await {
        return RunResult {
            pending: run.journal.book().fold.pending(run.thread),
            ..opening.refused(stop)
        };
    }
    let Opening { prompt, answers } = opening;
    let given = answers.len();
    let unused_answers = answer(run, answers);
    // Answers that are all repeats must not set an ended session going again.
    if prompt.is_none() && given > 0 && unused_answers.len() == given {
        let ended = run.journal.book().result(run.thread);
        if let Some(result) = ended.filter(|it| !matches!(it.stop, RunStop::StoreFailed { .. })) {
            return RunResult { unused_answers, ..result };
        }
    }
    begin(run, prompt, ceiling);
    let stop = caught(rounds::drive(run)).await.unwrap_or_else(RunStop::panicked);
    let mut result = RunResult { unused_answers, ..Box::pin(settle(run, stop)).await };
    if run.0.parent.is_none() {
        hand_back(run, &mut result);
    }
    // A prompt that was handed back has replaced no ceiling.
    if has_prompt && run.thread(|thread| thread.user_words.len() == words) {
        run.set_ceiling(earlier);
    }
    Box::pin(last_hooks(run, result)).await
}

/// Returns to the caller what the run was given and could not keep.
fn hand_back(run: &RunContext, result: &mut RunResult) {
    let mut book = run.journal.book();
    result.unused_answers.extend(std::mem::take(&mut book.deliveries).into_keys());
    if run.journal.backing.is_some() {
        result.undelivered.splice(..0, book.retract_unsaved());
    }
}

/// Finds what is wrong with the set-up before anything is written or spent.
async fn preflight(run: &RunContext, ceiling: Option<&String>) -> Result<(), RunStop> {
    let input = &run.0.input;
    let mut modes = run.thread(|thread| thread.modes.clone());
    if input.mode.is_some() {
        modes.pop();
    }
    for name in modes.iter().chain(&input.mode).chain(ceiling) {
        run.config().mode(name).map_err(RunStop::misconfigured)?;
    }
    check_requirements(run, run.toolset().iter())?;
    assemble::refresh_tools(run).await
}

/// Takes the answers that a call is waiting for, and returns the others.
fn answer(run: &RunContext, answers: Vec<(CallId, Answer)>) -> Vec<CallId> {
    let mut book = run.journal.book();
    let unused = |(call, answer)| (!book.answer(call, answer)).then_some(call);
    answers.into_iter().filter_map(unused).collect()
}

fn begin(run: &RunContext, prompt: Option<Message>, ceiling: Option<String>) {
    run.record(Entry::RunStarted);
    run.restore_suspects();
    run.set_ceiling(ceiling);
    if let Some(name) = &run.0.input.mode
        && run.thread(|thread| thread.modes.last() != Some(name))
    {
        run.record(Entry::ModeChanged { change: ModeChange::Set(name.clone()) });
        run.announce(run.mode());
    }
    dispatch::close_calls(run, "its run was interrupted", |_, _, slot| slot.parent.is_some());
    if let Some(prompt) = prompt {
        let cause = "the user sent a new message instead";
        dispatch::close_calls(run, cause, |book, id, slot| !book.is_answered(run.thread, id, slot));
        run.add_message(Source::Prompt, prompt);
    }
    if let Some(stop) = run.thread(|thread| thread.halted.clone()) {
        run.halt(stop);
    }
    if let Some(limit) = run.limits().max_time {
        let timed = run.clone();
        run.spawn(|ended| async move {
            if ended.run_until_cancelled(tokio::time::sleep(limit)).await.is_some() {
                timed.abort(Budget::Time.into());
            }
        });
    }
}

/// Brings children and tasks to rest, gives what is open its end, and saves.
async fn settle(run: &RunContext, mut stop: RunStop) -> RunResult {
    if stop.suspends() {
        run.0.pausing.store(true, Relaxed);
        children::wait_all(run).await;
        if stop == RunStop::Paused {
            stop = run.check().err().unwrap_or(stop);
        }
    }
    run.control().cancel.cancel();
    run.0.tasks.close();
    run.0.tasks.wait().await;

    let undelivered = run.control().close();
    run.take_mode_changes();
    run.restore_suspects();
    if !stop.suspends() {
        dispatch::close_calls(run, &stop.as_cause(), |_, _, _| true);
        run.journal.book().dismiss_children(run.thread);
    }
    run.record(Entry::RunEnded { stop: stop.clone() });
    let known = run.journal.book().result(run.thread).unwrap_or_else(|| RunResult::new(stop));
    let spent = run.0.account.spent();
    save(run, RunResult { usage: spent.reported, turns: spent.turns, undelivered, ..known }).await
}

/// Tries the store even if it failed before: finished results are worth keeping.
async fn save(run: &RunContext, result: RunResult) -> RunResult {
    let saved = match run.0.parent {
        // A child's end is saved with the result or signal that reports it.
        Some(_) => Ok(()),
        None => run.journal.flush().await,
    };
    match saved {
        Err(error) if !matches!(result.stop, RunStop::StoreFailed { .. }) => {
            RunResult { stop: RunStop::StoreFailed { message: error.to_string() }, ..result }
        }
        _ => result,
    }
}

async fn last_hooks(run: &RunContext, mut result: RunResult) -> RunResult {
    let limit = run.limits().hook_timeout;
    let note_failure = |result: &mut RunResult, hook, called: Result<(), String>| {
        if let (Err(message), RunStop::Completed | RunStop::Paused) = (called, &result.stop) {
            result.stop = RunStop::hook_failed(hook)(message);
        }
    };
    if result.stop == RunStop::Paused {
        for hook in run.hooks() {
            let called =
                guarded(limit, hook.on_pause(Paused { run, pending: &result.pending })).await;
            note_failure(&mut result, "on_pause", called);
        }
    }
    for hook in run.hooks() {
        let called = guarded(limit, hook.on_stop(Stopped { run, result: &result })).await;
        note_failure(&mut result, "on_stop", called);
    }
    save(run, result).await
}
