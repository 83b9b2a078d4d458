//! An adapter that filters another's text as it streams.

use std::{collections::HashMap, fmt, sync::Arc};

use crate::{
    adapter::Adapter, emitter::Emitter, event::Event, info::ModelInfo, request::Request,
    stop::StopReason, stream::EventStream,
};

type Filter = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Redacts a model's text and reasoning, or stops its reply, before anyone else has them.
///
/// The filter returns the text to show, or `None` to end the reply as a [refusal](StopReason::Refusal). It is called
/// with overlapping stretches of the text, so it should depend on nothing else. Reasoning that it changes loses its seal.
#[derive(Clone)]
pub struct Filtered<A> {
    inner: A,
    window: usize,
    filter: Arc<Filter>,
}

impl<A> Filtered<A> {
    /// Wraps `inner`. The last `window` bytes are held back, so that whatever the filter can recognise from that many
    /// is caught however the deltas split it.
    pub fn new(
        inner: A,
        window: usize,
        filter: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { inner, window, filter: Arc::new(filter) }
    }
}

impl<A: Adapter> Adapter for Filtered<A> {
    fn stream(&self, request: Request) -> EventStream {
        let (cancel, filter, window) = (request.cancel.clone(), self.filter.clone(), self.window);
        let mut parts = HashMap::<usize, Held>::new();
        EventStream::new(&cancel, self.inner.stream(request), move |event, out| match event {
            Event::TextDelta { index, text } | Event::ThinkingDelta { index, text } => {
                show(out, index, parts.entry(index).or_default().push(&text, window, &*filter));
            }
            Event::TextEnd { index, sealed } => {
                show(out, index, parts.remove(&index).unwrap_or_default().finish(&*filter));
                out.end(index, sealed);
            }
            Event::ThinkingEnd { index, sealed } => {
                let mut held = parts.remove(&index).unwrap_or_default();
                show(out, index, held.finish(&*filter));
                out.end(index, sealed.filter(|_| !held.was_changed));
            }
            Event::Restart { .. } => {
                parts.clear();
                out.forward(event);
            }
            event => out.forward(event),
        })
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }
}

impl<A: fmt::Debug> fmt::Debug for Filtered<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Filtered({:?})", self.inner)
    }
}

fn show(out: &mut Emitter, index: usize, text: Option<String>) {
    match text {
        Some(text) => out.delta(index, text),
        None => out.stop(StopReason::Refusal),
    }
}

/// The text of one part that has not been shown.
#[derive(Default)]
struct Held {
    text: String,
    /// The length at which to try again after a failed split. It doubles, so that a long match costs linear time.
    retry_at: usize,
    was_changed: bool,
}

impl Held {
    /// Takes a delta, and returns what can be shown now.
    fn push(&mut self, delta: &str, window: usize, filter: &Filter) -> Option<String> {
        self.text.push_str(delta);
        let split = self.text.floor_char_boundary(self.text.len().saturating_sub(window));
        if split == 0 || self.text.len() < self.retry_at {
            return Some(String::new());
        }
        let (whole, (early, late)) = (filter(&self.text)?, self.text.split_at(split));
        // If filtering the two sides apart gives another text, the split is inside a match.
        match filter(early).zip(filter(late)) {
            Some((shown, rest)) if whole.strip_prefix(&shown) == Some(&rest) => {
                self.was_changed |= shown != early;
                (self.text, self.retry_at) = (late.into(), 0);
                Some(shown)
            }
            _ => {
                self.retry_at = self.text.len() + split;
                Some(String::new())
            }
        }
    }

    fn finish(&mut self, filter: &Filter) -> Option<String> {
        filter(&self.text).inspect(|shown| self.was_changed |= *shown != self.text)
    }
}
