//! Servers and proxies that bend the dialects.

use std::time::Duration;

use hames_protocol::{Dialect::*, *};
use serde_json::{Value, json};

use crate::{
    server::{Answer, Server, Then},
    support::*,
};

const DONE: &str = "data: [DONE]\n\n";
const ONE: &str = r#"{"x":1}"#;
const TWO: &str = r#"{"x":2}"#;

/// The sample stream with `extra` after its text.
fn interrupted(dialect: Dialect, extra: &str) -> String {
    let stream = sample(dialect);
    let at = stream.find(" next.").unwrap();
    let (start, rest) = stream.split_at(at + stream[at..].find("\n\n").unwrap() + 2);
    [start, extra, rest].concat()
}

fn piece(index: i64, id: &str, name: &str, arguments: &str) -> Value {
    let call =
        json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    chat_delta(json!({"tool_calls": [call]}))
}

fn runs(reply: &Reply) -> Vec<(&str, &str)> {
    assert_eq!(reply.stop.error, None);
    calls(reply).into_iter().map(|[_, name, arguments]| (name, arguments)).collect()
}

fn responses(frames: impl IntoIterator<Item = Value>, output: Value) -> Reply {
    let error = json!({"code": "", "message": ""});
    let end = json!({"type": "response.completed", "response": {"output": output, "error": error}});
    reply(OpenAiResponses, sse(frames.into_iter().chain([end])))
}

fn item(step: &str, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{step}"), "output_index": 0, "item": item})
}

#[tokio::test]
async fn an_error_in_any_shape_fails_the_reply_in_the_providers_words() {
    for dialect in Dialect::ALL {
        for error in [
            "error: {\"code\":500,\"message\":\"boom\"}\n\n",
            "{\n  \"error\": {\n    \"message\": \"boom\"\n  }\n}\n",
            "data: {\"type\":\"error\",\"message\":\"boom\"}\n\n",
            "data: {\"detail\":\"boom\"}\n\n",
            "data: {\"message\":\"boom\"}\n\n",
            "data: {\"object\":\"error\",\"message\":\"boom\",\"choices\":[]}\n\n",
        ] {
            let stream = interrupted(dialect, error);
            let last = &stream[..stream.find(error).unwrap() + error.len()];
            let bytewise = Answer::chunks(last.as_bytes().chunks(1)).then(Then::Cut);
            let server = Server::start([bytewise]).await;
            let live = ask(&server.model(dialect).build().unwrap()).await;
            for reply in [reply(dialect, &*stream), reply(dialect, last), live] {
                let failure = reply.stop.error.unwrap();
                assert_eq!(
                    (&*failure.message, failure.retryable),
                    ("boom", true),
                    "{dialect} {error}"
                );
            }
        }
    }
}

#[test]
fn harmless_frames_and_lines_change_nothing() {
    let noise = "data: ping\n\ndata: null\n\ndata: {\"error\":{}}\n\nnovel: field\nid: 1\n\n\
                 event: progress\ndata: {\"message\":\"Searching\"}\n\n";
    for dialect in Dialect::ALL {
        let noisy = decoded(dialect, interrupted(dialect, noise));
        assert_eq!(noisy, decoded(dialect, sample(dialect)), "{dialect}");
    }
}

#[test]
fn comments_may_come_before_a_json_reply() {
    let whole = json!({"choices": [{"message": {"content": {"text": "Hi"}}}]});
    let reply = reply(OpenAiChat, format!(": PROCESSING\n\n: PROCESSING\n\n{whole:#}"));
    assert_eq!((&*reply.message.text(), reply.stop.reason), ("Hi", StopReason::EndTurn));
}

