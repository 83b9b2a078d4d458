//! Splits generated text into prose and calls, as it is written.
//!
//! Granite writes a call as `<tool_call>\n{"name": "add", "arguments": {...}}\n</tool_call>`.

use std::mem::take;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Debug, PartialEq)]
pub(crate) enum Piece {
    Text(String),
    CallStart(String),
    Arguments(String),
    CallEnd,
}

#[derive(Default)]
pub(crate) struct ReplyParser {
    stop_sequences: Vec<String>,
    place: Place,
    /// The start of a character whose other bytes are in the next token.
    undecoded: Vec<u8>,
    /// Text whose meaning depends on what follows.
    held: String,
    pieces: Vec<Piece>,
    stopped: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Text,
    /// In a call, before its arguments.
    Head,
    Arguments,
}

impl ReplyParser {
    pub(crate) fn new(stop_sequences: &[String]) -> Self {
        let stop_sequences = stop_sequences.iter().filter(|it| !it.is_empty()).cloned().collect();
        Self { stop_sequences, ..Self::default() }
    }

    /// The pieces that have become certain since this was last called.
    pub(crate) fn take_pieces(&mut self) -> Vec<Piece> {
        take(&mut self.pieces)
    }

    /// Whether the prose reached a stop sequence.
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.undecoded.extend(bytes);
        let unfinished = self.undecoded.utf8_chunks().last().map_or(0, |it| it.invalid().len());
        let unfinished = self.undecoded.split_off(self.undecoded.len() - unfinished);
        self.held += &String::from_utf8_lossy(&self.undecoded);
        self.undecoded = unfinished;

        if self.place == Place::Head
            && let Some((name, arguments)) = split_head(&self.held)
        {
            self.pieces.push(Piece::CallStart(name));
            (self.place, self.held) = (Place::Arguments, arguments.to_owned());
        }
        match self.place {
            Place::Text => self.release_text(),
            Place::Head => {}
            Place::Arguments => {
                // The last brace may be the one that closes the call.
                let trimmed = self.held.trim_end();
                let certain = trimmed.strip_suffix('}').unwrap_or(trimmed).len();
                self.release(certain, Piece::Arguments);
            }
        }
    }

    pub(crate) fn start_call(&mut self) {
        self.end_call();
        // The template puts this line break back.
        self.release(self.held.strip_suffix('\n').unwrap_or(&self.held).len(), Piece::Text);
        self.held.clear();
        self.place = Place::Head;
    }

    pub(crate) fn end_call(&mut self) {
        match take(&mut self.place) {
            Place::Text => return,
            // Without a grammar, a call may be laid out otherwise, or be no call at all.
            Place::Head => match serde_json::from_str::<WholeCall>(&self.held) {
                Ok(WholeCall { name, arguments }) => {
                    let arguments = arguments.map_or("{}".into(), |json| json.get().into());
                    self.pieces.extend([Piece::CallStart(name), Piece::Arguments(arguments)]);
                }
                Err(_) => return,
            },
            Place::Arguments => {}
        }
        self.held.clear();
        self.pieces.push(Piece::CallEnd);
    }

    /// Releases the prose that was held back. A call that is still open stays unfinished.
    pub(crate) fn flush(&mut self) {
        if self.place == Place::Text {
            self.release(self.held.len(), Piece::Text);
        }
    }

    fn release_text(&mut self) {
        let held = &self.held;
        if let Some(at) = self.stop_sequences.iter().filter_map(|stop| held.find(stop)).min() {
            self.held.truncate(at);
            self.stopped = true;
            return;
        }
        let is_doubtful = |tail: &str| {
            tail == "\n" || self.stop_sequences.iter().any(|stop| stop.starts_with(tail))
        };
        let doubtful = held.char_indices().map(|(at, _)| at).find(|&at| is_doubtful(&held[at..]));
        self.release(doubtful.unwrap_or(held.len()), Piece::Text);
    }

    fn release(&mut self, length: usize, piece: fn(String) -> Piece) {
        if length > 0 {
            self.pieces.push(piece(self.held.drain(..length).collect()));
        }
    }
}

#[derive(Deserialize)]
struct WholeCall {
    name: String,
    arguments: Option<Box<RawValue>>,
}

/// The name in `{"name": "add", "arguments": `, and what follows that.
fn split_head(call: &str) -> Option<(String, &str)> {
    let named = call.trim_start().strip_prefix(r#"{"name": "#)?;
    let (name, arguments) = named.split_once(r#", "arguments": "#)?;
    Some((serde_json::from_str(name).ok()?, arguments))
}
