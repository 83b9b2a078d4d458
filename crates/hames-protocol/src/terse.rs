//! A form of a message that is short and quick to read.
//!
//! It may change with any release, so it suits only data that can be derived again, such as a checkpoint.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::message::{Content, Message, Part, ToolCall, ToolResult};

/// The commonest parts without their names, and any other as it is stored.
#[derive(Serialize, Deserialize)]
enum Terse<'a> {
    #[serde(rename = "t")]
    Text(Cow<'a, str>),
    #[serde(rename = "c")]
    Call(Cow<'a, str>, Cow<'a, str>, Arc<str>),
    #[serde(rename = "r")]
    Result(Cow<'a, str>, Cow<'a, str>, bool),
    #[serde(rename = "p")]
    Other(Box<Cow<'a, Part>>),
}

impl<'a> From<&'a Part> for Terse<'a> {
    fn from(part: &'a Part) -> Self {
        match part {
            Part::Text { text, sealed: None } => Self::Text(text.into()),
            Part::ToolCall(ToolCall { id, name, arguments, sealed: None }) => {
                Self::Call(id.into(), name.into(), arguments.clone())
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

/// What to serialize in place of `message`.
pub fn of(message: &Message) -> impl Serialize {
    struct Parts<'a>(&'a [Part]);

    impl Serialize for Parts<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.iter().map(Terse::from))
        }
    }

    // Most messages have one part, and reading it needs no list.
    let (first, others) = message.parts().split_at(message.parts().len().min(1));
    (message.role(), first.first().map(Terse::from), Parts(others))
}

/// Reads what [`of`] wrote.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Message, D::Error> {
    let (role, first, others): (_, Option<Terse<'_>>, Vec<_>) =
        Deserialize::deserialize(deserializer)?;
    Ok(Message::new(role, first.into_iter().chain(others).map(Part::from)))
}