#[test]
fn a_chat_reply_that_was_broken_off_is_retryable_and_runs_no_call() {
    let text = |reason| json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": reason}]});
    let named = || piece(0, "a", "f", "");
    let stopped =
        ["cancelled", "canceled", "aborted", "timeout"].map(|why| sse([text(why)]) + DONE);
    for stream in stopped.into_iter().chain([
        sse([text("null"), text("null")]),
        sse([named()]) + DONE,
        sse([text("stop"), named()]),
        sse([text("stop"), named()]) + DONE,
    ]) {
        let reply = reply(OpenAiChat, &*stream);
        assert!(calls(&reply).is_empty() && reply.stop.error.unwrap().retryable, "{stream}");
    }
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}});
    assert_eq!(runs(&reply(OpenAiChat, sse([named(), usage]) + DONE)), [("f", "{}")]);
}

#[test]
fn each_chat_call_runs_once_however_it_is_repeated_or_split() {
    let p = piece;
    let (once, both) = (&[("f", ONE)][..], &[("f", ONE), ("f", TWO)][..]);
    for (pieces, expected) in [
        (vec![p(0, "a", "f", ""), p(0, "", "", ONE), p(0, "a", "f", r#"{"x": 1}"#)], once),
        (vec![p(0, "a", "f", ONE), p(0, "a", "f", "")], once),
        (vec![p(0, "a", "f", ""), p(1, "", "", r#"{"x""#), p(2, "", "", ":1}")], once),
        (vec![p(0, "a", "f", "{}"), p(0, "", "", ONE)], once),
        (vec![p(0, "", "f", ""), p(0, "", "", ONE), p(0, "", "f", ""), p(0, "", "", TWO)], both),
        (vec![p(0, "a", "f", ""), p(0, "", "", ONE), p(0, "a", "f", ""), p(0, "", "", TWO)], both),
        (vec![p(0, "a", "f", ONE), p(1, "a", "f", ONE)], &[("f", ONE); 2]),
        (vec![p(0, "a", "f_", ""), p(0, "", "g", ""), p(0, "", "", ONE)], &[("f_g", ONE)]),
        (vec![p(0, "", "f", ""), p(0, "", "g", "")], &[("f", "{}"), ("g", "{}")]),
    ] {
        let stream = sse(pieces.into_iter().chain([chat_finish("tool_calls")]));
        assert_eq!(runs(&reply(OpenAiChat, &*stream)), expected, "{stream}");
    }
}

#[test]
fn numbers_may_be_strings_floats_or_nonsense() {
    for dialect in Dialect::ALL {
        for odd in [r#":"100""#, ":100.0"] {
            let stream = sample(dialect).replace(":100", odd).replace(":20", r#":"20""#);
            let stream = stream.replace(r#"index":1"#, r#"index":"1""#);
            assert_eq!(decoded(dialect, stream), decoded(dialect, sample(dialect)), "{dialect}");
        }
        let stream = sample(dialect).replace(":80", ":-1").replace(r#""call_a""#, "7");
        let reply = reply(dialect, stream);
        assert_eq!((calls(&reply)[0][0], reply.stop.usage.cache_read_tokens), ("7", 0));
    }
}

#[test]
fn a_frame_with_choices_or_candidates_is_never_skipped() {
    for (dialect, key) in [(OpenAiChat, "choices"), (Gemini, "candidates")] {
        let stream = interrupted(dialect, &sse([json!({"type": "chunk", key: [true]})]));
        assert_eq!(reply(dialect, stream).stop.error.unwrap().kind, ErrorKind::Protocol);
    }
}

#[test]
fn response_text_is_heard_once_whichever_events_carry_it() {
    let message = json!({"type": "message", "id": "m", "content": [{"text": "hello"}]});
    let (added, done) = (|| item("added", &message), || item("done", &message));
    let delta = |index, id, text| json!({"type": "response.output_text.delta", "output_index": index, "item_id": id, "delta": text});
    let recap = || json!({"type": "response.output_text.done", "output_index": 0, "text": "hello"});
    for frames in [
        vec![added(), delta(0, "m", "hel"), done()],
        vec![delta(0, "m", "hello"), added(), done()],
        vec![added(), delta(1, "other", "hello"), done()],
        vec![delta(1, "other", "hello"), done()],
        vec![delta(0, "m", "hel"), delta(1, "other", "lo")],
        vec![done(), done(), recap()],
    ] {
        let reply = responses(frames.clone(), json!([message]));
        assert_eq!(reply.message.text(), "hello", "{frames:?}");
    }
    assert_eq!(responses([recap()], json!([])).message.text(), "hello");
    assert_eq!(responses([delta(0, "m", "ello"), done()], json!([])).message.text(), "ello");
}

#[test]
fn a_response_call_runs_once_whichever_events_carry_it() {
    let call = |step, arguments: Value| {
        let call =
            json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": arguments});
        item(step, &call)
    };
    let recap = json!({"type": "response.function_call_arguments.done", "output_index": 0, "arguments": ONE});
    for frames in [
        vec![call("added", json!("")), call("done", json!(ONE)), call("done", json!(ONE))],
        vec![call("added", json!("")), recap, call("done", json!(""))],
        vec![call("added", json!(ONE)), call("done", Value::Null)],
        vec![call("done", json!({"x": 1}))],
    ] {
        assert_eq!(runs(&responses(frames.clone(), json!([]))), [("f", ONE)], "{frames:?}");
    }
}

#[test]
fn content_and_arguments_may_take_any_usual_shape() {
    for content in [json!("Hi"), json!(["H", "i"]), json!({"type": "text", "text": "Hi"})] {
        let chat = sse([chat_delta(json!({"content": content})), chat_finish("stop")]);
        let output = json!([{"type": "reasoning", "summary": content}, {"type": "message", "content": content}]);
        for reply in [reply(OpenAiChat, chat), responses([], output)] {
            assert_eq!((&*reply.message.text(), reply.stop.error), ("Hi", None), "{content}");
        }
    }
    for (input, expected) in [(ONE, ONE), ("", "{}")] {
        let anthropic = json!({"type": "message", "content": [{"type": "tool_use", "name": "f", "input": input}]});
        let gemini = json!({"candidates": [{"finishReason": "STOP", "content": {"parts": [
            {"functionCall": {"name": "f", "args": input}}]}}]});
        for (dialect, whole) in [(Anthropic, anthropic), (Gemini, gemini)] {
            assert_eq!(runs(&reply(dialect, whole.to_string())), [("f", expected)]);
        }
    }
}

#[tokio::test]
async fn compression_is_declined_and_named_if_it_comes_anyway() {
    for (status, kind) in [(200, ErrorKind::Protocol), (429, ErrorKind::RateLimit)] {
        let answer = Answer::new(status, *b"\x1f\x8b\x08").header("content-encoding", "gzip");
        let server = Server::start([answer]).await;
        let error = ask(&server.model(OpenAiChat).build().unwrap()).await.stop.error.unwrap();
        assert!(error.kind == kind && error.message.contains("compressed with `gzip`"), "{error}");
        assert!(server.seen()[0].head.contains("accept-encoding: identity\r\n"));
    }
    let saved = format!("HTTP/2 200\r\ncontent-encoding: gzip\r\n\r\n{}", chat_text("Hi"));
    assert_eq!(reply(OpenAiChat, saved).message.text(), "Hi");
}

#[tokio::test]
async fn a_finished_reply_stands_though_the_body_never_ends() {
    let ending = async |dialect, stream: String, then| {
        let server = Server::start([Answer::ok(stream).then(then)]).await;
        let model = server.model(dialect).idle_timeout(Duration::MAX).build().unwrap();
        ask(&model).await.stop.reason
    };
    let chat = sample(OpenAiChat).replace(DONE, "");
    assert_eq!(ending(OpenAiChat, chat.clone(), Then::Cut).await, StopReason::ToolUse);
    assert_eq!(ending(OpenAiChat, chat, Then::Hang).await, StopReason::ToolUse);
    assert_eq!(ending(Gemini, sample(Gemini).into(), Then::Cut).await, StopReason::ToolUse);
    let built_in = json!({"candidates": [{"finishReason": "STOP", "content": {"parts": [{"executableCode": {}}]}}]});
    assert_eq!(ending(Gemini, sse([built_in]), Then::Cut).await, StopReason::Error);
}
