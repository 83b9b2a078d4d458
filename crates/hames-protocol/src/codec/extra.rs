//! [`Settings::extra_body`](crate::Settings::extra_body).

use bytes::Bytes;
use serde_json::{Map, Value};

use super::invalid;
use crate::error::Error;

pub(super) fn merge(body: &[u8], extra: &Map<String, Value>) -> Result<Bytes, Error> {
    let unreadable =
        |error| invalid(format!("`extra_body` cannot be merged into the request: {error}"));
    let mut body = serde_json::from_slice(body).map_err(unreadable)?;
    merge_members(&mut body, extra);
    Ok(serde_json::to_vec(&body).map_err(unreadable)?.into())
}

fn merge_members(object: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (key, value) in extra {
        match (object.get_mut(key), value) {
            (Some(Value::Object(inner)), Value::Object(more)) => merge_members(inner, more),
            (_, Value::Null) => _ = object.shift_remove(key),
            _ => _ = object.insert(key.clone(), value.clone()),
        }
    }
}
