//! One turn's model call: fit the context, pay, stream, and record the reply.

use hames_protocol::{
    Charge, Error, ErrorKind, Message, Part, Reply, Request, Role, Stop, StopReason,
    guard::guarded,
    run::{Budget, CallId, Quote, RunEvent, RunStop, Source, ToolOutput},
    telemetry::Operation,
};
use hames_session::{Entry, ModelUsage, View};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{assemble::Turn, fit, relay::relay};
use crate::{
    agent::{
        context::RunContext,
        seams::ops::{Admission, ModelCall},
    },
    failure::seam_failed,
};

const CUT_OFF: &str = "Not run: the reply reached its output limit in the middle of this call. \
    Call again with a shorter input, in several steps if need be.";

/// Gets a reply into the session, sending the request again while the provider's refusal can be mended.
pub(crate) async fn ask(run: &RunContext, turn: &mut Turn) -> Result<(), RunStop> {
    let mut overflows = 0;
    loop {
        fit::fit(run, turn).await?;
        let error: Box<Error> = match request(run, turn).await {
            Err(RunStop::ModelError { error }) => error,
            replied => return replied,
        };
        if !Box::pin(fit::recover(run, turn, &error, &mut overflows)).await? {
            return Err(match error.kind {
                ErrorKind::ContextOverflow => RunStop::Overflow { message: error.to_string() },
                _ => RunStop::ModelError { error },
            });
        }
    }
}

async fn request(run: &RunContext, turn: &mut Turn) -> Result<(), RunStop> {
    let (size, model) = (run.0.writer.view(View::size), turn.info.clone());
    let quote = Quote::new(&model, &turn.settings, size.tokens);
    let agents = if turn.outgrew_share { 1 } else { agents_at_work(run) };
    let reserving = run.0.account.reserve(quote, agents, turn.is_last);
    let reservation = Box::pin(run.0.unless_aborted(reserving)).await??;
    let metered = ModelCall { run, model: &model, prompt_tokens: size.tokens, cost: None };
    let meters: Vec<_> = run.chain().flat_map(|run| &run.0.config().meters).collect();
    for meter in &meters {
        let admission = run.0.consult(seam_failed("a meter"), meter.admit(metered)).await?;
        if let Admission::Refuse(reason) = admission {
            return Err(Budget::Meter(reason).into());
        }
    }

    let request = turn.request(run, reservation.cap.as_ref().map(|(tokens, _)| *tokens));
    run.0.commit().await?;
    run.send(RunEvent::ContextAssembled { model: model.model.clone(), size }).await;
    let reply = stream(run, turn, request).await?;

    let charges = reply.stop.charges(&model, size.tokens);
    run.0.account.charge(reply.stop.usage, &charges);
    let reached = reservation.cap.clone().filter(|_| reply.stop.reason == StopReason::MaxTokens);
    let mut outcome = record(run, turn, reply, &charges);
    if reached.is_some() && reservation.is_share {
        turn.outgrew_share = true;
        run.add_message(
            Source::Instruction,
            "Your reply was cut off. Give it again, whole.".into(),
        );
    } else if let Some((_, budget)) = reached {
        outcome = Err(budget.into());
    }
    drop(reservation);
    // The tokens are spent, so one meter's failure must not hide them from the others.
    let mut told = Ok(());
    for (meter, charge) in meters.iter().flat_map(|meter| std::iter::repeat(meter).zip(&charges)) {
        let call = ModelCall { model: &charge.model, cost: charge.cost, ..metered };
        let telling = meter.record(call, charge.usage);
        told = told.and(Box::pin(guarded(run.0.account.limits.hook_timeout, telling)).await);
    }
    told.map_err(seam_failed("a meter")).and(outcome)
}

/// How many agents may be asking a model beside this one: each open call of an ancestor may be running a child.
fn agents_at_work(run: &RunContext) -> u64 {
    let at_each_level = run.chain().map(|run| {
        let background = run.0.state().background.len();
        (run.0.writer.unfinished_calls().max(1) + background) as u64
    });
    at_each_level.fold(1, u64::saturating_mul)
}

async fn stream(run: &RunContext, turn: &Turn, request: Request) -> Result<Reply, RunStop> {
    let chat = Operation::chat(&turn.info, &request, run.0.config().trace_content);
    let cancel = request.cancel.clone();
    let stream = chat.span.in_scope(|| chat.time(turn.model.stream(request))).abort_on(&cancel);
    // In a task of its own, so that each delta wakes one small future and not the whole loop.
    let relaying = tokio::spawn(relay(run.clone(), stream).instrument(chat.span.clone()));
    let reply =
        AbortOnDropHandle::new(relaying).await.map_err(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => RunStop::Aborted,
        })?;
    chat.closing(|| run.session_id()).into_iter().for_each(|it| it.chat_ended(&turn.info, &reply));
    Ok(reply)
}

/// Journals the reply, and gives their results to those of its calls that must not run.
fn record(
    run: &RunContext,
    turn: &mut Turn,
    reply: Reply,
    charges: &[Charge],
) -> Result<(), RunStop> {
    let fell_back = charges.iter().any(|charge| !charge.model.is(&turn.info));
    let used = |it: &Charge| ModelUsage { model: it.model.model.clone(), usage: it.usage };
    let models = charges.iter().filter(|_| fell_back).map(used).collect();
    let cost = charges.iter().map(|it| it.cost).sum::<Option<f64>>().filter(|it| it.is_finite());
    let Reply { mut message, cut_calls, results, stop, .. } = reply;
    let (Stop { reason, usage, prompt_tokens, error, refused_seals: seals, .. }, writer) =
        (stop, &run.0.writer);
    if !seals.is_empty() {
        writer.append(Entry::SealsRefused { seals });
    }
    if matches!(reason, StopReason::Aborted | StopReason::Error) {
        let (error, partial) = (error.map(Box::new), message.text());
        writer.append(Entry::Failed { usage, error: error.clone(), partial, models, cost });
        let stop = error.map(|error| RunStop::ModelError { error }).or_else(|| run.0.stop());
        return Err(stop.unwrap_or(RunStop::Aborted));
    }

    // A cut call is kept, with no input, so that the model can be told what became of it.
    let whole = message.tool_calls().count();
    turn.cut_turns = if cut_calls.is_empty() { 0 } else { turn.cut_turns + 1 };
    if !cut_calls.is_empty() {
        let parts =
            message.parts().iter().cloned().chain(cut_calls.into_iter().map(Part::ToolCall));
        message = Message::new(Role::Assistant, parts);
    }
    let is_refusal = reason == StopReason::Refusal;
    let foregone = message.tool_calls().enumerate().filter_map(|(index, call)| {
        let output = match results.iter().find(|result| result.call_id == call.id) {
            Some(result) => result.into(),
            None if index >= whole => ToolOutput::error(CUT_OFF),
            None if is_refusal => ToolOutput::error("Not run: the reply was a refusal."),
            None if turn.is_last => ToolOutput::error("Not run: no more tools can be called."),
            None => return None,
        };
        Some((index, output))
    });
    let foregone: Vec<_> = foregone.collect();
    let barred = foregone.iter().map(|(index, _)| *index).collect();
    let replied = Entry::Replied { message, reason, usage, prompt_tokens, barred, models, cost };
    let (entry, limit) =
        (writer.append(replied).ok_or(RunStop::Aborted)?, run.0.state().result_limit);
    let outcome = if is_refusal && !foregone.is_empty() { Err(RunStop::Refused) } else { Ok(()) };
    for (index, output) in foregone {
        run.post_results(writer.finish_call(CallId { entry, index }, output, limit));
    }
    outcome
}
