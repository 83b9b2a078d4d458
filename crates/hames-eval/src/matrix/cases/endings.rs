use std::time::Duration;

use hames_protocol::{
    Adapter, Dialect, ErrorKind, Event, EventStream, Request, Retry, RetryPolicy,
    StopReason::{self, Aborted, EndTurn, MaxTokens, Pause, Refusal, StopSequence},
};

use super::{
    Checked, PATIENCE, always, error_of, greeting, next_delta, observe, request, require, same,
    weather_call, with_tools, within,
};
use crate::{
    faux::{Gate, Script, Turn},
    matrix::Trial,
    server::Fault,
};

const LONG: &str = "Count from 1 to 500 in words, one to a line.";

async fn stops_when_cancelled(request: &Request, stream: EventStream, when: &str) -> Checked {
    request.cancel.cancel();
    let what = format!("a stop after cancelling {when}");
    let reply = within(Duration::from_secs(1), &what, stream).await?;
    same(&what, reply.stop.reason, Aborted)
}

pub(super) async fn abort(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always(Turn::new().text("One").stall())).await?;
    let early = request([LONG]);
    stops_when_cancelled(&early, rig.adapter.stream(early.clone()), "before the start").await?;

    let midway = request([LONG]);
    let mut stream = rig.adapter.stream(midway.clone());
    next_delta(&mut stream).await?;
    stops_when_cancelled(&midway, stream, "in mid-reply").await?;
    if trial.is_live() {
        return Ok(());
    }

    let (gate, silent) = (Gate::new(), greeting());
    // Nothing is sent ahead of an error, not even headers.
    let rig = trial.play(always(Turn::new().wait(&gate).error(ErrorKind::Server, "late"))).await?;
    let mut stream = rig.adapter.stream(silent.clone());
    tokio::select! {
        () = gate.reached() => {}
        ended = next_delta(&mut stream) => ended?,
    }
    stops_when_cancelled(&silent, stream, "on a silent connection").await
}

pub(super) async fn drop_ends_request(trial: Trial) -> Checked {
    let rig = trial.play(always(Turn::new().text("One").stall())).await?;
    let server = rig.server()?;
    let mut stream = rig.adapter.stream(greeting());
    next_delta(&mut stream).await?;
    drop(stream);
    within(PATIENCE, "closing the connection", server.idle()).await
}

pub(super) async fn nothing_buffered(trial: Trial) -> Checked {
    let gate = Gate::new();
    let turn =
        ["a", "b", "c"].into_iter().fold(Turn::new(), |turn, text| turn.text(text).wait(&gate));
    let rig = trial.play(always(turn)).await?;
    let mut stream = rig.adapter.stream(greeting());
    for _ in 0..3 {
        within(PATIENCE, "handing on a delta", next_delta(&mut stream)).await??;
        gate.open();
    }
    same("stop reason", stream.await.stop.reason, EndTurn)
}

pub(super) async fn output_limit(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always(Turn::new().text("One, tw").stop(MaxTokens))).await?;
    let mut long = request([LONG]);
    long.settings.max_output_tokens = Some(16);
    same("stop reason", rig.ask(long).await?.stop.reason, MaxTokens)?;
    rig.check_sent(|sent| same("the limit sent", sent.settings.max_output_tokens, Some(16)))
}

type WireReasons = &'static [(&'static str, StopReason)];

/// The dialect's stop reason for the output limit, and other stop reasons to put in its place.
fn wire_reasons(dialect: Dialect) -> (&'static str, WireReasons) {
    const ERROR: StopReason = StopReason::Error;
    match dialect {
        Dialect::Anthropic => (
            "max_tokens",
            &[
                ("end_turn", EndTurn),
                ("stop_sequence", StopSequence),
                ("model_context_window_exceeded", MaxTokens),
                ("pause_turn", Pause),
                ("refusal", Refusal),
                ("schema_enforcement_failed", ERROR),
            ],
        ),
        Dialect::Bedrock => (
            "max_tokens",
            &[
                ("end_turn", EndTurn),
                ("stop_sequence", StopSequence),
                ("model_context_window_exceeded", MaxTokens),
                ("guardrail_intervened content_filtered", Refusal),
                ("malformed_model_output malformed_tool_use", ERROR),
            ],
        ),
        Dialect::OpenAiResponses => ("max_output_tokens", &[("content_filter", Refusal)]),
        Dialect::Gemini => (
            "MAX_TOKENS",
            &[
                ("STOP", EndTurn),
                (
                    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR",
                    Refusal,
                ),
                ("ESCALATION IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION", Refusal),
                ("MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL MALFORMED_RESPONSE OTHER", ERROR),
                ("MISSING_THOUGHT_SIGNATURE TOO_MANY_TOOL_CALLS NO_IMAGE IMAGE_OTHER", ERROR),
            ],
        ),
        _ => (
            "length",
            &[
                ("stop end eos", EndTurn),
                ("model_length model_context_window_exceeded", MaxTokens),
                ("content_filter sensitive", Refusal),
                ("error network_error insufficient_system_resource", ERROR),
            ],
        ),
    }
}

