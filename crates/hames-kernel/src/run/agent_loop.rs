//! The loop: ask the model, run its calls, and go on until there is a reason to stop.

use hames_protocol::{
    guard::caught,
    run::{Budget, RunStop},
};
use hames_session::Source;

use super::decide::{self, Next};
use crate::{
    agent::context::RunContext,
    call::batch,
    event::RunEvent,
    failure::panicked,
    sub_agent::background,
    turn::{assemble::Turn, model},
};

/// Takes the session forward, and returns why it stopped.
pub(super) async fn drive(run: &RunContext) -> RunStop {
    let mut turn = Turn::new(run);
    background::resume_all(run);
    // An earlier run may have left calls open, or their results unjudged.
    let mut next = match run.0.journal.has_batch() {
        true => Box::pin(run_calls(run, &turn)).await,
        false => Next::Continue,
    };
    loop {
        next = match next {
            Next::Continue => Box::pin(decide::between_turns(run)).await,
            Next::Turn => take_turn(run, &mut turn, None).await,
            Next::Stop(stop) => return Box::pin(last_turn(run, &mut turn, stop)).await,
        };
    }
}

/// One request and its calls. The turn after a limit has an `instruction` to answer without them.
async fn take_turn(run: &RunContext, turn: &mut Turn, instruction: Option<String>) -> Next {
    let number = run.0.account.take_turn();
    run.send(RunEvent::TurnStart { turn: number }).await;
    let steps = async {
        turn.gather(run, number).await?;
        instruction.into_iter().for_each(|text| run.add_message(Source::Instruction, text.into()));
        model::ask(run, turn).await?;
        Ok(if turn.is_last { Next::Continue } else { Box::pin(run_calls(run, turn)).await })
    };
    let next = caught(steps).await.map_err(panicked).flatten().unwrap_or_else(Next::Stop);
    run.send(RunEvent::TurnEnd { turn: number }).await;
    next
}

async fn run_calls(run: &RunContext, turn: &Turn) -> Next {
    let reply = run.0.journal.status().reply;
    let finished = batch::run(run).await;
    decide::after_calls(run, turn, reply.as_ref().map(|(reply, _)| reply), &finished)
}

/// At a limit, takes one more turn without tools if `Limits::last_turn` says so. The stop still names the limit.
async fn last_turn(run: &RunContext, turn: &mut Turn, stop: RunStop) -> RunStop {
    turn.is_last = run.0.account.limits.last_turn
        && matches!(
            stop,
            RunStop::MaxTurns
                | RunStop::BudgetExceeded { budget: Budget::Tokens | Budget::ToolCalls }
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
