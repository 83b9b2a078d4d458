//! Reasoning that a server leaves at the start of the text, between `<think>` and `</think>`.

use crate::codec::text::{Text, Voice};

pub(super) const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";
/// More white space than this before the tag is text.
const MAX_PADDING: usize = 64;

#[derive(Default)]
pub(super) struct ThinkTags {
    state: State,
    /// What may be the start of a tag, until the next piece shows whether it is.
    held: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Inside,
    /// In the white space after the closing tag.
    After,
    Text,
}

impl ThinkTags {
    /// Takes the next piece of the content, and gives `say` what is now known to be reasoning or text.
    pub(super) fn push(&mut self, piece: Text, mut say: impl FnMut(Voice, Text)) {
        let may_be_tag = || matches!(piece.as_bytes().trim_ascii_start(), [] | [b'<', ..]);
        if self.state == State::Start && self.held.is_empty() && !may_be_tag() {
            self.state = State::Text;
        }
        if self.state == State::Text {
            return say(Voice::Text, piece);
        }
        let mut all = std::mem::take(&mut self.held);
        all.extend_from_slice(piece.as_bytes());
        let mut rest = &all[..];
        if self.state == State::Start {
            let start = rest.trim_ascii_start();
            match start.strip_prefix(OPEN.as_bytes()) {
                Some(inside) => (self.state, rest) = (State::Inside, inside),
                None if OPEN.as_bytes().starts_with(start) && rest.len() <= MAX_PADDING => {
                    return self.held = all;
                }
                None => self.state = State::Text,
            }
        }
        if self.state == State::Inside {
            let close = CLOSE.as_bytes();
            let at = (0..rest.len())
                .find(|&at| rest[at..].starts_with(close) || close.starts_with(&rest[at..]));
            let (thought, tail) = rest.split_at(at.unwrap_or(rest.len()));
            say(Voice::Thinking, thought.into());
            match tail.strip_prefix(close) {
                Some(after) => (self.state, rest) = (State::After, after),
                None => return self.held = tail.to_vec(),
            }
        }
        if self.state == State::After {
            rest = rest.trim_ascii_start();
            if !rest.is_empty() {
                self.state = State::Text;
            }
        }
        say(Voice::Text, rest.into());
    }

    /// What was held back, now that no more of a tag can follow.
    pub(super) fn flush(&mut self) -> (Voice, Text) {
        let held = std::mem::take(&mut self.held);
        (if self.state == State::Inside { Voice::Thinking } else { Voice::Text }, held[..].into())
    }
}
