//! AWS's binary event stream, for the faux server and for recordings. It shares no code with the client's reader.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) const CONTENT_TYPE: &str = "application/vnd.amazon.eventstream";
const STRING: u8 = 7;

/// One message whose headers are all strings, as Bedrock's are.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) payload: String,
}

impl Message {
    /// An event of type `name`, or an exception if the name ends so.
    pub(crate) fn new(name: &str, payload: &str) -> Self {
        let kind = if name.ends_with("Exception") { "exception" } else { "event" };
        let headers = [
            (&*format!(":{kind}-type"), name),
            (":content-type", "application/json"),
            (":message-type", kind),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        Self { headers: headers.into(), payload: payload.into() }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut headers = Vec::new();
        for (name, value) in &self.headers {
            let value_bytes = (value.len() as u16).to_be_bytes();
            headers.extend(
                [&[name.len() as u8], name.as_bytes(), &[STRING], &value_bytes, value.as_bytes()]
                    .concat(),
            );
        }
        let lengths = [16 + headers.len() + self.payload.len(), headers.len()];
        let mut bytes = lengths.map(|length| (length as u32).to_be_bytes()).concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes.extend(headers.into_iter().chain(self.payload.bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes
    }

    /// Takes one message, if `bytes` start with a whole and undamaged one.
    pub(crate) fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let number = |bytes: &[u8]| bytes.iter().fold(0, |all, byte| all << 8 | usize::from(*byte));
        let (message, checksum) = bytes.get(..number(bytes.get(..4)?))?.split_last_chunk()?;
        if crc32fast::hash(message).to_be_bytes() != *checksum {
            return None;
        }
        let (mut rest, payload) = message.get(12..)?.split_at_checked(number(&message[4..8]))?;
        let mut headers = BTreeMap::new();
        while let Some(&name_bytes) = rest.split_off_first() {
            let name = rest.split_off(..usize::from(name_bytes))?;
            let value_bytes = number(rest.split_off(..3)?.strip_prefix(&[STRING])?);
            headers.insert(text(name), text(rest.split_off(..value_bytes)?));
        }
        *bytes = &bytes[message.len() + checksum.len()..];
        Some(Self { headers, payload: text(payload) })
    }
}
