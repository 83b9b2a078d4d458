//! What the kernel and the tool layer agree on about a call's JSON.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The deepest nesting of JSON that a session stores.
pub const MAX_DEPTH: usize = 100;

/// One change made to a call before it ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// The field, such as `items[0].size`. Empty for the call as a whole.
    pub path: String,
    /// What was done.
    pub change: String,
}

/// Whether `value` is nested deeper than [`MAX_DEPTH`], so that a journal holding it could not be read again.
pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn deeper(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room == 0 || items.iter().any(|item| deeper(item, room - 1)),
            Value::Object(map) => room == 0 || map.values().any(|item| deeper(item, room - 1)),
            _ => false,
        }
    }
    deeper(value, MAX_DEPTH)
}

/// Whether two names differ only in case and in `_` or `-` between words, as `get_weather` and `GetWeather` do.
///
/// Anywhere else those marks carry meaning: `-date` is not `date`, and `1-2` is not `12`.
pub fn same_but_for_case(one: &str, other: &str) -> bool {
    fn letters(name: &[u8]) -> impl Iterator<Item = u8> {
        let joins = move |at: usize| {
            let around = at.checked_sub(1).and_then(|before| name.get(before..at + 2));
            matches!(around, Some([before, b'_' | b'-', after])
                if before.is_ascii_alphabetic() && after.is_ascii_alphanumeric())
        };
        let kept = name.iter().enumerate().filter(move |&(at, _)| !joins(at));
        kept.map(|(_, letter)| letter.to_ascii_lowercase())
    }
    letters(one.as_bytes()).eq(letters(other.as_bytes()))
}
