//! Bedrock's binary event stream, behind checksums that are right.
//!
//! The input reads like server-sent events, and each of those becomes a frame. Of the lines before its `data: `,
//! `event: NAME` is its type, `lengths: AB` adds two signed bytes to the lengths in its prelude, and any other is
//! copied into its headers.
#![no_main]

use hames::protocol::{Dialect::Bedrock, Event, StopReason};

/// The events of `ConverseStream` that say something.
const KNOWN: [&str; 5] =
    ["contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"];

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
    let events: Vec<_> = lines.split(|line| line.is_empty()).filter(|it| !it.is_empty()).collect();
    let frames: Vec<_> = events.iter().map(|lines| frame(lines)).collect();
    let mut body = frames.concat();
    fuzz::decode(Bedrock, &body);

    let text = events.iter().map(|lines| as_text(lines)).collect::<Option<String>>()?;
    assert_eq!(said(&body), said(text.as_bytes()), "the two framings disagree");

    // The first byte tells the framings apart.
    let hash = crc32fast::hash(bytes) as usize;
    let place = 1 + hash / 8 % body.len().checked_sub(1)?;
    body[place] ^= 1 << (hash % 8);
    let mut end = 0;
    let undamaged = frames.iter().take_while(|frame| {
        end += frame.len();
        end <= place
    });
    // Twelve zeros are a prelude whose checksum is wrong.
    let broken_off: Vec<_> = undamaged.flatten().copied().chain([0; 12]).collect();
    assert_eq!(said(&body), said(&broken_off), "a damaged frame was read");
    Some(())
}

fn frame(lines: &[&[u8]]) -> Vec<u8> {
    let (mut headers, mut payload, mut skews) = (Vec::new(), Vec::new(), [0, 0]);
    for line in lines {
        if let Some(data) = line.strip_prefix(b"data: ") {
            payload.extend(data);
        } else if let Some(name) = line.strip_prefix(b"event: ") {
            let key = if name.ends_with(b"Exception") { ":exception-type" } else { ":event-type" };
            let length = (name.len() as u16).to_be_bytes();
            headers.extend([&[key.len() as u8], key.as_bytes(), &[7], &length, name].concat());
        } else if let Some(&[total, header]) = line.strip_prefix(b"lengths: ") {
            skews = [total, header].map(|skew| i32::from(skew.cast_signed()));
        } else {
            headers.extend(*line);
        }
    }
    let total = ((16 + headers.len() + payload.len()) as u32).wrapping_add_signed(skews[0]);
    let header_bytes = (headers.len() as u32).wrapping_add_signed(skews[1]);
    let prelude = checksummed([total.to_be_bytes(), header_bytes.to_be_bytes()].concat());
    checksummed([prelude, headers, payload].concat())
}

fn checksummed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

/// The server-sent event that says the same as the frame, if the frame is an ordinary event.
fn as_text(lines: &[&[u8]]) -> Option<String> {
    let [name, data] = lines else { return None };
    let name = str::from_utf8(name).ok()?.strip_prefix("event: ")?;
    let data = str::from_utf8(data).ok()?.strip_prefix("data: ")?;
    if name.ends_with("Exception") || data.contains('\r') {
        return None;
    }
    Some(if KNOWN.contains(&name) { format!("event: {name}\ndata: {data}\n\n") } else { "".into() })
}

/// The reply's events, and why it stopped.
fn said(body: &[u8]) -> (Vec<Event>, StopReason) {
    let mut events = fuzz::events(Bedrock, body);
    let Some(Event::Stop(stop)) = events.pop() else { panic!("the stream has no stop") };
    (events, stop.reason)
}
