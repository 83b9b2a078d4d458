use futures_util::{FutureExt, stream};
use hames_protocol::*;
use proptest::prelude::*;

use crate::support::{calls, events, fold, seeded};

fn emit(write: impl FnOnce(&mut Emitter) + Send + 'static) -> Vec<Event> {
    let stream =
        EventStream::new(&CancellationToken::new(), stream::iter([write]), |write, out| write(out));
    events(stream).now_or_never().unwrap()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_calls_in_any_order_give_a_well_formed_stream(
        steps in prop::collection::vec((0..16u8, 0..4usize, r"|a|\{\}|\{"), 0..24),
    ) {
        let origin = Origin::new("test");
        let first = emit(move |out| {
            for (step, index, text) in steps {
                match step {
                    0 => out.text(text),
                    1 => out.thinking(text),
                    2 => out.call(ToolCall::new("a", "tool", text)),
                    3 => _ = out.start_text(),
                    4 => _ = out.start_thinking(),
                    5 | 6 => _ = out.start_call(text, "tool"),
                    7 | 8 => out.delta(index, text),
                    9 | 10 => out.end(index, None),
                    11 => out.sealed(Sealed::new(&origin, text)),
                    12 => out.tool_result(ToolResult::new("a", text)),
                    13 => out.usage(Usage::new(index as u64, 1)),
                    14 => out.restart(Error::new(ErrorKind::Server, text)),
                    _ => out.stop([StopReason::EndTurn, StopReason::ToolUse, StopReason::MaxTokens, StopReason::Error][index]),
                }
            }
        });
        let copy = first.clone();
        let forwarded = emit(move |out| copy.into_iter().for_each(|event| out.forward(event)));
        prop_assert_eq!(fold(&forwarded), fold(&first));
    }
}

#[test]
fn inputs_that_end_without_a_stop_are_a_retryable_failure() {
    let error = fold(&emit(|out| out.text("Hel"))).stop.error.unwrap();
    assert_eq!((error.kind, error.retryable), (ErrorKind::Transport, true));
}

#[test]
fn broken_arguments_end_a_call_only_if_the_model_finished() {
    let after = |reason| {
        fold(&emit(move |out| {
            out.call(ToolCall::new("a", "tool", r#"{"x":"#));
            out.stop(reason);
        }))
    };
    assert_eq!(calls(&after(StopReason::EndTurn)), [["a", "tool", r#"{"x":"#]]);
    let cut = after(StopReason::MaxTokens);
    assert_eq!((calls(&cut).len(), cut.cut_calls.len()), (0, 1));
}

#[test]
fn usage_that_was_never_reported_is_unknown() {
    assert_eq!(fold(&emit(|out| out.stop(StopReason::EndTurn))).stop.usage, Usage::UNKNOWN);
}

#[tokio::test]
async fn cancelling_wakes_whichever_task_polled_last() {
    let cancel = CancellationToken::new();
    let mut stream = EventStream::new(&cancel, stream::pending::<()>(), |(), _| {});
    assert!(stream.next().now_or_never().is_none());
    let task = tokio::spawn(stream.finish());
    tokio::task::yield_now().await;
    cancel.cancel();
    assert_eq!(task.await.unwrap().stop.reason, StopReason::Aborted);
}

#[tokio::test]
async fn cancelling_stops_a_stream_whose_inputs_are_always_ready() {
    let cancel = CancellationToken::new();
    let mut stream = EventStream::new(&cancel, stream::repeat("x"), |text, out| out.text(text));
    stream.next().await;
    stream.next().await;
    cancel.cancel();
    let rest = stream.await;
    assert_eq!((rest.stop.reason, rest.message.text()), (StopReason::Aborted, String::new()));
}
