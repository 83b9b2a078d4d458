use hames_protocol::*;
use serde_json::json;

use crate::{
    server::{Answer, Server, Then},
    support::*,
};

async fn failure(answer: Answer) -> Error {
    let server = Server::start([answer]).await;
    let mut stream = server.model(Dialect::OpenAiChat).build().unwrap().stream(hello());
    loop {
        if let Event::Stop(stop) = stream.next().await.unwrap() {
            return stop.error.unwrap();
        }
    }
}

#[tokio::test]
async fn an_endless_line_is_refused_whatever_it_starts_with() {
    for start in ["data: ", ": ", "x", "{\"a\":\""] {
        let error = failure(Answer::ok(start).then(Then::Repeat(vec![b'x'; 1 << 16]))).await;
        assert_eq!(
            (error.kind, &*error.message),
            (ErrorKind::Protocol, "an event is over the limit of 64 MiB")
        );
    }
}

#[tokio::test]
async fn an_endless_error_body_is_cut_short_and_keeps_its_kind() {
    let error = failure(Answer::new(503, "Busy ").then(Then::Repeat(vec![b'x'; 1 << 16]))).await;
    assert_eq!(error.kind, ErrorKind::Overloaded);
    assert!(error.message.starts_with("Busy x") && error.message.len() < 5000);
}

#[tokio::test]
async fn an_endless_reply_is_refused_from_any_adapter() {
    let inputs = futures_util::stream::iter(std::iter::repeat_n("x".repeat(1 << 20), 200));
    let stream = EventStream::new(&CancellationToken::new(), inputs, |text, out| out.text(text));
    let reply = stream.await;
    assert_eq!(reply.stop.error.unwrap().message, "the reply is over the limit of 128 MiB");
    assert!(
        matches!(reply.message.parts(), [Part::Text { text, .. }] if text.len() <= limits::REPLY_BYTES)
    );
}

#[test]
fn nesting_is_limited_but_brackets_in_text_are_not() {
    let nested = |depth: usize| {
        let frame =
            format!("data: {{\"x\":{}{}}}\n\n", "[".repeat(depth - 1), "]".repeat(depth - 1));
        reply(Dialect::OpenAiChat, frame + &chat_text("Hi")).stop.error.map(|error| error.message)
    };
    assert_eq!(nested(limits::JSON_DEPTH), None);
    assert_eq!(
        nested(limits::JSON_DEPTH + 1).unwrap(),
        "an event nests past the limit of 256 levels"
    );
    let text = format!("\\\"{}\\", "[".repeat(1000));
    let frames = [chat_delta(json!({"content": text, "reasoning": text})), chat_finish("stop")];
    assert_eq!(reply(Dialect::OpenAiChat, sse(frames)).message.text(), text);
}

#[test]
fn a_request_past_a_limit_is_refused_with_the_limit_named() {
    let small = |capabilities: &mut Capabilities| {
        (capabilities.max_images, capabilities.max_request_bytes) = (2, 1000);
    };
    let model = offline("anthropic/claude-sonnet-5-6").capabilities(small).build().unwrap();
    let png = |bytes| Media::new("image/png", vec![0; bytes]);
    for (media, kind, words) in [
        (
            vec![Media::new("image/tiff", "x")],
            ErrorKind::InvalidRequest,
            "`image/tiff`, only image/png",
        ),
        (
            vec![Media::from_base64("image/png", "\"}")],
            ErrorKind::InvalidRequest,
            "not standard base64",
        ),
        (vec![png(7_500_001)], ErrorKind::InvalidRequest, "size limit of 10000000 bytes"),
        (vec![png(1); 3], ErrorKind::ContextOverflow, "count limit of 2 images"),
        (vec![png(1000)], ErrorKind::ContextOverflow, "size limit of 1000 bytes"),
    ] {
        let content = media.iter().cloned().map(Content::Media).collect();
        let call = Message::new(Role::Assistant, [Part::ToolCall(ToolCall::new("a", "f", "{}"))]);
        let in_result = vec![call, ToolResult { content, ..ToolResult::new("a", "") }.into()];
        let in_message = vec![Message::new(Role::User, media.into_iter().map(Part::Media))];
        // A tool's media of the wrong type or size becomes a note instead.
        let in_result = Some(in_result).filter(|_| kind != ErrorKind::InvalidRequest);
        for history in [in_message].into_iter().chain(in_result) {
            let error = model.encode(&Request::new(history)).unwrap_err();
            assert!(error.kind == kind && error.message.contains(words), "{error}");
        }
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_body_past_its_limit_is_refused_unread() {
    // Zeroed pages cost no memory until they are touched.
    let error = reply(Dialect::OpenAiChat, vec![0; limits::BODY_BYTES + 1]).stop.error.unwrap();
    assert_eq!(
        (error.kind, &*error.message),
        (ErrorKind::Protocol, "the response is over the limit of 2048 MiB")
    );
}

#[test]
fn an_error_body_is_read_up_to_its_limit() {
    let words = "prompt is too long";
    let kind = |length: usize| {
        let saved = format!("HTTP/1.1 400 X\r\n\r\n{}{words}", " ".repeat(length - words.len()));
        reply(Dialect::OpenAiChat, saved).stop.error.unwrap().kind
    };
    assert_eq!(kind(limits::ERROR_BODY_BYTES), ErrorKind::ContextOverflow);
    assert_eq!(kind(limits::ERROR_BODY_BYTES + words.len()), ErrorKind::InvalidRequest);
}

#[test]
fn each_target_takes_its_own_media_types_and_sizes() {
    for (name, kind, base64_bytes, refusal) in [
        ("google/m", "image/heic", 4, ""),
        ("google/m", "image/gif", 4, "does not take"),
        ("google/m", "image/png", 20_000_004, "size limit of 20000000 bytes"),
        ("openai/m", "image/gif", 4, ""),
        ("openai/m", "image/heic", 4, "does not take"),
        ("openai/m", "image/png", 50_000_004, "size limit of 50000000 bytes"),
        ("anthropic/m", "application/pdf", 50_000_004, "size limit of 50000000 bytes"),
        ("openrouter/m", "application/pdf", 4, ""),
        ("groq/m", "application/pdf", 4, "does not take"),
    ] {
        let request = Request::new([Media::from_base64(kind, "A".repeat(base64_bytes))]);
        match offline(name).build().unwrap().encode(&request) {
            Ok(_) => assert_eq!(refusal, "", "{name} {kind}"),
            Err(error) => {
                assert_eq!(error.kind, ErrorKind::InvalidRequest, "{error}");
                assert!(!refusal.is_empty() && error.message.contains(refusal), "{error}");
            }
        }
    }
}

/// Quadratic work on this would take hours, and the test would never end.
#[test]
fn arguments_full_of_braces_are_read_once() {
    let piece = |arguments: &str| {
        let call = serde_json::json!({"index": 0, "function": {"arguments": arguments}});
        sse([chat_delta(serde_json::json!({"tool_calls": [call]}))])
    };
    let named =
        serde_json::json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "f"}}]});
    let start = format!("{{\"tex\":\"{}", "x".repeat(4 << 20));
    let stream =
        sse([chat_delta(named)]) + &piece(&start) + &piece("{a}").repeat(20_000) + &piece("\"}");

    let reply = reply(Dialect::OpenAiChat, stream + &sse([chat_finish("tool_calls")]));

    assert_eq!(
        Vec::from_iter(calls(&reply).iter().map(|call| call[2].len())),
        [start.len() + 60_002]
    );
}
