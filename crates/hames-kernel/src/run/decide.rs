//! Whether a run goes on, and why it stops. Any other stop is a failure, or was given to `Scope::halt`.

use hames_protocol::{
    Message, Part, StopReason,
    run::{FinishedCall, RunStop, Source},
};
use hames_session::View;

use crate::{
    agent::{
        context::RunContext,
        hook::{BeforeStop, PreStop},
        mode::TurnSummary,
    },
    call::closing_cause,
    failure::hook_failed,
    turn::assemble::Turn,
};

/// A model that is told its call was cut off usually shortens it; one that does not never will.
const MAX_CUT_TURNS: u8 = 3;

pub(super) enum Next {
    Decide,
    Turn,
    Stop(RunStop),
}

/// Decides once the calls of `reply` have gone as far as they can.
pub(super) fn after_calls(
    run: &RunContext,
    turn: &Turn,
    reply: Option<&Message>,
    calls: &[FinishedCall],
) -> Next {
    if let Some(stop) = run.0.stop() {
        if !stop.suspends() {
            run.post_results(
                run.0.writer.close_calls(&closing_cause(&stop), |it| {
                    it.parent.is_none() && !it.is_detached
                }),
            );
        }
        return Next::Stop(stop);
    }
    if run.0.writer.unfinished_calls() > 0 {
        return Next::Stop(RunStop::Paused);
    }
    if let Some((mode, reply)) = run.mode().zip(reply)
        && mode.stop_predicate.as_ref().is_some_and(|it| it.0(&TurnSummary { run, reply, calls }))
    {
        return Next::Stop(RunStop::ModeStop { mode: mode.name.clone() });
    }
    if turn.cut_turns == MAX_CUT_TURNS { Next::Stop(RunStop::Truncated) } else { Next::Decide }
}

/// Decides between turns, waiting for background children if the model has nothing to do.
pub(super) async fn between_turns(run: &RunContext) -> Next {
    tokio::task::coop::consume_budget().await;
    if let Some(stop) = run
        .0
        .stop()
        .or_else(|| handed_off(run))
        .or_else(|| ancestor_pauses(run).then_some(RunStop::Paused))
    {
        return Next::Stop(stop);
    }
    // Read first: a child reports, and only then stops counting as running.
    let children_run = !run.0.state().background.is_empty();
    let (status, turns) = (run.0.writer.status(), run.remaining().turns);
    // A turn for each report could use up the turns, and so end the children. Half of the turns are kept back.
    let reports_can_wait = children_run
        && turns <= run.0.account.limits.max_turns / 2
        && run.0.writer.view(View::has_only_new_reports);
    if (status.awaits_model && !reports_can_wait) || has_new_message(run) {
        return if turns == 0 { Next::Stop(RunStop::MaxTurns) } else { Next::Turn };
    }
    if children_run {
        let woken = run.0.unless_aborted(run.0.handle.0.wake.notified()).await;
        return woken.map_or_else(Next::Stop, |()| Next::Decide);
    }
    match status.reply {
        _ if !run.background_children().is_empty() => Next::Stop(RunStop::Paused),
        _ if status.completed_at.is_some() && !run.0.writer.pending().is_empty() => {
            Next::Stop(RunStop::Paused)
        }
        _ if status.completed_at.is_some() => Next::Stop(RunStop::Completed),
        Some((reply, reason)) => ask_pre_stop(run, &reply, judge(&reply, reason)).await,
        None => Next::Stop(RunStop::ResultUnavailable),
    }
}

/// The stop for an agent that does not have the conversation.
pub(super) fn handed_off(run: &RunContext) -> Option<RunStop> {
    let agent = run.0.writer.status().agent.filter(|agent| agent != run.agent().name())?;
    Some(RunStop::HandOff { agent })
}

/// Below a nested call, which nothing could resume, a child goes on to its end.
fn ancestor_pauses(run: &RunContext) -> bool {
    let mut resumable = run.0.parents().take_while(|parent| parent.can_pause);
    resumable.any(|parent| parent.run.0.stop().is_some_and(|stop| stop.suspends()))
}

/// Whether steering waits for the next turn. If none does, the first follow-up becomes that turn's prompt.
fn has_new_message(run: &RunContext) -> bool {
    let state = &mut *run.0.without_repeats();
    if state.next_turn.is_empty() {
        state.next_turn.extend(state.follow_ups.pop_front().map(|it| (Source::Prompt, it, None)));
    }
    !state.next_turn.is_empty()
}

/// The stop for a reply that has no calls.
fn judge(reply: &Message, reason: StopReason) -> RunStop {
    let is_answer = |part: &Part| match part {
        Part::Text { text, .. } => !text.trim_start().is_empty(),
        part => matches!(part, Part::Media(_)),
    };
    match reason {
        StopReason::MaxTokens => RunStop::Truncated,
        StopReason::Refusal => RunStop::Refused,
        _ if reply.parts().iter().any(is_answer) => RunStop::Completed,
        _ => RunStop::ResultUnavailable,
    }
}

async fn ask_pre_stop(run: &RunContext, reply: &Message, stop: RunStop) -> Next {
    for hook in run.0.hooks() {
        let asked =
            hook.on_pre_stop(PreStop { run, stop: &stop, reply, remaining: run.remaining() });
        match run.0.consult(hook_failed("on_pre_stop"), asked).await {
            Ok(BeforeStop::Stop) => {}
            Ok(BeforeStop::StopWith(stop)) | Err(stop) => return Next::Stop(stop),
            Ok(BeforeStop::Continue(instruction)) => {
                run.add_message(Source::Instruction, instruction.into());
                return Next::Decide;
            }
        }
    }
    Next::Stop(stop)
}
