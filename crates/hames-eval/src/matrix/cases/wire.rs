//! What real servers and networks do to a reply.

use std::time::Duration;

use hames_protocol::{Dialect, Error, ErrorKind, Event, StopReason, Usage};
use serde_json::json;

use super::{
    Checked, QUESTION, always, error_of, greeting, observe, require, same, thinking, with_tools,
};
use crate::{
    faux::Turn,
    matrix::{Halt, Trial, trial::API_KEY},
    server::Fault,
};

const TEXT: &str = "Grüße, 世界 🙂\n\ndata: no";

/// A reply with a part of each kind must read the same through `faults`.
async fn survives(trial: &Trial, faults: impl IntoIterator<Item = Fault>) -> Checked {
    let usage = Usage::new(70, 20);
    let turn =
        Turn::new().thinking("Hm…").text(TEXT).call("get_weather", json!({"city": "Tromsø"}));
    let rig = trial.play([turn.usage(usage).chunks(7)]).await?;
    rig.server()?.inject(faults);
    let reply = rig.ask(with_tools([QUESTION])).await?;
    same("reasoning", thinking(reply.message.parts()), "Hm…")?;
    same("text", reply.message.text(), TEXT)?;
    let calls = reply.message.tool_calls().map(|call| serde_json::from_str(&call.arguments).ok());
    same("calls", calls.collect::<Vec<_>>(), [Some(json!({"city": "Tromsø"}))])?;
    same("the stop", (reply.stop.reason, reply.stop.usage), (StopReason::ToolUse, usage))
}

/// The first error, whether the adapter retries or not. No call may have been completed before it.
async fn first_error(trial: &Trial, turn: Turn, faults: &[Fault]) -> Result<Error, Halt> {
    let rig = trial.play(always(turn)).await?;
    let server = rig.server()?;
    // An adapter may hide a retry that no output came before.
    for _ in 0..16 {
        server.inject(faults.to_vec());
    }
    let (events, reply) = observe(rig.adapter.stream(with_tools([QUESTION]))).await;
    for event in events {
        require!(
            !matches!(event, Event::ToolCallEnd { .. }),
            "a cut call was reported as complete"
        );
        if let Event::Restart { error } = event {
            return Ok(*error);
        }
    }
    error_of(&reply).cloned()
}

fn is_retryable(error: Error, kind: ErrorKind) -> Checked {
    same(&format!("kind and retryable of `{error}`"), (error.kind, error.retryable), (kind, true))
}

fn half_a_call() -> Turn {
    Turn::new().text("Checking.").cut_call("get_weather", r#"{"city": "Os"#)
}

pub(super) async fn connection_reset(trial: Trial) -> Checked {
    is_retryable(first_error(&trial, "Hello.".into(), &[Fault::Reset]).await?, ErrorKind::Transport)
}

pub(super) async fn cut_stream(trial: Trial) -> Checked {
    let between_frames = half_a_call().error(ErrorKind::Transport, "");
    is_retryable(first_error(&trial, between_frames, &[]).await?, ErrorKind::Transport)?;
    let inside_a_frame = first_error(&trial, half_a_call(), &[Fault::CutAfter(40)]).await?;
    is_retryable(inside_a_frame, ErrorKind::Transport)
}

pub(super) async fn missing_ending(trial: Trial) -> Checked {
    is_retryable(
        first_error(&trial, half_a_call(), &[Fault::NoEnding]).await?,
        ErrorKind::Transport,
    )
}

pub(super) async fn error_in_200(trial: Trial) -> Checked {
    let midway = half_a_call().error(ErrorKind::Overloaded, "Overloaded");
    is_retryable(first_error(&trial, midway, &[]).await?, ErrorKind::Overloaded)?;
    let at_once = Turn::new().error(ErrorKind::Quota, "No credit is left.");
    same("kind", first_error(&trial, at_once, &[Fault::ErrorIn200]).await?.kind, ErrorKind::Quota)
}

pub(super) async fn error_details(trial: Trial) -> Checked {
    let mut sent = Error::new(ErrorKind::RateLimit, "Slow down.");
    (sent.request_id, sent.retry_after) = (Some("req_42".into()), Some(Duration::from_millis(250)));
    let rig = trial.play(always(Turn::new().fail(sent.clone()))).await?;
    rig.server()?;
    let reply = rig.adapter.stream(greeting()).await;
    let error = error_of(&reply)?;
    same("status", error.status, Some(429))?;
    same("request id", &error.request_id, &sent.request_id)?;
    same("wait hint", error.retry_after, sent.retry_after)
}

pub(super) async fn key_redaction(trial: Trial) -> Checked {
    let echo =
        Turn::new().error(ErrorKind::Auth, format!("Incorrect API key provided: {API_KEY}."));
    let error = first_error(&trial, echo, &[]).await?;
    require!(!format!("{error:?}").contains(API_KEY), "the error repeats the key");
    same("kind", error.kind, ErrorKind::Auth)
}

pub(super) async fn byte_splits(trial: Trial) -> Checked {
    survives(&trial, [Fault::Split(1)]).await?;
    survives(&trial, [Fault::Split(13)]).await
}

fn streams_text(trial: &Trial) -> Checked {
    match trial.dialect() {
        Some(Dialect::Bedrock) => Err(Halt::Skip("the stream is binary".into())),
        _ => Ok(()),
    }
}

pub(super) async fn line_endings(trial: Trial) -> Checked {
    streams_text(&trial)?;
    for ending in ["\n", "\r\n", "\r"] {
        let faults = [Fault::replace("\r\n", "\n"), Fault::replace("\n", ending), Fault::Split(5)];
        survives(&trial, faults).await?;
    }
    Ok(())
}

pub(super) async fn byte_order_mark(trial: Trial) -> Checked {
    streams_text(&trial)?;
    survives(&trial, [Fault::Prepend("\u{feff}".into()), Fault::Split(2)]).await
}

pub(super) async fn unknown_events(trial: Trial) -> Checked {
    let strange = ": keep-alive\n\nevent: novelty\ndata: {\"type\":\"novelty\"}\n\n";
    let more_fields = Fault::replace("data: {", r#"data: {"novelty":[{"a":null}],"#);
    survives(&trial, [more_fields, Fault::Prepend(strange.into())]).await
}

pub(super) async fn json_reply(trial: Trial) -> Checked {
    survives(&trial, [Fault::Unstreamed]).await
}

pub(super) async fn wrong_content_type(trial: Trial) -> Checked {
    let labelled = |label: &str| Fault::ContentType(Some(label.into()));
    survives(&trial, [Fault::ContentType(None)]).await?;
    survives(&trial, [labelled("application/json")]).await?;
    survives(&trial, [labelled("text/event-stream"), Fault::Unstreamed]).await
}

pub(super) async fn connection_reuse(trial: Trial) -> Checked {
    const REQUESTS: usize = 8;
    let rig = trial.play(always("Hello.")).await?;
    let server = rig.server()?;
    for _ in 0..REQUESTS {
        rig.ask(greeting()).await?;
    }
    // A connection returns to its pool in the background, so the next request can miss it.
    let connections = server.connections();
    require!(connections < REQUESTS, "{REQUESTS} requests took {connections} connections");
    Ok(())
}
