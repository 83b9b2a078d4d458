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
