//! The built-in cases, and what they share.

mod calls;
mod endings;
mod history;
mod media;
mod provider;
mod requests;
mod usage;
mod wire;

use std::{fmt::Debug, time::Duration};

use futures_util::StreamExt;
use hames_protocol::{
    Error, Event, EventStream, Message, Part, Reply, ReplyBuilder, Request, Role, ToolCall,
    ToolResult, ToolSpec,
};
use serde_json::json;

use super::{Halt, Matrix};
use crate::faux::{Script, Turn};

/// How long to wait for what should happen at once, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(10);

type Checked = Result<(), Halt>;

pub(super) fn add_all(matrix: Matrix) -> Matrix {
    macro_rules! cases {
        ($($module:ident::{$($name:ident),+})+) => {
            matrix$($(.case(stringify!($name), $module::$name))+)+
        };
    }
    cases! {
        usage::{tokens, total_tokens, usage_accumulation, unreported_usage}
        endings::{
            abort, drop_ends_request, nothing_buffered, output_limit, stop_reason_normalization,
            context_overflow, error_kinds, retry_restarts
        }
        requests::{empty, unicode_surrogate, settings, tool_choice, structured_output}
        calls::{tool_round_trip, parallel_calls, empty_arguments, malformed_arguments, cut_call}
        history::{
            tool_call_without_result, result_without_call, blank_history, reasoning_replay,
            stable_prefix, cross_provider_handoff
        }
        media::{image_input, image_tool_result, pdf_input, image_limits}
        provider::{citations, provider_tools, generated_media}
        wire::{
            connection_reset, cut_stream, missing_ending, error_in_200, error_details, key_redaction,
            byte_splits, line_endings, byte_order_mark, unknown_events, json_reply,
            wrong_content_type, connection_reuse
        }
    }
}

/// Fails the case unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::matrix::Halt::Fail(format!($($message)+)));
        }
    };
}
use require;

fn same<A: PartialEq<B> + Debug, B: Debug>(what: &str, got: A, wanted: B) -> Checked {
    require!(got == wanted, "{what}: expected {wanted:?}, got {got:?}");
    Ok(())
}

/// The same turn however often it is asked for, so that an adapter is free to retry.
fn always(turn: impl Into<Turn>) -> Script {
    let turn = turn.into();
    Script::from_fn(move |_| turn.clone())
}

/// The output limit keeps a live model's bill small.
fn request(messages: impl IntoIterator<Item = impl Into<Message>>) -> Request {
    let mut request = Request::new(messages);
    request.settings.max_output_tokens = Some(2048);
    request
}

fn greeting() -> Request {
    request(["Say hello."])
}

const QUESTION: &str = "What is the weather in Oslo? Use the tool.";

fn with_tools(messages: impl IntoIterator<Item = impl Into<Message>>) -> Request {
    let city =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let tools = [
        ToolSpec::new("get_weather", "Current weather in a city.", city),
        ToolSpec::new("get_time", "The current time.", json!({"type": "object", "properties": {}})),
    ];
    Request { tools: tools.into(), ..request(messages) }
}

fn weather_call() -> Turn {
    Turn::new().call("get_weather", json!({"city": "Oslo"}))
}

/// A message, as if from the model, that calls a tool under each of `ids`.
fn calling(ids: &[&str]) -> Message {
    let call = |id: &&str| Part::ToolCall(ToolCall::new(*id, "get_weather", r#"{"city":"Oslo"}"#));
    Message::new(Role::Assistant, ids.iter().map(call))
}

/// `request`, then `reply` and a result for each of its calls.
fn answered(mut request: Request, reply: &Reply) -> Request {
    let result =
        |call: &ToolCall| Part::ToolResult(ToolResult::new(&call.id, "Sunny, 21 degrees."));
    let results = Message::new(Role::User, reply.message.tool_calls().map(result));
    request.messages.extend([reply.message.clone(), results]);
    request
}

fn parts(request: &Request) -> impl Iterator<Item = &Part> {
    request.messages.iter().flat_map(Message::parts)
}

fn thinking<'a>(parts: impl IntoIterator<Item = &'a Part>) -> String {
    let texts = parts.into_iter().filter_map(|part| match part {
        Part::Thinking { text, .. } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

async fn observe(stream: EventStream) -> (Vec<Event>, Reply) {
    let events: Vec<Event> = stream.collect().await;
    let mut reply = ReplyBuilder::default();
    events.iter().for_each(|event| reply.push(event));
    (events, reply.finish())
}

/// Takes events up to the next piece of text or reasoning.
async fn next_delta(stream: &mut EventStream) -> Checked {
    loop {
        match stream.next().await {
            Some(Event::TextDelta { .. } | Event::ThinkingDelta { .. }) => return Ok(()),
            Some(Event::Stop(stop)) => return Err(Halt::Fail(format!("no text before {stop:?}"))),
            None => return Err(Halt::Fail("the stream had already ended".into())),
            Some(_) => {}
        }
    }
}

async fn within<T>(
    limit: Duration,
    what: &str,
    future: impl IntoFuture<Output = T>,
) -> Result<T, Halt> {
    let timed = tokio::time::timeout(limit, future).await;
    timed.map_err(|_| Halt::Fail(format!("{what} did not happen within {limit:?}")))
}

fn error_of(reply: &Reply) -> Result<&Error, Halt> {
    let reason = reply.stop.reason;
    reply
        .stop
        .error
        .as_ref()
        .ok_or_else(|| Halt::Fail(format!("expected an error, got {reason:?}")))
}
