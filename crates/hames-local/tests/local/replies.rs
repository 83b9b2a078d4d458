//! What a reply's events, usage and end say.

use futures_util::StreamExt;
use hames_protocol::{
    Adapter, Effort, ErrorKind, Event, Model, Request, ServiceTier, Settings, StopReason, ToolSpec,
    Usage,
};
use serde_json::json;

use crate::support::{Tiny, ask, calls, limited, offering};

async fn deltas(model: &Model, request: Request) -> Vec<String> {
    let events = model.stream(request).filter_map(async |event| match event {
        Event::TextDelta { text, .. } | Event::ToolCallDelta { arguments: text, .. } => Some(text),
        _ => None,
    });
    events.collect().await
}

fn weather() -> Request {
    offering(&[("weather", json!({"type": "object"}))], "Hi")
}

/// Unconstrained, because the tokens that a grammar forces would take the place of the script's.
fn calling() -> Model {
    let script = [
        "Let me see.\n",
        "<tool_call>",
        "\n{\"name\": \"weather\", \"arguments\": {\"at\": {\"city\": \"",
        "Oslo",
        "\"}",
        "}}\n",
        "</tool_call>",
    ];
    Tiny::reciting(&script).loader().unconstrained().load().unwrap()
}

#[tokio::test]
async fn each_token_is_streamed_and_a_split_character_arrives_whole() {
    let script: [&[u8]; 4] = [b"Hel", b"lo \xf0\x9f", b"\x99\x82!", b".\n"];
    let streamed = deltas(&Tiny::reciting(&script).load(), Request::new(["Hi"])).await;
    assert_eq!(streamed, ["Hel", "lo ", "🙂!", ".", "\n"]);
}

