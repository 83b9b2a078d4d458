use serde_json::Value;

/// The deepest nesting of JSON that a session stores: in a call's input, a result's details or session state.
pub const MAX_DEPTH: usize = 100;

/// Whether `value` is nested deeper than [`MAX_DEPTH`], so that a journal holding it could not be read again.
pub fn is_too_deep(value: &Value) -> bool {
    fn deeper(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room == 0 || items.iter().any(|item| deeper(item, room - 1)),
            Value::Object(map) => room == 0 || map.values().any(|item| deeper(item, room - 1)),
            _ => false,
        }
    }
    deeper(value, MAX_DEPTH)
}
