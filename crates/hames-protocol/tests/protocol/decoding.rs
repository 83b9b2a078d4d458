//! What real servers send.

use hames_protocol::{Dialect::*, *};
use serde_json::{Value, json};

use crate::{
    server::{Answer, Server},
    support::*,
};

fn chat_calls(fragments: Value) -> Reply {
    let frames =
        fragments.as_array().unwrap().iter().map(|call| chat_delta(json!({"tool_calls": [call]})));
    reply(OpenAiChat, sse(frames.chain([chat_finish("stop")])))
}

fn fragment(index: impl Into<Value>, id: &str, name: &str, arguments: &str) -> Value {
    json!({"index": index.into(), "id": id, "function": {"name": name, "arguments": arguments}})
}

#[test]
fn text_calls_and_usage_mean_the_same_in_every_dialect() {
    for dialect in Dialect::ALL {
        let reply = reply(dialect, sample(dialect));
        let cache_write_tokens = if dialect == Gemini { 0 } else { 10 };
        let usage = Usage {
            cache_read_tokens: 80,
            cache_write_tokens,
            reasoning_tokens: if dialect == Dialect::Bedrock { 0 } else { 5 },
            ..Usage::new(100, 20)
        };
        assert_eq!(reply.message.text(), SAMPLE_TEXT);
        assert_eq!(calls(&reply), [["call_a", "weather", r#"{"city":"Tromsø"}"#]]);
        assert_eq!(
            (reply.stop.reason, reply.stop.usage),
            (StopReason::ToolUse, usage),
            "{dialect}"
        );
    }
}

#[test]
fn half_a_character_becomes_a_replacement_character() {
    for dialect in Dialect::ALL {
        let text = |missing| reply(dialect, sample(dialect).replace(missing, "")).message.text();
        assert_eq!(text(r"\ud83c"), "Tromsø \u{fffd} next.");
        assert_eq!(text(r"\udf27"), "Tromsø \u{fffd} next.");
        assert_eq!(text(r"\udf27 next."), "Tromsø \u{fffd}");
    }
}

#[test]
fn unknown_events_of_any_shape_are_skipped() {
    let noise = "event: novel\ndata: not json\n\ndata: {\"type\":\"novel\",\"delta\":[{}],\"usage\":1}\n\ndata:\n\n";
    for dialect in Dialect::ALL {
        let noisy = sample(dialect).replace("\n\n", &format!("\n\n{noise}"));
        assert_eq!(decoded(dialect, noisy), decoded(dialect, sample(dialect)), "{dialect}");
    }
}

#[test]
fn a_garbled_delta_fails_the_reply_rather_than_leaving_a_gap() {
    for dialect in Dialect::ALL {
        let error = reply(dialect, sample(dialect).replace(r#"\udf27 next.""#, "")).stop.error;
        assert_eq!(error.unwrap().kind, ErrorKind::Protocol, "{dialect}");
    }
}

#[test]
fn a_last_event_needs_no_blank_line() {
    for dialect in Dialect::ALL {
        assert_eq!(decoded(dialect, sample(dialect).trim_end()), decoded(dialect, sample(dialect)));
    }
}

#[test]
fn a_json_reply_to_a_streaming_request_is_read() {
    let gemini = json!({"candidates": [{"finishReason": "STOP", "content": {"parts": [
        {"text": "Hi"}, {"functionCall": {"id": "a", "name": "f"}}]}}]});
    for (dialect, whole) in [
        (
            Anthropic,
            json!({"type": "message", "stop_reason": "tool_use", "content": [
            {"type": "text", "text": "Hi"}, {"type": "tool_use", "id": "a", "name": "f", "input": {}}]}),
        ),
        (
            OpenAiChat,
            json!({"choices": [{"finish_reason": "stop", "delta": {"content": ""}, "message": {
            "content": "Hi", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": ""}}]}}]}),
        ),
        (
            OpenAiResponses,
            json!({"status": "completed", "output": [
            {"type": "message", "content": [{"text": "Hi"}]},
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": ""}]}),
        ),
        (Gemini, json!([gemini])),
        (Gemini, gemini),
    ] {
        let saved = format!(
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 200\r\ncontent-type: text/event-stream\r\n\r\n\n {whole:#}"
        );
        let read = reply(dialect, saved.clone());
        assert_eq!(
            (&*read.message.text(), calls(&read)),
            ("Hi", vec![["a", "f", "{}"]]),
            "{dialect}"
        );
        let error = reply(dialect, &saved[..saved.len() - 9]).stop.error.unwrap();
        assert_eq!(error.kind, ErrorKind::Transport, "{dialect}");
    }
}

#[test]
fn a_page_that_is_no_reply_is_quoted_in_the_error() {
    for dialect in Dialect::ALL {
        for page in ["<html>Sign in</html>", r#"{"note":"Sign in"}"#] {
            let error = reply(dialect, page).stop.error.unwrap();
            assert!(
                error.kind == ErrorKind::Protocol && error.message.contains("Sign in"),
                "{error}"
            );
        }
    }
}

#[test]
fn two_calls_stay_intact_whatever_is_missing_or_repeated() {
    let (f, none) = (fragment, Value::Null);
    let (open, one, two, first, second) = (r#"{"x":"#, "1}", "2}", r#"{"x":1}"#, r#"{"x":2}"#);
    for fragments in [
        json!([f(0, "a", "f", open), f(1, "b", "f", open), f(0, "", "", one), f(1, "", "", two)]),
        json!([f(0, "a", "f", open), f(0, "", "", one), f(0, "b", "f", open), f(0, "", "", two)]),
        json!([f(0, "a", "f", open), f(0, "b", "f", open), f(0, "a", "", one), f(0, "b", "", two)]),
        json!([
            f(0, "a", "f", open),
            f(0, "a", "f", one),
            f(1, "a", "f", open),
            f(1, "a", "f", two)
        ]),
        json!([f(0, "a", "f", open), f(0, "z", "", one), f(1, "b", "", open), f(1, "", "f", two)]),
        json!([f(0, "", "f", first), f(0, "", "f", second)]),
        json!([fragment(none.clone(), "a", "f", first), fragment(none.clone(), "a", "f", second)]),
        json!([{"function": {"name": "f", "arguments": {"x": 1}}}, {"function": {"name": "f", "arguments": {"x": 2}}}]),
    ] {
        let reply = chat_calls(fragments.clone());
        let seen: Vec<_> =
            calls(&reply).into_iter().map(|[_, name, arguments]| (name, arguments)).collect();
        assert_eq!(seen, [("f", first), ("f", second)], "{fragments}");
    }
}

#[test]
fn a_call_cut_by_the_output_limit_never_ends() {
    let call = json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}", "status": "incomplete"});
    let partial = chat_delta(json!({"tool_calls": [fragment(0, "a", "f", r#"{"x":"#)]}));
    for (dialect, saved) in [
        (OpenAiChat, sse([partial.clone(), chat_finish("length")])),
        (
            OpenAiChat,
            sse([
                partial,
                json!({"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "length"}]}),
            ]),
        ),
        (OpenAiResponses, json!({"status": "incomplete", "output": [call]}).to_string()),
        (
            Anthropic,
            json!({"type": "message", "stop_reason": "max_tokens", "content": [
            {"type": "tool_use", "id": "a", "name": "f", "input": {"x": 1}}]})
            .to_string(),
        ),
        (
            Gemini,
            sse([json!({"candidates": [{"finishReason": "MAX_TOKENS", "content": {"parts": [
            {"functionCall": {"name": "f", "willContinue": true}}]}}]})]),
        ),
    ] {
        let reply = reply(dialect, saved);
        assert_eq!(
            (reply.stop.reason, calls(&reply).len(), reply.cut_calls.len()),
            (StopReason::MaxTokens, 0, 1),
            "{dialect}"
        );
    }
}

#[tokio::test]
async fn a_response_that_used_its_whole_limit_is_truncated_whatever_it_claims() {
    let server = Server::start([Answer::ok(sample(OpenAiResponses))]).await;
    let model = server.model(OpenAiResponses).build().unwrap();
    for (limit, reason) in [(20, StopReason::MaxTokens), (21, StopReason::ToolUse)] {
        let mut request = hello();
        request.settings.max_output_tokens = Some(limit);
        assert_eq!(model.stream(request).await.stop.reason, reason);
    }
}

#[test]
fn the_end_marker_alone_completes_a_chat_reply_unless_a_call_is_unfinished() {
    let ending =
        |delta| reply(OpenAiChat, sse([chat_delta(delta)]) + "data: [DONE]\n\n").stop.reason;
    assert_eq!(ending(json!({"content": "Hi"})), StopReason::EndTurn);
    assert_eq!(ending(json!({"tool_calls": [fragment(0, "a", "f", "{")]})), StopReason::Error);
}

#[test]
fn gemini_arguments_are_built_from_their_paths() {
    let call =
        |call: Value| json!({"candidates": [{"content": {"parts": [{"functionCall": call}]}}]});
    let with = |arguments: Value| {
        reply(
            Gemini,
            sse([
                call(json!({"name": "f", "willContinue": true})),
                call(json!({"partialArgs": arguments})),
                json!({"candidates": [{"finishReason": "STOP"}]}),
            ]),
        )
    };
    let built = with(json!([
        {"jsonPath": "$.a[0].b", "stringValue": "x"}, {"jsonPath": "$.a[0].b", "stringValue": "y"},
        {"jsonPath": "$.a[1]", "numberValue": 2}, {"jsonPath": "$['c.d']", "boolValue": true},
    ]));
    assert_eq!(calls(&built)[0][2], r#"{"a":[{"b":"xy"},2],"c.d":true}"#);
    let far = with(json!([{"jsonPath": "$.a[4000000000]", "numberValue": 1}]));
    assert_eq!(far.stop.error.unwrap().kind, ErrorKind::Protocol);
}

#[test]
fn reasoning_left_out_of_the_output_count_is_added() {
    let usage = json!({"usage": {"prompt_tokens": 12, "completion_tokens": 1, "total_tokens": 303,
        "completion_tokens_details": {"reasoning_tokens": 290}}});
    let reply = reply(OpenAiChat, sse([chat_finish("stop"), usage]));
    assert_eq!(reply.stop.usage, Usage { reasoning_tokens: 290, ..Usage::new(12, 291) });
}

#[test]
fn a_gemini_count_is_dropped_only_when_the_total_shows_it() {
    let output = |last: Value| {
        let first =
            json!({"promptTokenCount": 9, "candidatesTokenCount": 21, "totalTokenCount": 30});
        let frames = [first, last]
            .map(|usage| json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}));
        reply(Gemini, sse(frames)).stop.usage.output_tokens
    };
    assert_eq!(output(json!({"promptTokenCount": 9, "totalTokenCount": 9})), 21);
    assert_eq!(
        output(json!({"promptTokenCount": 9, "thoughtsTokenCount": 40, "totalTokenCount": 49})),
        40
    );
}

#[test]
fn a_gemini_reply_that_awaits_continuation_is_never_taken_for_whole() {
    let content = json!({"parts": [{"text": "Half"}]});
    let candidate =
        json!({"content": content, "finishReason": "CONTINUATION", "continuationToken": "t"});
    let reply = reply(Dialect::Gemini, sse([json!({"candidates": [candidate]})]));
    assert_eq!((&*reply.message.text(), reply.stop.reason), ("Half", StopReason::MaxTokens));
}
