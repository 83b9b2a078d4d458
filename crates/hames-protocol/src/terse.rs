//! Forms that are short and quick to read, for `#[serde(with = "...")]`. This module's own is that of a message.
//!
//! They may change with any release, so they suit only data that can be derived again, such as a checkpoint.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::message::{Content, Message, Part, ToolCall, ToolResult};

/// The commonest parts without their names, and any other as it is stored.
#[derive(Serialize, Deserialize)]
enum Terse<'a> {
    Text(Cow<'a, str>),
    Call(Cow<'a, str>, Cow<'a, str>, #[serde(borrow)] Cow<'a, str>),
    Result(Cow<'a, str>, Cow<'a, str>, bool),
    Other(#[serde(with = "json")] Box<Cow<'a, Part>>),
}

impl<'a> From<&'a Part> for Terse<'a> {
    fn from(part: &'a Part) -> Self {
        match part {
            Part::Text { text, sealed: None } => Self::Text(text.into()),
            Part::ToolCall(ToolCall { id, name, arguments, sealed: None }) => {
                Self::Call(id.into(), name.into(), Cow::Borrowed(arguments))
            }
            Part::ToolResult(ToolResult { call_id, content, is_error })
                if let [Content::Text { text }] = &content[..] =>
            {
                Self::Result(call_id.into(), text.into(), *is_error)
            }
            _ => Self::Other(Cow::Borrowed(part).into()),
        }
    }
}

impl From<Terse<'_>> for Part {
    fn from(terse: Terse<'_>) -> Self {
        match terse {
            Terse::Text(text) => Self::text(text),
            Terse::Call(id, name, arguments) => Self::ToolCall(ToolCall::new(id, name, arguments)),
            Terse::Result(call_id, text, is_error) => {
                Self::ToolResult(ToolResult { is_error, ..ToolResult::new(call_id, text) })
            }
            Terse::Other(part) => part.into_owned(),
        }
    }
}

/// Writes a message.
pub fn serialize<S: Serializer>(message: &Message, serializer: S) -> Result<S::Ok, S::Error> {
    // Most messages have one part, and need no list.
    let mut parts = message.parts().iter().map(Terse::from);
    (message.role(), parts.next(), Vec::from_iter(parts)).serialize(serializer)
}

/// Reads a message.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Message, D::Error> {
    let (role, first, others): (_, Option<Terse<'de>>, Vec<_>) =
        Deserialize::deserialize(deserializer)?;
    Ok(Message::new(role, first.into_iter().chain(others).map(Part::from)))
}

/// A value as postcard's bytes, in base64.
pub mod packed {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    /// Writes it.
    pub fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
        let bytes = postcard::to_stdvec(value).map_err(ser::Error::custom)?;
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    /// Reads it.
    pub fn deserialize<'de, T: de::DeserializeOwned, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        let bytes =
            BASE64_STANDARD.decode(<&str>::deserialize(from)?).map_err(de::Error::custom)?;
        postcard::from_bytes(&bytes).map_err(de::Error::custom)
    }
}

/// A value as JSON text. Within what is [`packed`], a tagged enum or a field that may be left out needs this.
pub mod json {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    /// Writes it.
    pub fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(value).map_err(ser::Error::custom)?)
    }

    /// Reads it.
    pub fn deserialize<'de, T: de::DeserializeOwned, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
