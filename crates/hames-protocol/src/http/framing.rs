//! From the bytes of a body to JSON frames. The bytes say which framing it is; the content type may lie.

use std::num::NonZeroUsize;

use bytes::{Buf, Bytes};
use sse_core::{MessageEvent, SseDecoder, SseEvent};

use super::event_stream::{self, Messages};
use crate::{error::Error, limits};

/// How much of a body to keep for the error, in case it has no frames.
const EXCERPT_BYTES: usize = 2048;

enum Binary {
    No,
    /// The first byte will tell.
    Maybe,
    Yes(Messages),
}

pub(super) struct Framer {
    binary: Binary,
    decoder: SseDecoder,
    /// The decoder has been given the start of an event. It would skip, unseen, the lines between events.
    in_event: bool,
    /// Text outside any event: a whole reply, or an error that a server wrote straight into its stream.
    loose: Vec<u8>,
    /// Where the unfinished line starts in `loose`.
    line: usize,
    is_stream: bool,
    /// The bytes since the last frame. sse-core sets no limit on the lines that it skips.
    unframed: usize,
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
    pub(super) fn new(may_be_binary: bool) -> Self {
        let binary = if may_be_binary { Binary::Maybe } else { Binary::No };
        let limit = NonZeroUsize::MIN.saturating_add(limits::EVENT_BYTES - 1);
        let decoder = SseDecoder::with_limit(limit);
        Self {
            binary,
            decoder,
            in_event: false,
            loose: Vec::new(),
            line: 0,
            is_stream: false,
            unframed: 0,
        }
    }

    /// Whether the body has turned out to be an event stream.
    pub(super) fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// Takes bytes from `input` up to the end of the next event.
    pub(super) fn next(&mut self, input: &mut Bytes) -> Result<Option<MessageEvent>, Error> {
        if let (Binary::Maybe, Some(&first)) = (&self.binary, input.first()) {
            self.is_stream = event_stream::starts_with(first);
            self.binary =
                if self.is_stream { Binary::Yes(Messages::default()) } else { Binary::No };
        }
        if let Binary::Yes(messages) = &mut self.binary {
            return messages.next(input);
        }
        let too_long = || limits::exceeded("an event", limits::EVENT_BYTES);
        while !input.is_empty() {
            let before = input.len();
            if self.in_event {
                let mut rest = &input[..];
                let event = self.decoder.next(&mut rest).transpose().map_err(|_| too_long())?;
                input.advance(before - rest.len());
                if let Some(SseEvent::Message(event)) = event {
                    (self.in_event, self.unframed) = (false, 0);
                    return Ok(Some(event));
                }
            } else if let Some(event) = self.between_events(input) {
                return Ok(Some(event));
            }
            self.unframed += before - input.len();
            if self.unframed > limits::EVENT_BYTES {
                return Err(too_long());
            }
        }
        Ok(None)
    }

    /// Takes at most one line, unless an event starts here.
    fn between_events(&mut self, input: &mut Bytes) -> Option<MessageEvent> {
        let mut line = &self.loose[self.line..];
        if line.is_empty() {
            let padding =
                |byte: &&u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            input.advance(input.iter().take_while(padding).count());
        }
        let opens = |field: &[u8]| match line {
            // Comparing with an empty vector's dangling pointer stalls some processors.
            [] => input.starts_with(field),
            _ => field.strip_prefix(line).is_some_and(|rest| input.starts_with(rest)),
        };
        if opens(b"data:") || opens(b"event:") {
            (self.in_event, self.is_stream) = (true, true);
            if self.loose.is_empty() {
                return None;
            }
            // The start of a field's name completes no event.
            _ = self.decoder.next(&mut line);
            self.loose.truncate(self.line);
            return self.loose_frame();
        }
        let end = input.iter().position(|&byte| byte == b'\n' || byte == b'\r');
        self.loose.extend_from_slice(&input.split_to(end.unwrap_or(input.len())));
        end.and_then(|_| self.end_line())
    }

    fn end_line(&mut self) -> Option<MessageEvent> {
        let line = &self.loose[self.line..];
        let error = line.strip_prefix(b"error:").map(|words| event("error", words));
        let unknown_field = self.is_stream && !self.loose.starts_with(b"{");
        if error.is_some() || unknown_field || is_field(line) {
            self.loose.truncate(self.line);
        } else {
            self.loose.push(b'\n');
            self.line = self.loose.len();
        }
        error
    }

    /// JSON that came with no `data:` before it.
    fn loose_frame(&mut self) -> Option<MessageEvent> {
        let frame = self.loose.starts_with(b"{").then(|| event("message", &self.loose));
        self.loose.clear();
        self.line = 0;
        frame
    }

    pub(super) fn finish(&mut self) -> Rest {
        let last = match self.decoder.next(&mut &b"\n\n"[..]) {
            Some(Ok(SseEvent::Message(event))) => Some(event),
            _ => self.end_line(),
        };
        match (last, self.loose.first()) {
            (Some(event), _) => Rest::Event(event),
            _ if self.is_stream => self.loose_frame().map_or(Rest::Nothing, Rest::Event),
            (_, None) => Rest::Nothing,
            (_, Some(b'{' | b'[')) => Rest::Json(text(self.loose.trim_ascii_end())),
            _ => Rest::Other(text(&self.loose[..self.loose.len().min(EXCERPT_BYTES)])),
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn event(name: &'static str, data: &[u8]) -> MessageEvent {
    MessageEvent { event: name.into(), data: text(data), last_event_id: None }
}

/// Whether a line is a comment or a field of an event stream, or one that was cut short.
fn is_field(line: &[u8]) -> bool {
    let fields = [":", "data:", "event:", "id:", "retry:"].map(str::as_bytes);
    fields.iter().any(|field| line.starts_with(field) || field.starts_with(line))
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
