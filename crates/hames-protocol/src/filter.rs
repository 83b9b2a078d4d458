//! An adapter that filters another's text as it streams.

use std::{collections::VecDeque, fmt, sync::Arc};

use futures_util::future::BoxFuture;

use crate::{
    adapter::Adapter, emitter::Emitter, event::Event, info::ModelInfo, request::Request,
    sealed::Sealed, stop::StopReason, stream::EventStream,
};

/// How many times the filter may be shown what is held back while one window of text arrives.
const STEPS_A_WINDOW: usize = 8;

type Filter = dyn Fn(&str) -> Option<String> + Send + Sync;

/// Redacts a model's text and reasoning, or stops its reply, before anyone else has them.
///
/// The filter returns the text to show, or `None` to end the reply as a [refusal](StopReason::Refusal). It is called
/// with overlapping stretches of the text, so it should depend on nothing else. Reasoning that it changes loses its seal.
///
/// A reply's text parts are filtered as the one text that they join to, and so are neighbouring parts of reasoning. What
/// replaces a match that spans two parts is in the later one. A citation's quote is filtered too.
#[derive(Clone)]
pub struct Filtered<A> {
    inner: A,
    window: usize,
    filter: Arc<Filter>,
}

impl<A> Filtered<A> {
    /// Wraps `inner`. The last `window` bytes are held back, so that whatever the filter can recognise from that many
    /// is caught however the deltas and parts split it. Text is shown in steps of at least an eighth of the window.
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
        let (cancel, filter) = (request.cancel.clone(), self.filter.clone());
        let mut reply = Screen::new(self.window);
        EventStream::new(&cancel, self.inner.stream(request), move |event, out| {
            if reply.push(event, &*filter, out).is_none() {
                out.stop(StopReason::Refusal);
            }
        })
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        self.inner.prepare()
    }
}

impl<A: fmt::Debug> fmt::Debug for Filtered<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Filtered({:?})", self.inner)
    }
}

/// What is held back of one reply. Its methods, like those of [`Held`], return `None` if the filter refuses the reply.
struct Screen {
    window: usize,
    text: Held,
    thinking: Held,
}

impl Screen {
    fn new(window: usize) -> Self {
        Self { window, text: Held::default(), thinking: Held::default() }
    }

    fn push(&mut self, mut event: Event, filter: &Filter, out: &mut Emitter) -> Option<()> {
        let held = match event {
            Event::ThinkingDelta { .. } | Event::ThinkingEnd { .. } => &mut self.thinking,
            _ => &mut self.text,
        };
        match event {
            Event::TextDelta { index, text } | Event::ThinkingDelta { index, text } => {
                held.part(index).text.push_str(&text);
                return held.release(self.window, filter, out);
            }
            Event::TextEnd { index, sealed } | Event::ThinkingEnd { index, sealed } => {
                held.part(index).end(sealed);
                return held.release(self.window, filter, out);
            }
            Event::TextStart { index } => {
                self.thinking.finish(filter, out)?;
                self.text.part(index);
            }
            Event::ThinkingStart { index } => self.thinking.part(index).is_signed = true,
            Event::ToolCallStart { .. } => self.thinking.finish(filter, out)?,
            Event::Citation { ref mut citation, .. } => {
                if let Some(quote) = &mut citation.quote {
                    *quote = filter(quote)?;
                }
            }
            Event::Restart { .. } => *self = Self::new(self.window),
            Event::Stop(_) => {
                self.thinking.finish(filter, out)?;
                self.text.finish(filter, out)?;
            }
            _ => {}
        }
        out.forward(event);
        Some(())
    }
}

/// The parts of one kind whose ends have not been shown, in order.
#[derive(Default)]
struct Held {
    parts: VecDeque<HeldPart>,
    /// The length at which to filter again. It is a share of the window ahead, and doubles after a failed split, so
    /// that neither a wide window nor a long match costs more than linear time.
    retry_at: usize,
}

#[derive(Default)]
struct HeldPart {
    index: usize,
    /// What has not been shown.
    text: String,
    has_ended: bool,
    sealed: Option<Sealed>,
    /// Whether its seal holds only for its very words.
    is_signed: bool,
    was_changed: bool,
}

impl HeldPart {
    fn end(&mut self, sealed: Option<Sealed>) {
        (self.has_ended, self.sealed) = (true, sealed);
    }
}

impl Held {
    /// The part with this index, which is added if it is new.
    fn part(&mut self, index: usize) -> &mut HeldPart {
        let place = self.parts.iter().rposition(|part| part.index == index).unwrap_or_else(|| {
            self.parts.push_back(HeldPart { index, ..HeldPart::default() });
            self.parts.len() - 1
        });
        &mut self.parts[place]
    }

    /// The parts whose texts follow each other for certain: those up to the first that is still being written.
    fn settled(&self) -> impl Iterator<Item = &str> {
        let ended = self.parts.iter().take_while(|part| part.has_ended).count();
        self.parts.iter().take(ended + 1).map(|part| part.text.as_str())
    }

    /// Shows all but the last `window` bytes, each in its own part.
    fn release(&mut self, window: usize, filter: &Filter, out: &mut Emitter) -> Option<()> {
        while !self.parts.is_empty() && self.settled().map(str::len).sum::<usize>() >= self.retry_at
        {
            let text: String = self.settled().collect();
            let first = &mut self.parts[0];
            let split = first.text.floor_char_boundary(text.len().saturating_sub(window));
            let is_done = first.has_ended && split == first.text.len();
            self.retry_at = 0;
            match filtered_start(&text, split, filter)? {
                Some(shown) => {
                    first.was_changed |= shown != text[..split];
                    first.text.drain(..split);
                    out.delta(first.index, shown);
                    if !is_done {
                        self.retry_at = text.len() - split + window / STEPS_A_WINDOW;
                    }
                }
                // The match goes on in the next part.
                None if is_done => {
                    first.was_changed = true;
                    self.parts[1].text.insert_str(0, &text[..split]);
                    self.parts[1].was_changed = true;
                }
                None => self.retry_at = text.len() + split,
            }
            let Some(done) = self.parts.pop_front_if(|_| is_done) else { break };
            out.end(done.index, done.sealed.filter(|_| !(done.is_signed && done.was_changed)));
        }
        Some(())
    }

    /// Shows the rest, unless a part is still being written.
    fn finish(&mut self, filter: &Filter, out: &mut Emitter) -> Option<()> {
        if self.parts.iter().any(|part| !part.has_ended) {
            return Some(());
        }
        self.retry_at = 0;
        self.release(0, filter, out)
    }
}

/// What to show for the first `split` bytes of `text`. `Some(None)` if the split is inside a match.
fn filtered_start(text: &str, split: usize, filter: &Filter) -> Option<Option<String>> {
    Some(match text.split_at(split) {
        ("", _) => Some(String::new()),
        (_, "") => Some(filter(text)?),
        (early, late) => {
            let (whole, apart) = (filter(text)?, filter(early).zip(filter(late)));
            apart.filter(|(shown, rest)| whole.strip_prefix(shown) == Some(rest)).map(|it| it.0)
        }
    })
}