pub(super) async fn stop_reason_normalization(trial: Trial) -> Checked {
    let text = Turn::new().text("Hello.");
    let turns = [EndTurn, MaxTokens, Refusal].map(|reason| (text.clone().stop(reason), reason));
    for (turn, wanted) in turns.into_iter().chain([(weather_call(), StopReason::ToolUse)]) {
        let rig = trial.play(always(turn)).await?;
        same("stop reason", rig.ask(with_tools(["Hi"])).await?.stop.reason, wanted)?;
    }
    let Some((cut, reasons)) = trial.dialect().map(wire_reasons) else { return Ok(()) };
    let known =
        reasons.iter().flat_map(|&(words, to)| words.split(' ').map(move |word| (word, Some(to))));
    for (word, wanted) in Vec::from_iter(known.chain([("a_reason_of_the_future", None)])) {
        let rig = trial.play(always(text.clone().stop(MaxTokens))).await?;
        rig.server()?.inject([Fault::replace(format!("\"{cut}\""), format!("\"{word}\""))]);
        let (events, reply) = observe(rig.adapter.stream(greeting())).await;
        let retried = events.iter().any(|event| matches!(event, Event::Restart { .. }));
        let reason = if retried { StopReason::Error } else { reply.stop.reason };
        match wanted {
            Some(wanted) => same(&format!("the wire's `{word}`"), reason, wanted)?,
            None => same("the text before an unknown reason", reply.message.text(), "Hello.")?,
        }
    }
    Ok(())
}

pub(super) async fn context_overflow(trial: Trial) -> Checked {
    let rig = trial.play_or_live(always("It fitted.")).await?;
    // "one " is a token for real and scripted models alike.
    let window =
        if trial.is_live() { rig.adapter.info().capabilities.context_window } else { 32_000 };
    if window == hames_protocol::Capabilities::UNKNOWN_WINDOW {
        return Err(crate::matrix::Halt::Skip("its window is not known".into()));
    }
    let prompt = "one ".repeat(window as usize * 5 / 4);
    let reply = rig.adapter.stream(request([prompt])).await;
    let error = error_of(&reply)?;
    same(&format!("the kind of `{error}`"), error.kind, ErrorKind::ContextOverflow)?;
    same("retryable", error.retryable, false)
}

pub(super) async fn error_kinds(trial: Trial) -> Checked {
    use ErrorKind::{Auth, InvalidRequest, NotFound, Overloaded, Quota, RateLimit, Server};
    for kind in [Auth, RateLimit, Quota, Overloaded, InvalidRequest, NotFound, Server] {
        let rig = trial.play(always(Turn::new().error(kind, "Not today."))).await?;
        let reply = rig.adapter.stream(greeting()).await;
        let error = error_of(&reply)?;
        let retryable = matches!(kind, RateLimit | Overloaded | Server);
        same("kind and retryable", (error.kind, error.retryable), (kind, retryable))?;
        require!(error.message.contains("Not today."), "the provider's words are lost: {error}");
    }
    Ok(())
}

pub(super) async fn retry_restarts(trial: Trial) -> Checked {
    let failure = Turn::new().text("Hel").error(ErrorKind::Overloaded, "Overloaded");
    let rig = trial.play(Script::new().then(failure).then("Hello.")).await?;
    let retrying = Retry::new(
        rig.adapter.clone(),
        RetryPolicy { initial_delay: Duration::ZERO, ..RetryPolicy::default() },
    );
    let (events, reply) = observe(retrying.stream(greeting())).await;
    let restarts = events.iter().filter(|event| matches!(event, Event::Restart { .. }));
    same("restarts", restarts.count(), 1)?;
    same("the reply", (reply.message.text().as_str(), reply.stop.reason), ("Hello.", EndTurn))
}
