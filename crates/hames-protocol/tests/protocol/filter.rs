//! `Filtered`, on replies whose text is in several parts.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::{FutureExt, future::BoxFuture, stream};
use hames_protocol::*;
use proptest::prelude::*;

use crate::support::{events, fold, hello, seeded};

/// A model that gives the events of one reply.
struct Replying(Vec<Event>);

impl Replying {
    fn new(write: impl FnOnce(&mut Emitter) + Send + 'static) -> Self {
        let reply =
            EventStream::new(&CancellationToken::new(), stream::iter([write]), |write, out| {
                write(out);
                out.stop(StopReason::EndTurn);
            });
        Self(events(reply).now_or_never().unwrap())
    }

    fn filtered(self, filter: fn(&str) -> Option<String>) -> Vec<Event> {
        events(Filtered::new(self, 6, filter).stream(hello())).now_or_never().unwrap()
    }
}

impl Adapter for Replying {
    fn stream(&self, request: Request) -> EventStream {
        let events = stream::iter(self.0.clone());
        EventStream::new(&request.cancel, events, |event, out| out.forward(event))
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }
}

fn redact(text: &str) -> Option<String> {
    Some(text.replace("sécrt", "[]"))
}

fn seal() -> Option<Sealed> {
    Some(Sealed::new(&Origin::new("test"), "seal"))
}

/// Each character is a delta, and its step says what comes before it.
fn written(text: String, steps: Vec<u8>) -> Replying {
    Replying::new(move |out| {
        let mut index = out.start_text();
        for (character, step) in text.chars().zip(steps.into_iter().cycle()) {
            if step < 4 {
                out.end(index, seal());
                match step {
                    0 => out.citation(Citation::default()),
                    1 => out.call(ToolCall::new("", "tool", "{}")),
                    2 => out.thinking("Hm."),
                    _ => {}
                }
                index = out.start_text();
            }
            out.delta(index, character);
        }
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_text_is_filtered_as_a_whole_wherever_its_parts_end(
        text in "(sécrt|séc|rt|a | ){0,12}",
        steps in prop::collection::vec(0..10u8, 1..20),
        window in 6..40usize,
    ) {
        let model = || written(text.clone(), steps.clone());
        prop_assert_eq!(Some(fold(&model().filtered(redact)).message.text()), redact(&text));
        let wide = events(Filtered::new(model(), window, redact).stream(hello())).now_or_never().unwrap();
        prop_assert_eq!(Some(fold(&wide).message.text()), redact(&text));

        let refused = fold(&model().filtered(|text| (!text.contains("sécrt")).then(|| text.into())));
        if let Some(start) = text.find("sécrt") {
            prop_assert_eq!(refused.stop.reason, StopReason::Refusal);
            prop_assert!(text[..start].starts_with(&refused.message.text()));
        } else {
            prop_assert_eq!(refused.message, fold(&model().0).message);
        }
    }
}

#[test]
fn parts_that_overlap_are_filtered_in_the_order_of_the_message() {
    let model = Replying::new(|out| {
        let (first, second) = (out.start_text(), out.start_text());
        for (index, text) in [(first, "one sé"), (second, "rt and more"), (first, "crt, séc")] {
            out.delta(index, text);
        }
    });
    assert_eq!(fold(&model.filtered(redact)).message.text(), "one [], [] and more");
}

#[test]
fn only_the_reasoning_that_changed_loses_its_seal_and_a_quote_is_filtered() {
    let shown = Replying::new(|out| {
        for text in ["Harmless words.", "séc", "rt it is."] {
            let index = out.start_thinking();
            out.delta(index, text);
            out.end(index, seal());
        }
        out.text("Done.");
        let mut citation = Citation::default();
        citation.quote = Some("a sécrt".into());
        out.citation(citation);
    })
    .filtered(redact);

    let seals = shown.iter().filter_map(|event| match event {
        Event::ThinkingEnd { sealed, .. } => Some(sealed.is_some()),
        _ => None,
    });
    assert_eq!(seals.collect::<Vec<_>>(), [true, false, false]);
    assert!(!format!("{shown:?}").contains("séc"), "{shown:?}");
    let place = |is: fn(&Event) -> bool| shown.iter().rposition(is);
    assert!(
        place(|it| matches!(it, Event::ThinkingEnd { .. }))
            < place(|it| matches!(it, Event::TextStart { .. }))
    );
}

#[test]
fn the_filter_reads_a_fixed_multiple_of_the_text_however_wide_its_window() {
    for window in [64, 4_096] {
        let (text, read) = ("a sécrt ".repeat(2_000), Arc::new(AtomicUsize::new(0)));
        let counter = read.clone();
        let model = Filtered::new(written(text.clone(), vec![9]), window, move |text| {
            counter.fetch_add(text.len(), Relaxed);
            redact(text)
        });

        let shown = events(model.stream(hello())).now_or_never().unwrap();

        assert_eq!(Some(fold(&shown).message.text()), redact(&text));
        assert!(read.load(Relaxed) < 40 * text.len(), "{read:?} bytes in a window of {window}");
    }
}

#[test]
fn it_waits_for_its_model_to_be_prepared() {
    assert!(Filtered::new(Replying(Vec::new()), 6, redact).prepare().now_or_never().is_none());
}
