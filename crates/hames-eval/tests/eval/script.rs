use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use hames_eval::{FauxAdapter, Gate, Script, Turn};
use hames_protocol::{Adapter, ErrorKind, Event, Reply, Request, StopReason, ToolCall, Usage};
use serde_json::json;

async fn play(turn: Turn) -> Reply {
    FauxAdapter::new([turn]).stream(Request::new(["12345678"])).await
}

#[tokio::test]
async fn a_turn_streams_its_parts_in_order_and_counts_its_bytes() {
    let turn = Turn::new().thinking("hmm.").text("ab").text("cd").call("add", json!({"a": 1}));
    let reply = play(turn.raw_call("add", "{").call_with_id("mine", "now", json!({}))).await;

    assert_eq!(reply.message.parts().len(), 5);
    assert!(reply.message.parts()[0].sealed().is_some_and(|seal| seal.is_bound()));
    assert_eq!(reply.message.text(), "abcd");
    let calls = [
        ToolCall::new("call_1_1", "add", r#"{"a":1}"#),
        ToolCall::new("call_1_2", "add", "{"),
        ToolCall::new("mine", "now", "{}"),
    ];
    assert!(reply.message.tool_calls().eq(&calls));
    assert_eq!(reply.stop.reason, StopReason::ToolUse);
    assert_eq!(reply.stop.usage, Usage { reasoning_tokens: 1, ..Usage::new(2, 5) });
}

#[tokio::test]
async fn a_cut_call_is_never_complete() {
    let reply = play(Turn::new().cut_call("add", r#"{"a":"#)).await;
    assert_eq!((reply.stop.reason, reply.cut_calls.len()), (StopReason::MaxTokens, 1));
    assert_eq!(reply.message.tool_calls().count(), 0);
}

#[tokio::test]
async fn a_failure_keeps_what_was_written_and_the_usage_that_was_given() {
    let turn = Turn::new().text("so").usage(Usage::new(7, 1)).error(ErrorKind::Overloaded, "busy");
    let reply = play(turn).await;
    assert_eq!(reply.message.text(), "so");
    assert_eq!(reply.stop.error.unwrap().kind, ErrorKind::Overloaded);
    assert_eq!(reply.stop.usage, Usage { unknown: true, ..Usage::new(7, 1) });
}

#[tokio::test]
async fn usage_can_go_unreported() {
    assert_eq!(play(Turn::from("hi").usage(Usage::UNKNOWN)).await.stop.usage, Usage::UNKNOWN);
}

#[tokio::test]
async fn chunks_split_between_characters() {
    let stream = FauxAdapter::new([Turn::from("é🙂abc").chunks(2)]).stream(Request::new(["hi"]));
    let deltas = stream.filter_map(async |event| match event {
        Event::TextDelta { text, .. } => Some(text),
        _ => None,
    });
    assert_eq!(deltas.collect::<Vec<_>>().await, ["é🙂", "ab", "c"]);
}

#[tokio::test]
async fn a_gate_withholds_the_next_delta() {
    let gate = Gate::new();
    let model = FauxAdapter::new([Turn::from("a").wait(&gate).text("b")]);
    let mut stream = model.stream(Request::new(["hi"]));
    assert_eq!(stream.by_ref().take(2).count().await, 2);
    assert!(gate.reached().now_or_never().is_none());

    assert!(stream.next().now_or_never().is_none());
    gate.reached().await;
    gate.open();
    assert_eq!(stream.next().await, Some(Event::TextDelta { index: 0, text: "b".into() }));
}

#[tokio::test(start_paused = true)]
async fn delays_and_stalls_follow_the_paused_clock() {
    let (start, hour) = (tokio::time::Instant::now(), Duration::from_secs(3600));
    assert_eq!(play(Turn::new().delay(hour).text("late")).await.message.text(), "late");
    assert_eq!(start.elapsed(), hour);
    assert!(tokio::time::timeout(hour, play(Turn::new().stall())).await.is_err());
}

#[tokio::test]
async fn a_prompt_over_the_window_overflows_and_uses_no_turn() {
    let model = FauxAdapter::new(["fits"]).named("tiny").capabilities(|c| c.context_window = 2);
    let refused = model.stream(Request::new(["123456789"])).await;
    assert_eq!(refused.stop.error.unwrap().kind, ErrorKind::ContextOverflow);
    assert_eq!(model.stream(Request::new(["12345678"])).await.message.text(), "fits");
    assert_eq!(&*model.info().model, "tiny");
}

#[tokio::test]
async fn replies_are_computed_from_requests_and_the_log_is_bounded() {
    let echo = Script::from_fn(|request| request.messages[0].text().into());
    let model = FauxAdapter::new(echo).keep_requests(2);
    for word in ["a", "b", "c"] {
        assert_eq!(model.stream(Request::new([word])).await.message.text(), word);
    }
    let kept: Vec<_> = model.requests().iter().map(|request| request.messages[0].text()).collect();
    assert_eq!((kept, model.request_count()), (vec!["b".into(), "c".into()], 3));
    assert_eq!(model.last_request().unwrap().messages[0].text(), "c");
}

#[tokio::test]
#[should_panic(expected = "the script ran out: reply 1 was asked for, and it has 0")]
async fn a_script_that_runs_out_fails_the_test() {
    FauxAdapter::new(Script::new()).stream(Request::new(["hi"])).await;
}

#[test]
#[should_panic(expected = "0 of its 1 turns were played")]
fn a_script_left_unused_fails_the_test() {
    drop(FauxAdapter::new(["never asked for"]));
}

#[tokio::test]
async fn a_lenient_script_only_fails_the_request() {
    let reply = FauxAdapter::new(Script::new().lenient()).stream(Request::new(["hi"])).await;
    assert!(reply.stop.error.is_some_and(|e| !e.retryable && e.message.contains("ran out")));
}
