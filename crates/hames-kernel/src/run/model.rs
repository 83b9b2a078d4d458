//! One turn's model call: fit the context, pay, stream, and record the reply.

use std::sync::Arc;

use hames_protocol::{
    Error, ErrorKind, EventStream, Message, Part, Reply, ReplyBuilder, Role, Stop, StopReason,
};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    RunContext,
    assemble::Assembly,
    dispatch,
    fit::{fit, recover},
};
use crate::{
    Budget, CallId, RunEvent, RunStop, ToolOutput,
    guard::guarded,
    journal::{Entry, ModelUsage},
    seams::ops::{Admission, ModelCall},
    telemetry::ModelSpan,
};

const CUT_OFF: &str = "Not run: the reply reached its output limit in the middle of this call. \
    Call again with a shorter input, in several steps if need be.";

/// Gets a reply into the session. True if the output limit cut one of its calls off.
pub(crate) async fn ask(run: &RunContext, assembly: &mut Assembly) -> Result<bool, RunStop> {
    let mut overflows = 0;
    loop {
        fit(run, assembly).await?;
        let error = match call(run, assembly).await? {
            Ok(was_cut) => return Ok(was_cut),
            Err(error) => error,
        };
        if !Box::pin(recover(run, assembly, &error, &mut overflows)).await? {
            return Err(match error.kind {
                ErrorKind::ContextOverflow => RunStop::Overflow { message: error.to_string() },
                _ => RunStop::ModelError { error },
            });
        }
    }
}

async fn call(run: &RunContext, assembly: &Assembly) -> Result<Result<bool, Box<Error>>, RunStop> {
    let size = run.thread(|thread| thread.history.size());
    let model = &assembly.info;
    let wanted =
        assembly.settings.max_output_tokens.unwrap_or(model.capabilities.max_output_tokens);
    let reserving = run.0.account.reserve(size.tokens, wanted, assembly.is_last);
    let reservation = Box::pin(run.unless_aborted(reserving)).await?.ok_or(Budget::Tokens)?;
    let metered = ModelCall { run, model, prompt_tokens: size.tokens };
    let meters = || run.chain().flat_map(|run| run.config().meters.iter()).collect::<Vec<_>>();
    for meter in meters() {
        if let Admission::Refuse(reason) =
            run.consult(RunStop::seam_failed("a meter"), meter.admit(metered)).await?
        {
            return Err(Budget::Meter(reason).into());
        }
    }

    let request = assembly.request(run, reservation.cap);
    run.commit().await?;
    run.send(RunEvent::ContextAssembled { model: model.model.clone(), size }).await;
    let span = ModelSpan::open(run, model, &request);
    let cancel = request.cancel.clone();
    let stream = span.0.in_scope(|| assembly.model.stream(request)).abort_on(&cancel);
    // In a task of its own, so that each delta wakes one small future and not the whole loop.
    let relaying = tokio::spawn(relay(run.clone(), stream).instrument(span.0.clone()));
    let reply = match AbortOnDropHandle::new(relaying).await.map_err(JoinError::try_into_panic) {
        Ok(relayed) => relayed,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => return Err(RunStop::Aborted),
    };
    span.close(run, model, &reply);

    let charges = reply.stop.charges(model, size.tokens);
    run.0.account.charge(reply.stop.usage, charges.iter().map(|it| it.usage.total_tokens()).sum());
    let capped = reservation.cap.is_some();
    drop(reservation);
    let fell_back = charges.iter().any(|it| !it.model.is(model));
    let models = charges.iter().filter(|_| fell_back);
    let models = models.map(|it| ModelUsage { model: it.model.model.clone(), usage: it.usage });
    let outcome = record(run, reply, models.collect(), assembly.is_last, capped);
    // The tokens are spent, so one meter's failure must not hide them from the others.
    let mut told = Ok(());
    for meter in meters() {
        for charge in &charges {
            let call = ModelCall { model: &charge.model, ..metered };
            let telling = guarded(run.limits().hook_timeout, meter.record(call, charge.usage));
            told = told.and(Box::pin(telling).await);
        }
    }
    told.map_err(RunStop::seam_failed("a meter")).and(outcome)
}

/// Hands each event on at once.
async fn relay(run: RunContext, mut stream: EventStream) -> Reply {
    let mut reply = ReplyBuilder::default();
    let direct = run.unobserved_queue();
    while let Some(event) = stream.next().await {
        reply.push(&event);
        let event = RunEvent::Model { event };
        let is_full = match direct {
            Some(queue) => queue.push(event),
            None => run.post(event),
        };
        if is_full {
            run.room().await;
        }
    }
    reply.finish()
}

fn record(
    run: &RunContext,
    reply: Reply,
    models: Vec<ModelUsage>,
    is_last: bool,
    capped: bool,
) -> Result<Result<bool, Box<Error>>, RunStop> {
    let Reply { mut message, cut_calls, results, stop, .. } = reply;
    let Stop { reason, usage, prompt_tokens, error, refused_seals, .. } = stop;
    if !refused_seals.is_empty() {
        run.record(Entry::SealsRefused { seals: refused_seals });
    }
    if matches!(reason, StopReason::Aborted | StopReason::Error) {
        let error = error.map(Box::new);
        run.record(Entry::Failed { usage, error: error.clone(), partial: message.text(), models });
        return error.map(Err).ok_or_else(|| run.check().err().unwrap_or(RunStop::Aborted));
    }

    // A cut call is kept, with no input, so that the model can be told what became of it.
    let (whole, was_cut) = (message.tool_calls().count(), !cut_calls.is_empty());
    if was_cut {
        let parts =
            message.parts().iter().cloned().chain(cut_calls.into_iter().map(Part::ToolCall));
        message = Message::new(Role::Assistant, parts);
    }
    let foregone = message.tool_calls().enumerate().filter_map(|(index, call)| {
        let output = match results.iter().find(|result| result.call_id == call.id) {
            Some(result) => ToolOutput {
                content: result.content.clone(),
                is_error: result.is_error,
                ..ToolOutput::default()
            },
            None if index >= whole => ToolOutput::error(CUT_OFF),
            None if reason == StopReason::Refusal => {
                ToolOutput::error("Not run: the reply was a refusal.")
            }
            None if is_last => ToolOutput::error("Not run: no more tools can be called."),
            None => return None,
        };
        Some((index, Arc::new(output)))
    });
    let foregone: Vec<_> = foregone.collect();
    let barred = foregone.iter().map(|(index, _)| *index).collect();
    let refused_calls = reason == StopReason::Refusal && !foregone.is_empty();
    if let Some(entry) =
        run.record(Entry::Replied { message, reason, usage, prompt_tokens, barred, models })
    {
        for (index, output) in foregone {
            if let Some(finished) = dispatch::record_result(run, CallId { entry, index }, output) {
                dispatch::show_result(run, &finished);
            }
        }
    }
    match reason {
        StopReason::MaxTokens if capped => Err(Budget::Tokens.into()),
        _ if refused_calls => Err(RunStop::Refused),
        _ => Ok(Ok(was_cut)),
    }
}
