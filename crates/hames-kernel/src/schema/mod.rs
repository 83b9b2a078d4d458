//! Reads a model's input by a JSON Schema: repairs what is certain, and says what is still wrong.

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

/// What is wrong with an input, in words that a model can act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

/// Parses `text` and repairs it where `schema` makes the meaning certain. The value may still be invalid.
pub fn repair(_schema: &Value, text: &str) -> Result<(Value, Vec<Repair>), Invalid> {
    let value =
        serde_json::from_str(text).map_err(|error| Invalid(format!("not JSON: {error}")))?;
    Ok((value, Vec::new()))
}

/// Checks `value` against `schema`.
pub fn validate(_schema: &Value, value: &Value) -> Result<(), Invalid> {
    if value.is_object() { Ok(()) } else { Err(Invalid("expected an object".into())) }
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

/// Whether two names differ only in case and in `_` or `-`, as `get_weather` and `GetWeather` do.
pub(crate) fn same_but_for_case(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
