//! The costly part of encoding a message, done once.

use std::sync::OnceLock;

use serde_json::{Map, Value};

use super::json::{Json, escape};
use crate::{Content, Media, Part};

/// A value worked out at most once. It plays no part in equality.
#[derive(Debug)]
pub(crate) struct Memo<T>(OnceLock<T>);

impl<T> Memo<T> {
    pub(crate) fn get(&self, compute: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(compute)
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.get().is_some()
    }
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> PartialEq for Memo<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Memo<T> {}

/// What every dialect needs of one [`Part`].
#[derive(Default)]
pub(crate) struct Literal {
    /// Its text, result text or arguments, escaped for a JSON string.
    pub(super) escaped: String,
    /// What to send for arguments that are not a JSON object, which providers refuse to take back.
    pub(super) stand_in: Option<String>,
    /// Its media holds something other than base64.
    pub(super) corrupt: bool,
}

impl Literal {
    pub(crate) fn of(part: &Part) -> Self {
        let text = |text: &str| Self { escaped: escape(text), ..Self::default() };
        match part {
            Part::Text { text: words, .. } | Part::Thinking { text: words, .. } => text(words),
            Part::ToolCall(call) => {
                let stand_in = stand_in(&call.arguments);
                let arguments = text(stand_in.as_deref().unwrap_or(&call.arguments));
                Self { stand_in, ..arguments }
            }
            Part::ToolResult(result) => {
                let corrupt =
                    |piece: &Content| matches!(piece, Content::Media(media) if !is_base64(media));
                let joined = result.text();
                Self {
                    corrupt: result.content.iter().any(corrupt),
                    ..text(if joined.trim().is_empty() { "(no output)" } else { &joined })
                }
            }
            Part::Media(media) => Self { corrupt: !is_base64(media), ..Self::default() },
            Part::Sealed(_) => Self::default(),
        }
    }
}

fn stand_in(arguments: &str) -> Option<String> {
    if matches!(arguments.trim(), "" | "null") {
        return Some("{}".to_owned());
    }
    // A full parse, because skipping over a string would let a lone surrogate through.
    let is_object = serde_json::from_str::<Map<String, Value>>(arguments).is_ok();
    (!is_object).then(|| Json::text(|json| json.field("invalid_arguments", arguments)))
}

fn is_base64(media: &Media) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b'+' | b'/' | b'=');
    !media.base64().is_empty() && media.base64().bytes().fold(true, |all, byte| all & legal(byte))
}