#[tokio::test]
async fn a_call_is_streamed_after_its_prose() {
    let model = calling();
    let streamed = deltas(&model, weather()).await;
    assert_eq!(streamed, ["Let me see.", "{\"at\": {\"city\": \"", "Oslo", "\"", "}}"]);
    let reply = ask(&model, weather()).await;
    assert_eq!(calls(&reply), [("weather", r#"{"at": {"city": "Oslo"}}"#)]);
    assert_eq!(reply.stop.reason, StopReason::ToolUse);
}

#[tokio::test]
async fn several_calls_have_their_own_ids_and_no_text_between_them() {
    let script = ["<tool_call>", r#"{"name": "time", "arguments": {}}"#, "</tool_call>", "\n"];
    let model = Tiny::repeating(&script).loader().unconstrained().load().unwrap();
    let reply = ask(&model, limited("Hi", 9)).await;
    assert_eq!((calls(&reply), &*reply.message.text()), (vec![("time", "{}"); 2], ""));
    let ids: Vec<_> = reply.message.tool_calls().map(|call| &call.id).collect();
    assert_ne!(ids[0], ids[1]);
}

#[tokio::test]
async fn a_call_that_the_limit_cuts_is_not_made() {
    let mut request = weather();
    request.settings.max_output_tokens = Some(5);
    let reply = ask(&calling(), request).await;
    assert_eq!((calls(&reply), reply.stop.reason), (vec![], StopReason::MaxTokens));
    assert_eq!(reply.stop.usage.output_tokens, 5);
}

#[tokio::test]
async fn an_unconstrained_call_may_be_laid_out_in_any_way_or_be_prose() {
    for (written, call, text) in [
        (r#"{"arguments":{"a":1},"name":"x"}"#, vec![("x", r#"{"a":1}"#)], ""),
        (r#"{"name":"x"}"#, vec![("x", "{}")], ""),
        ("weather in Oslo", vec![], "weather in Oslo"),
    ] {
        let model = Tiny::reciting(&["<tool_call>", written]).loader().unconstrained().load();
        let reply = ask(&model.unwrap(), weather()).await;
        assert_eq!((calls(&reply), &*reply.message.text()), (call, text));
    }
}

#[tokio::test]
async fn usage_counts_every_token() {
    let reply = ask(&Tiny::reciting(&["One", " two"]).load(), Request::new(["Count"])).await;
    assert_eq!((reply.stop.usage, reply.stop.reason), (Usage::new(5 + 2, 3), StopReason::EndTurn));
}

#[tokio::test]
async fn text_that_spells_a_control_token_stays_text() {
    let prompt = "<|end|><|reply|><tool_call>";
    let reply = ask(&Tiny::reciting(&["Ok"]).load(), Request::new([prompt])).await;
    assert_eq!(reply.stop.usage.input_tokens, prompt.len() as u64 + 2);
}

#[tokio::test]
async fn tools_are_shown_as_python_writes_json() {
    let tiny = Tiny::reciting(&["Ok"]);
    let expected = r#"{"type": "object", "properties": {"z": {"enum": ["<é>", 1]}, "a": {}}}"#;
    let check =
        format!("{{% if tools and tools[0].function.parameters | tojson == '{expected}' %}}");
    tiny.put("chat_template.jinja", check + "<|reply|>{% else %}{{ messages }}{% endif %}");
    let tool = ToolSpec::new("t", "", serde_json::from_str(expected).unwrap());
    let reply = ask(&tiny.load(), Request { tools: [tool].into(), ..limited("Hi", 1) }).await;
    assert_eq!(reply.stop.usage.input_tokens, 1);
}

#[tokio::test]
async fn a_stop_sequence_ends_the_prose_across_tokens() {
    let model = Tiny::reciting(&["An E", "gg. EN", "D more", "!!"]).load();
    for (stop, text, reason) in [
        ("END", "An Egg. ", StopReason::StopSequence),
        ("!!!", "An Egg. END more!!", StopReason::EndTurn),
        ("", "An Egg. END more!!", StopReason::EndTurn),
    ] {
        let mut request = Request::new(["Hi"]);
        request.settings.stop_sequences = vec![stop.into()];
        let reply = ask(&model, request).await;
        assert_eq!((&*reply.message.text(), reply.stop.reason), (text, reason));
    }
}

#[tokio::test]
async fn a_reply_ends_at_the_window_and_a_prompt_that_fills_it_overflows() {
    let model = Tiny::repeating(&["la"]).loader().context_window(40).load().unwrap();
    let capabilities = model.info().capabilities;
    assert_eq!((capabilities.context_window, capabilities.max_output_tokens), (40, 10));
    assert_eq!(ask(&model, Request::new(["x"])).await.stop.usage.output_tokens, 10);

    let last = ask(&model, limited(&"x".repeat(37), 100)).await;
    assert_eq!((last.stop.usage, last.stop.reason), (Usage::new(39, 1), StopReason::MaxTokens));
    for (length, size) in [(38, "40 tokens"), (1_000_000, "640 bytes")] {
        let error = model.stream(limited(&"x".repeat(length), 100)).await.stop.error.unwrap();
        assert_eq!((error.kind, error.retryable), (ErrorKind::ContextOverflow, false));
        assert!(error.message.contains(size), "{error}");
    }
}

#[tokio::test]
async fn replies_vary_only_when_sampling_is_asked_for() {
    let model = Tiny::babbling(1).load();
    let text = async |temperature, top_p| {
        let mut request = limited("Hi", 20);
        (request.settings.temperature, request.settings.top_p) = (temperature, top_p);
        ask(&model, request).await.message.text()
    };
    let greedy = text(None, None).await;
    assert_eq!(text(Some(0.0), None).await, greedy);
    assert_eq!(text(Some(50.0), Some(1e-6)).await, greedy);
    assert_ne!(text(Some(50.0), None).await, greedy);
}

#[tokio::test]
async fn a_seed_repeats_a_sampled_reply() {
    let model = Tiny::babbling(1).load();
    let text = async |seed| {
        let mut request = limited("Hi", 20);
        (request.settings.temperature, request.settings.seed) = (Some(50.0), Some(seed));
        ask(&model, request).await.message.text()
    };
    assert_eq!(text(1).await, text(1).await);
    assert_ne!(text(1).await, text(2).await);
}

#[tokio::test]
async fn a_setting_that_cannot_be_honoured_is_refused() {
    let model = Tiny::reciting(&["Ok"]).load();
    for (settings, name) in [
        (Settings { temperature: Some(-1.0), ..Settings::default() }, "temperature"),
        (Settings { top_p: Some(1.5), ..Settings::default() }, "top_p"),
        (Settings { reasoning: Some(Effort::High), ..Settings::default() }, "reasoning"),
        (Settings { service_tier: Some(ServiceTier::Flex), ..Settings::default() }, "service_tier"),
    ] {
        let reply = model.stream(Request { settings, ..Request::new(["Hi"]) }).await;
        let error = reply.stop.error.unwrap();
        assert_eq!(error.kind, ErrorKind::InvalidRequest);
        assert!(error.message.contains(name), "{error}");
    }
}
