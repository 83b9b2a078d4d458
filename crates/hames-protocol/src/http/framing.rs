//! From the bytes of a body to JSON frames. The first byte says which framing it is; the content type may lie.

use std::num::NonZeroUsize;

use bytes::{Buf, Bytes};
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use crate::{Error, limits};

/// How much of a body to keep for the error, in case it has no frames.
const EXCERPT_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Framer {
    mode: Mode,
    /// The bytes since the last frame. sse-core sets no limit on the lines that it skips.
    unframed: usize,
}

#[derive(Default)]
enum Mode {
    #[default]
    Unknown,
    Json(Vec<u8>),
    Events {
        decoder: Box<SseDecoder>,
        excerpt: Option<Vec<u8>>,
    },
}

/// What is left when a body ends.
pub(super) enum Rest {
    Nothing,
    /// The body was one JSON document.
    Json(String),
    /// A last event that no blank line followed. It may have been cut short.
    Event(MessageEvent),
    /// The start of a body that held no event.
    Other(String),
}

impl Framer {
    /// Takes bytes from `input` up to the end of the next event.
    pub(super) fn next(&mut self, input: &mut Bytes) -> Result<Option<MessageEvent>, Error> {
        let too_long = || limits::exceeded("an event", limits::EVENT_BYTES);
        while !input.is_empty() {
            let before = input.len();
            match &mut self.mode {
                Mode::Unknown => self.sniff(input),
                Mode::Json(body) => body.extend_from_slice(&std::mem::take(input)),
                Mode::Events { decoder, excerpt } => {
                    if let Some(excerpt) = excerpt {
                        excerpt.extend(input.iter().take(EXCERPT_BYTES - excerpt.len()));
                    }
                    let event = decoder.next(input).transpose().map_err(|_| too_long())?;
                    if let Some(SseEvent::Message(event)) = event {
                        (*excerpt, self.unframed) = (None, 0);
                        return Ok(Some(event));
                    }
                }
            }
            self.unframed += before - input.len();
            if self.unframed > limits::EVENT_BYTES {
                return Err(too_long());
            }
        }
        Ok(None)
    }

    fn sniff(&mut self, input: &mut Bytes) {
        let padding =
            |byte: &&u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
        input.advance(input.iter().take_while(padding).count());
        self.mode = match input.first() {
            None => Mode::Unknown,
            Some(b'{' | b'[') => Mode::Json(Vec::new()),
            Some(_) => {
                let limit = NonZeroUsize::MIN.saturating_add(limits::EVENT_BYTES - 1);
                let decoder = Box::new(SseDecoder::with_limit(limit));
                Mode::Events { decoder, excerpt: Some(Vec::new()) }
            }
        };
    }

    pub(super) fn finish(&mut self) -> Rest {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match std::mem::take(&mut self.mode) {
            Mode::Unknown => Rest::Nothing,
            Mode::Json(body) => Rest::Json(text(&body)),
            Mode::Events { mut decoder, excerpt } => match decoder.next(&mut &b"\n\n"[..]) {
                Some(Ok(SseEvent::Message(event))) => Rest::Event(event),
                _ => match excerpt.filter(|start| !opens_a_stream(start)) {
                    Some(start) => Rest::Other(text(&start)),
                    None => Rest::Nothing,
                },
            },
        }
    }
}

/// Whether a body that starts so is an event stream that was cut before its first event.
fn opens_a_stream(start: &[u8]) -> bool {
    let fields = [":", "data:", "event:", "id:", "retry:"].map(str::as_bytes);
    fields.iter().any(|field| start.starts_with(field) || field.starts_with(start))
}

/// Whether `json` nests past [`limits::JSON_DEPTH`]. serde_json does not count the levels that it skips.
pub(super) fn too_deep(json: &str) -> bool {
    if json.len() <= 2 * limits::JSON_DEPTH {
        return false;
    }
    let (mut depth, mut in_string) = (0usize, false);
    for piece in json.split('"') {
        if in_string {
            in_string = piece.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
            continue;
        }
        for byte in piece.bytes() {
            match byte {
                b'[' | b'{' if depth == limits::JSON_DEPTH => return true,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        in_string = true;
    }
    false
}
