//! A Rust type as a tool's parameters.

use std::any::TypeId;

use hames_kernel::BoxError;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Serde quotes the whole of a value that it refuses.
const MAX_FAULT: usize = 400;

/// The schema that a model is shown for `A`. Only recursive types are left as references.
pub(crate) fn schema_of<A: JsonSchema + 'static>() -> Value {
    if is_unit::<A>() {
        return json!({"type": "object", "properties": {}, "additionalProperties": false});
    }
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    schema.to_value()
}

pub(crate) fn read<A: DeserializeOwned + 'static>(input: &Value) -> Result<A, BoxError> {
    let input = if is_unit::<A>() { &Value::Null } else { input };
    serde_path_to_error::deserialize(input).map_err(describe)
}

fn is_unit<A: 'static>() -> bool {
    TypeId::of::<A>() == TypeId::of::<()>()
}

fn describe(error: serde_path_to_error::Error<serde_json::Error>) -> BoxError {
    let mut text = match error.path().iter().len() {
        0 => error.inner().to_string(),
        _ => format!("`{}`: {}", error.path(), error.inner()),
    };
    if text.len() > MAX_FAULT {
        // The path comes first and what was expected comes last.
        let start = text.floor_char_boundary(MAX_FAULT / 2);
        text.replace_range(start..text.ceil_char_boundary(text.len() - MAX_FAULT / 2), "…");
    }
    text.into()
}
