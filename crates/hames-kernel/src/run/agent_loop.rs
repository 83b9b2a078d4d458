//! The loop: ask the model, run its calls, and go on until there is a reason to stop.

use hames_protocol::{
    guard::caught,
    run::{Budget, RunEvent, RunStop, Source},
};
use hames_session::Entry;

use super::{
    decide::{self, Next},
    opening::Said,
};
use crate::{
    agent::context::RunContext,
    call::batch,
    failure::panicked,
    sub_agent::background,
    turn::{
        assemble::{self, Turn},
        model,
    },
};

/// Takes the session forward, and returns why it stopped.
pub(super) async fn drive(run: &RunContext, said: Said, id: Option<String>) -> RunStop {
    let mut turn = Turn::new(run);
    let mut next = Box::pin(open(run, &mut turn, said, id)).await.unwrap_or_else(Next::Stop);
    loop {
        next = match next {
            Next::Decide => Box::pin(decide::between_turns(run)).await,
            Next::Turn => take_turn(run, &mut turn, None).await,
            Next::Stop(stop) => return Box::pin(last_turn(run, &mut turn, stop)).await,
        };
    }
}

/// Takes in what the caller says, and then goes on with the children and calls that an earlier run left.
async fn open(
    run: &RunContext,
    turn: &mut Turn,
    said: Said,
    id: Option<String>,
) -> Result<Next, RunStop> {
    let writer = &run.0.writer;
    if let Some((source, message)) = said {
        let (mut cause, mut said) = ("a signal came first", vec![(source, message, id)]);
        if said[0].0.is_users() {
            let (plan, accepted) = assemble::screen(run, 1, said).await?;
            (turn.plan, said, cause) =
                (Some(plan), accepted, "the user sent a new message instead");
        }
        turn.inherited.clear();
        run.post_results(writer.move_past_calls(cause, run.0.input.keeps_approvals));
        said.into_iter().for_each(|arrival| run.add_arrival(arrival));
    } else if let Some(id) = id {
        writer.append(Entry::Taken { id });
    }
    run.record_mode_changes(None);
    writer.status().halted.into_iter().for_each(|stop| _ = run.0.halt(stop));
    background::resume_all(run);
    if writer.due_calls().is_empty() {
        return Ok(Next::Decide);
    }
    turn.plan = None;
    Ok(run_calls(run, turn).await)
}

/// One request and its calls. The turn after a limit has an `instruction` to answer without them.
async fn take_turn(run: &RunContext, turn: &mut Turn, instruction: Option<String>) -> Next {
    let number = run.0.account.take_turn();
    run.send(RunEvent::TurnStart { turn: number }).await;
    let steps = async {
        turn.gather(run, number).await?;
        instruction.into_iter().for_each(|text| run.add_message(Source::Instruction, text.into()));
        model::ask(run, turn).await?;
        Ok(if turn.is_last { Next::Decide } else { Box::pin(run_calls(run, turn)).await })
    };
    let next = caught(steps).await.map_err(panicked).flatten().unwrap_or_else(Next::Stop);
    run.send(RunEvent::TurnEnd { turn: number }).await;
    next
}

async fn run_calls(run: &RunContext, turn: &Turn) -> Next {
    let reply = run.0.writer.status().reply;
    let finished = batch::run(run).await;
    decide::after_calls(run, turn, reply.as_ref().map(|(reply, _)| reply), &finished)
}

/// At a limit, takes one more turn without tools if `Limits::last_turn` says so. The stop still names the limit.
async fn last_turn(run: &RunContext, turn: &mut Turn, stop: RunStop) -> RunStop {
    turn.is_last = run.0.account.limits.last_turn
        && matches!(
            stop,
            RunStop::MaxTurns
                | RunStop::BudgetExceeded {
                    budget: Budget::Tokens | Budget::Cost | Budget::ToolCalls
                }
        );
    if !turn.is_last {
        return stop;
    }
    let instruction = format!(
        "No tools can be called until the user's next message: {stop}. Answer now with what you have."
    );
    match take_turn(run, turn, Some(instruction)).await {
        Next::Stop(worse @ (RunStop::Aborted | RunStop::StoreFailed { .. })) => worse,
        _ => stop,
    }
}
