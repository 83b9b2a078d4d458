use std::collections::BTreeMap;

use futures_util::{FutureExt, StreamExt};
use hames_protocol::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

/// What each sample stream says.
pub(crate) const SAMPLE_TEXT: &str = "Tromsø 🌧 next.";

/// Signed reasoning, text with a character split between deltas, one call and usage.
pub(crate) fn sample(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Anthropic => include_str!("streams/anthropic.sse"),
        Dialect::OpenAiChat => include_str!("streams/openai-chat.sse"),
        Dialect::OpenAiResponses => include_str!("streams/openai-responses.sse"),
        // The decoder takes either framing, and text is easier to damage. `bedrock.rs` tests the binary one.
        Dialect::Bedrock => include_str!("streams/bedrock.sse"),
        Dialect::Gemini => include_str!("streams/gemini.sse"),
        other => panic!("no sample for {other}"),
    }
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub(crate) fn sse(frames: impl IntoIterator<Item = Value>) -> String {
    frames.into_iter().map(|frame| format!("data: {frame}\n\n")).collect()
}

pub(crate) fn chat_delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

pub(crate) fn chat_finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

pub(crate) fn chat_text(text: &str) -> String {
    sse([chat_delta(json!({"content": text})), chat_finish("stop")]) + "data: [DONE]\n\n"
}

/// A model that is only ever asked to encode and decode.
pub(crate) fn offline(name: &str) -> ModelBuilder {
    Model::builder(name).env(|_| None).api_key("unused")
}

/// The model of the vendor that defines `dialect`, or of a router for chat.
pub(crate) fn native(dialect: Dialect) -> Model {
    let name = match dialect {
        Dialect::Anthropic => "anthropic/claude-sonnet-5-6",
        Dialect::OpenAiChat => "openrouter/some/model",
        Dialect::OpenAiResponses => "openai/gpt-6.2-sol",
        Dialect::Bedrock => return converse("us.anthropic.claude-sonnet-5-6"),
        Dialect::Gemini => "google/gemini-4-argon",
        other => panic!("no model for {other}"),
    };
    offline(name).build().unwrap()
}

/// A model on Bedrock, by a vendor that needs no feature.
pub(crate) fn converse(id: &str) -> Model {
    offline(&format!("compatible/{id}"))
        .dialect(Dialect::Bedrock)
        .base_url("https://h")
        .build()
        .unwrap()
}

pub(crate) fn body(model: &Model, request: &Request) -> Value {
    serde_json::from_slice(&model.encode(request).unwrap().body).unwrap()
}

pub(crate) fn weather() -> ToolSpec {
    let schema =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    ToolSpec::new("weather", "Current weather for a city.", schema)
}

pub(crate) fn hello() -> Request {
    Request::new(["Hello"])
}

/// Every event of a stream, once they have been checked against the grammar.
pub(crate) async fn events(stream: EventStream) -> Vec<Event> {
    let events: Vec<_> = stream.collect().await;
    assert_well_formed(&events);
    events
}

pub(crate) fn decoded(dialect: Dialect, saved: impl Into<Vec<u8>>) -> Vec<Event> {
    events(decode_response(dialect, saved)).now_or_never().unwrap()
}

pub(crate) fn fold(events: &[Event]) -> Reply {
    let mut reply = ReplyBuilder::default();
    events.iter().for_each(|event| reply.push(event));
    reply.finish()
}

pub(crate) fn reply(dialect: Dialect, saved: impl Into<Vec<u8>>) -> Reply {
    fold(&decoded(dialect, saved))
}

pub(crate) async fn ask(model: &impl Adapter) -> Reply {
    fold(&events(model.stream(hello())).await)
}

pub(crate) fn calls(reply: &Reply) -> Vec<[&str; 3]> {
    reply.message.tool_calls().map(|call| [&*call.id, &*call.name, &*call.arguments]).collect()
}

/// The grammar in [`Event`]'s documentation, written independently of the emitter.
pub(crate) fn assert_well_formed(events: &[Event]) {
    let [body @ .., Event::Usage(_), Event::Stop(stop)] = events else {
        panic!("does not end with usage and stop: {events:?}");
    };
    assert_eq!(stop.error.is_some(), stop.reason == StopReason::Error);
    let (mut open, mut started, mut ids, mut awaiting) = (BTreeMap::new(), 0, Vec::new(), 0);
    for event in body {
        let mut start = |index: &usize, kind| {
            assert_eq!(*index, started, "{events:?}");
            started += 1;
            (*index, kind)
        };
        match event {
            Event::TextStart { index } => open.extend([start(index, "text")]),
            Event::ThinkingStart { index } => open.extend([start(index, "thinking")]),
            Event::ToolCallStart { index, id, .. } => {
                assert!(!id.is_empty() && !ids.contains(&id), "{events:?}");
                ids.push(id);
                open.extend([start(index, "call")]);
            }
            Event::Sealed { index, .. }
            | Event::Citation { index, .. }
            | Event::ProviderCall { index, .. }
            | Event::ProviderResult { index, .. }
            | Event::Media { index, .. } => _ = start(index, "sealed"),
            Event::TextDelta { index, text } => assert!(open[index] == "text" && !text.is_empty()),
            Event::ThinkingDelta { index, text } => {
                assert!(open[index] == "thinking" && !text.is_empty())
            }
            Event::ToolCallDelta { index, arguments } => {
                assert!(open[index] == "call" && !arguments.is_empty())
            }
            Event::TextEnd { index, .. } => assert_eq!(open.remove(index), Some("text")),
            Event::ThinkingEnd { index, .. } => assert_eq!(open.remove(index), Some("thinking")),
            Event::ToolCallEnd { index, .. } => {
                assert_eq!(open.remove(index), Some("call"));
                awaiting += 1;
            }
            Event::ToolResult(_) => awaiting -= 1,
            Event::Restart { .. } => (open, started, ids, awaiting) = Default::default(),
            Event::Usage(_) | Event::Retrying { .. } => {}
            Event::Stop(_) => panic!("two stops: {events:?}"),
            other => panic!("not in the grammar: {other:?}"),
        }
    }
    assert!(open.values().all(|&kind| kind == "call"), "{events:?}");
    match stop.reason {
        StopReason::EndTurn => assert_eq!(awaiting, 0),
        StopReason::ToolUse => assert!(awaiting > 0),
        _ => {}
    }
}
