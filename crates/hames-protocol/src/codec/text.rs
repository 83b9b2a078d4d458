//! Streamed text. A server that thinks in UTF-16 may split a character between two deltas, or send half of one.

use std::fmt;

use serde::{Deserialize, Deserializer, de::Visitor};

use crate::{emitter::Emitter, sealed::Sealed};

/// A JSON string that may hold unpaired surrogates, as WTF-8. Its one allocation becomes the delta's `String`.
#[derive(Default)]
pub(super) struct Text(Vec<u8>);

impl Text {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn append(&mut self, more: &Self) {
        self.0.extend_from_slice(&more.0);
    }

    /// Joins the surrogates that make a pair and replaces the others with U+FFFD.
    pub(super) fn into_string(self) -> String {
        String::from_utf8(self.0)
            .unwrap_or_else(|error| String::from_utf16_lossy(&utf16(error.as_bytes())))
    }
}

fn utf16(mut bytes: &[u8]) -> Vec<u16> {
    let mut units = Vec::with_capacity(bytes.len());
    while let Some(chunk) = bytes.utf8_chunks().next() {
        units.extend(chunk.valid().encode_utf16());
        bytes = match &bytes[chunk.valid().len()..] {
            [0xED, high, low, rest @ ..] => {
                units.push(0xD000 | u16::from(high & 0x3F) << 6 | u16::from(low & 0x3F));
                rest
            }
            rest => &rest[chunk.invalid().len()..],
        };
    }
    units
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;

        impl Visitor<'_> for Bytes {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(bytes.into())
            }
        }

        deserializer.deserialize_bytes(Bytes)
    }
}

/// `Some` only for text that has something in it.
pub(super) fn some(text: Option<Text>) -> Option<Text> {
    text.filter(|text| !text.is_empty())
}

/// An open part of the reply.
pub(super) struct Slot {
    pub(super) index: usize,
    /// The first half of a character, until the next delta brings the second.
    held: Vec<u8>,
}

impl Slot {
    pub(super) fn new(index: usize) -> Self {
        Self { index, held: Vec::new() }
    }

    pub(super) fn push(&mut self, Text(mut bytes): Text, out: &mut Emitter) {
        if !self.held.is_empty() {
            self.held.append(&mut bytes);
            bytes = std::mem::take(&mut self.held);
        }
        if let [.., 0xED, 0xA0..=0xAF, _] = bytes[..] {
            self.held = bytes.split_off(bytes.len() - 3);
        }
        out.delta(self.index, Text(bytes).into_string());
    }

    pub(super) fn end(self, sealed: Option<Sealed>, out: &mut Emitter) {
        out.delta(self.index, Text(self.held).into_string());
        out.end(self.index, sealed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Voice {
    Text,
    Thinking,
}

/// The text or reasoning being written, in dialects that do not mark where parts start and end.
#[derive(Default)]
pub(super) struct Prose {
    open: Option<(Voice, Slot, Option<Sealed>)>,
}

impl Prose {
    /// Appends to the open part if it is in the same voice. Otherwise starts one, to end with `seal`.
    pub(super) fn push(
        &mut self,
        voice: Voice,
        text: Text,
        seal: impl FnOnce() -> Option<Sealed>,
        out: &mut Emitter,
    ) {
        if self.open.as_ref().is_some_and(|(open, ..)| *open != voice) {
            self.end(out);
        }
        let (_, slot, _) = self.open.get_or_insert_with(|| {
            let index = match voice {
                Voice::Text => out.start_text(),
                Voice::Thinking => out.start_thinking(),
            };
            (voice, Slot::new(index), seal())
        });
        slot.push(text, out);
    }

    pub(super) fn end(&mut self, out: &mut Emitter) {
        if let Some((_, slot, sealed)) = self.open.take() {
            slot.end(sealed, out);
        }
    }
}
