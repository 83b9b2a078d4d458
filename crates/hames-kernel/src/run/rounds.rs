//! The loop: ask the model, run its calls, and go on until there is a reason to stop.

use std::convert::Infallible;

use hames_protocol::{Message, StopReason};

use super::{
    RunContext,
    assemble::{self, Assembly},
    batch, children, dispatch, model,
};
use crate::{
    BeforeStop, Budget, PreStop, RunEvent, RunStop, TurnSummary,
    guard::{caught, lock},
    journal::Source,
};

/// A model that is told its call was cut off usually shortens it; one that does not never will.
const MAX_CUT_TURNS: u8 = 3;

pub(crate) async fn drive(run: &RunContext) -> RunStop {
    let Err(stop) = rounds(run).await;
    let at_limit = matches!(
        stop,
        RunStop::MaxTurns | RunStop::BudgetExceeded { budget: Budget::Tokens | Budget::ToolCalls }
    );
    if !(at_limit && run.limits().last_turn) {
        return stop;
    }
    match Box::pin(last_turn(run, &stop)).await {
        Err(worse @ (RunStop::Aborted | RunStop::StoreFailed { .. })) => worse,
        _ => stop,
    }
}

async fn rounds(run: &RunContext) -> Result<Infallible, RunStop> {
    let mut assembly = Assembly::new(run);
    let mut cut_turns = 0;
    children::revive(run);
    // A batch that was complete at a crash has still to be shown to the stop predicate.
    if run.thread(|thread| thread.calls.batch().next().is_some()) {
        Box::pin(act(run)).await?;
    }
    loop {
        tokio::task::coop::consume_budget().await;
        run.check()?;
        if children::must_pause(run) {
            return Err(RunStop::Paused);
        }
        let has_news = run.thread(|thread| thread.awaits_model) && !children::reports_can_wait(run);
        if !has_news && !run.control().has_steering() {
            Box::pin(linger(run)).await?;
            continue;
        }
        if run.remaining().turns == 0 {
            return Err(RunStop::MaxTurns);
        }
        let was_cut = turn(run, async |turn| {
            assemble::gather(run, &mut assembly, turn).await?;
            let was_cut = model::ask(run, &mut assembly).await?;
            Box::pin(act(run)).await.map(|()| was_cut)
        });
        cut_turns = if was_cut.await? { cut_turns + 1 } else { 0 };
        if cut_turns == MAX_CUT_TURNS {
            return Err(RunStop::Truncated);
        }
    }
}

/// Runs one turn between its two events. True if the output limit cut a call off.
async fn turn(
    run: &RunContext,
    body: impl AsyncFnOnce(u32) -> Result<bool, RunStop>,
) -> Result<bool, RunStop> {
    let turn = run.0.account.take_turn();
    run.send(RunEvent::TurnStart { turn }).await;
    let done = caught(body(turn)).await;
    run.send(RunEvent::TurnEnd { turn }).await;
    done.map_err(RunStop::panicked)?
}

/// Runs the last reply's calls, and decides whether that ends the run.
async fn act(run: &RunContext) -> Result<(), RunStop> {
    let reply = run.thread(|thread| thread.reply.clone());
    let calls = batch::run(run).await;
    if let Err(stop) = run.check() {
        if !stop.suspends() {
            dispatch::close_calls(run, &stop.as_cause(), |_, _, slot| slot.parent.is_none());
        }
        return Err(stop);
    }
    if run.thread(|thread| thread.calls.has_batch()) {
        return Err(RunStop::Paused);
    }
    if let Some((mode, (reply, _))) = run.mode().zip(reply.as_ref())
        && let Some(is_done) = &mode.stop_predicate
        && is_done.0(&TurnSummary { run, reply, calls: &calls })
    {
        return Err(RunStop::ModeStop { mode: mode.name.clone() });
    }
    Ok(())
}

/// The model is done. Returns if something may have given it more to do.
async fn linger(run: &RunContext) -> Result<(), RunStop> {
    if run.control().promote_follow_up() {
        return Ok(());
    }
    if !lock(&run.0.background).is_empty() {
        return run.unless_aborted(run.control().wake.notified()).await;
    }
    let (reply, awaits_model, has_children) = run.thread(|thread| {
        let has_children = thread.children.values().any(|spawn| spawn.background);
        (thread.reply.clone(), thread.awaits_model, has_children)
    });
    match (awaits_model, has_children) {
        (true, _) => return Ok(()),
        (false, true) => return Err(RunStop::Paused),
        (false, false) => {}
    }
    if run.thread(|thread| thread.completed_at.is_some()) {
        return Err(RunStop::Completed);
    }
    let (reply, reason) = reply.ok_or(RunStop::ResultUnavailable)?;
    let stop = &verdict(&reply, reason);
    for hook in run.hooks() {
        let ending = PreStop { run, stop, reply: &reply, remaining: run.remaining() };
        match run.consult(RunStop::hook_failed("on_pre_stop"), hook.on_pre_stop(ending)).await? {
            BeforeStop::Stop => {}
            BeforeStop::StopWith(stop) => return Err(stop),
            BeforeStop::Continue(instruction) => {
                run.add_message(Source::Instruction, instruction.into());
                return Ok(());
            }
        }
    }
    Err(stop.clone())
}

fn verdict(reply: &Message, reason: StopReason) -> RunStop {
    use hames_protocol::Part;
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

async fn last_turn(run: &RunContext, stop: &RunStop) -> Result<bool, RunStop> {
    let mut assembly = Assembly::new(run);
    assembly.is_last = true;
    let instruction = format!(
        "No tools can be called until the user's next message: {stop}. Answer now with what you have."
    );
    turn(run, async |turn| {
        assemble::gather(run, &mut assembly, turn).await?;
        run.add_message(Source::Instruction, instruction.into());
        model::ask(run, &mut assembly).await
    })
    .await
}
