//! Values that servers send in more than one shape. The usual shape costs nothing extra.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, Visitor},
};
use serde_json::{Value, json, value::RawValue};

use super::text::Text;

/// A count or index, also as `"5"` or `5.0`. One that makes no sense, such as a negative count, is absent.
pub(super) fn number<'de, D: Deserializer<'de>, T: TryFrom<i128>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    struct Number;

    impl Visitor<'_> for Number {
        type Value = Option<i128>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a number")
        }

        fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
            Ok(Some(number.into()))
        }

        fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
            Ok(Some(number.into()))
        }

        fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
            Ok(number.is_finite().then_some(number as i128))
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
            text.parse().map_or(Ok(None), |number| self.visit_f64(number))
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }
    }

    Ok(deserializer.deserialize_any(Number)?.and_then(|number| number.try_into().ok()))
}

/// OpenRouter's `cost`. Other servers put other things under that name.
pub(super) fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_f64().filter(|&dollars| dollars > 0.0))
}

/// An id, also as a number.
pub(super) fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(id) => Some(id),
        Value::Number(id) => Some(id.to_string()),
        _ => None,
    })
}

/// A call's arguments, as a string of JSON or as the object itself.
pub(super) fn arguments<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Text>, D::Error> {
    match Option::<&RawValue>::deserialize(deserializer)?.map(RawValue::get) {
        Some(string) if string.starts_with('"') => {
            serde_json::from_str(string).map_err(D::Error::custom)
        }
        other => Ok(other.map(Text::from)),
    }
}

/// Parses `json`, which should have a list of parts at each of `pointers`. If that fails, a lone part or a bare
/// string is put right in `spare`.
pub(super) fn with_parts<'a, T: Deserialize<'a>>(
    json: &'a str,
    pointers: &[&str],
    spare: &'a mut String,
) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|error| {
        *spare = list_parts(json, pointers).ok_or(error)?;
        serde_json::from_str(spare)
    })
}

#[cold]
fn list_parts(json: &str, pointers: &[&str]) -> Option<String> {
    let mut root: Value = serde_json::from_str(json).ok()?;
    for pointer in pointers {
        let Some(value) = root.pointer_mut(pointer).filter(|value| !value.is_null()) else {
            continue;
        };
        let parts = match value.take() {
            Value::Array(parts) => parts,
            part => vec![part],
        };
        let typed = |part: Value| if part.is_string() { json!({"text": part}) } else { part };
        *value = parts.into_iter().map(typed).collect();
    }
    Some(root.to_string())
}

/// An `error` member, unless it is the blank one that some servers put in every frame.
pub(super) fn error(member: Option<&RawValue>) -> Option<&str> {
    let is_filler = |json: &str| serde_json::from_str(json).is_ok_and(|error| is_blank(&error));
    member.map(RawValue::get).filter(|json| !is_filler(json))
}

pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(members) => members.values().all(is_blank),
    }
}
