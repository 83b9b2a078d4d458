use super::wire::Kind;
use crate::{
    codec::text::{Slot, Text},
    emitter::Emitter,
};

/// An output item that has been seen. Servers leave out the position, or change the id from event to event.
pub(super) struct Seen {
    pub(super) kind: Kind,
    pub(super) position: Option<u64>,
    pub(super) id: Option<String>,
    pub(super) call_id: Option<String>,
    pub(super) slot: Option<Slot>,
    /// Whether it has text yet, and from which part of a summary.
    pub(super) written: Option<u64>,
    pub(super) trace: Trace,
    /// Arguments that came whole before the item's end. They stand if nothing else carries any.
    pub(super) arguments: Option<Text>,
    /// Where a message starts in the reply's text.
    pub(super) start: usize,
    /// The annotations that were streamed. They stand if the item's final form has none.
    pub(super) annotations: Vec<serde_json::Value>,
    pub(super) after_reasoning: bool,
    /// It is known only from its deltas.
    pub(super) implied: bool,
    pub(super) closed: bool,
}

/// The length and last bytes of a text: enough to recognise it without keeping a copy.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Trace {
    length: usize,
    tail: u64,
}

impl Trace {
    fn then(self, bytes: &[u8]) -> Self {
        let last = &bytes[bytes.len().saturating_sub(size_of::<u64>())..];
        let tail = last.iter().fold(self.tail, |tail, &byte| tail << 8 | u64::from(byte));
        Self { length: self.length + bytes.len(), tail }
    }
}

impl Seen {
    pub(super) fn is_called(&self, id: Option<&str>) -> bool {
        id.is_some() && (self.id.as_deref() == id || self.call_id.as_deref() == id)
    }

    pub(super) fn is_open(&self, kind: Kind) -> bool {
        self.kind == kind && !self.closed
    }

    pub(super) fn write(&mut self, part: u64, text: Text, out: &mut Emitter) {
        if let Some(slot) = self.slot.as_mut().filter(|_| !text.is_empty()) {
            if self.written.replace(part).is_some_and(|last| last != part) {
                slot.push("\n\n".into(), out);
            }
            self.trace = self.trace.then(text.as_bytes());
            slot.push(text, out);
        }
    }

    /// Writes what `whole` has beyond the deltas, if they were its start.
    pub(super) fn complete(&mut self, whole: &Text, out: &mut Emitter) {
        if let Some((start, rest)) = whole.as_bytes().split_at_checked(self.trace.length)
            && Trace::default().then(start) == self.trace
        {
            self.write(0, rest.into(), out);
        }
    }
}
