//! AWS's binary event stream, in which Bedrock streams a reply.
//!
//! A message is its total length, the length of its headers, a CRC-32 of those two, the headers, a payload, and a
//! CRC-32 of all that. Numbers are big-endian.

use bytes::{Buf, Bytes};
use serde_json::{Value, json};
use sse_core::MessageEvent;

use crate::{
    codec::BEDROCK_EVENTS,
    error::{Error, ErrorKind},
    limits,
};

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
const STRING: u8 = 7;

/// Whether a body that starts with this byte is an event stream. Any length within the limit starts with a byte
/// that no text does.
pub(super) fn starts_with(byte: u8) -> bool {
    usize::from(byte) <= limits::EVENT_BYTES >> 24
}

#[derive(Default)]
pub(super) struct Messages {
    /// The start of a message that spans chunks.
    pending: Vec<u8>,
}

impl Messages {
    /// Takes bytes from `input` up to the end of the next message. A message that is of no use has no data.
    pub(super) fn next(&mut self, input: &mut Bytes) -> Result<Option<MessageEvent>, Error> {
        if self.pending.is_empty()
            && let Some(message) = length(input)?.and_then(|length| input.get(..length))
        {
            let event = read(message);
            input.advance(message.len());
            return event.map(Some);
        }
        while !input.is_empty() {
            let wanted = length(&self.pending)?.unwrap_or(PRELUDE_BYTES);
            let taken = input.len().min(wanted - self.pending.len());
            self.pending.extend_from_slice(&input[..taken]);
            input.advance(taken);
            if length(&self.pending)? == Some(self.pending.len()) {
                return read(&std::mem::take(&mut self.pending)).map(Some);
            }
        }
        Ok(None)
    }
}

/// The length of the message that `bytes` start, once they hold its prelude.
fn length(bytes: &[u8]) -> Result<Option<usize>, Error> {
    let Some(prelude) = bytes.get(..PRELUDE_BYTES) else { return Ok(None) };
    let mut lengths = checked(prelude)?;
    let (total, headers) = (lengths.get_u32() as usize, lengths.get_u32() as usize);
    if total > limits::EVENT_BYTES {
        return Err(limits::exceeded("an event", limits::EVENT_BYTES));
    }
    match total.checked_sub(PRELUDE_BYTES + CHECKSUM_BYTES) {
        Some(room) if headers <= room => Ok(Some(total)),
        _ => Err(malformed("its lengths disagree")),
    }
}

/// `bytes` without the checksum that ends them.
fn checked(bytes: &[u8]) -> Result<&[u8], Error> {
    let (covered, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
    if crc32fast::hash(covered).to_be_bytes() != checksum {
        // The bytes were damaged on their way, so another attempt may pass.
        return Err(Error::new(
            ErrorKind::Transport,
            "a message of the event stream fails its checksum",
        ));
    }
    Ok(covered)
}

fn malformed(why: &str) -> Error {
    Error::new(ErrorKind::Protocol, format!("a message of the event stream is malformed: {why}"))
}

/// `message` is as long as [`length`] said.
fn read(message: &[u8]) -> Result<MessageEvent, Error> {
    let header_bytes = (&message[4..]).get_u32() as usize;
    let (mut headers, payload) = checked(message)?[PRELUDE_BYTES..].split_at(header_bytes);
    let (mut event, mut failure, mut words) = (None, None, payload);
    while !headers.is_empty() {
        match header(&mut headers).ok_or_else(|| malformed("a header cannot be read"))? {
            (b":event-type", name) => {
                event = BEDROCK_EVENTS.into_iter().find(|it| it.as_bytes() == name)
            }
            (b":exception-type" | b":error-code", name) => failure = Some(name),
            (b":error-message", text) => words = text,
            _ => {}
        }
    }
    let text = |bytes: &[u8]| match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => String::from_utf8_lossy(bytes).into_owned(),
    };
    let (event, data) = match (failure, event) {
        (Some(name), _) => ("error", error_body(&text(name), &text(words))),
        (None, Some(event)) => (event, text(payload)),
        (None, None) => ("message", String::new()),
    };
    Ok(MessageEvent { event: event.into(), data, last_event_id: None })
}

/// Takes one header's name and value.
fn header<'a>(headers: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let name_bytes = headers.try_get_u8().ok()?;
    let name = headers.split_off(..usize::from(name_bytes))?;
    let value_bytes = match headers.try_get_u8().ok()? {
        0 | 1 => 0,
        2 => 1,
        3 => 2,
        4 => 4,
        5 | 8 => 8,
        6 | STRING => headers.try_get_u16().ok()?.into(),
        9 => 16,
        _ => return None,
    };
    Some((name, headers.split_off(..value_bytes)?))
}

/// An exception in a stream has no status. It is given the one that it has before the stream, to be classified by.
fn error_body(name: &str, payload: &str) -> String {
    let said: Value = serde_json::from_str(payload).unwrap_or_default();
    let status = match name.to_ascii_lowercase().trim_end_matches("exception") {
        "validation" => 400,
        "accessdenied" => 403,
        "resourcenotfound" => 404,
        "throttling" | "modelnotready" => 429,
        "serviceunavailable" => 503,
        _ => 500,
    };
    let words =
        ["message", "Message", "originalMessage"].into_iter().find_map(|key| said[key].as_str());
    let words = words.unwrap_or(if payload.is_empty() { name } else { payload });
    json!({"type": name, "status_code": status, "message": words}).to_string()
}
