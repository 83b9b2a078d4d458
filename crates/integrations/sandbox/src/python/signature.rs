//! A tool's JSON Schema as a Python signature. The model has the whole schema already, so only the top level is shown.

use hames_protocol::ToolSpec;
use serde_json::Value;

pub(super) fn of(tool: &ToolSpec) -> String {
    let schema = tool.schema();
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let default = if required.iter().any(|it| it == name) { "" } else { " = ..." };
        format!("{name}: {}{default}", type_of(field))
    });
    let access = match tool.name() {
        name if name.contains('-') || name.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("[{}]", Value::from(name))
        }
        name => format!(".{name}"),
    };
    format!("await tools{access}({}) -> str", fields.collect::<Vec<_>>().join(", "))
}

fn type_of(field: &Value) -> String {
    let name = |kind: &Value| match kind.as_str() {
        Some("string") => "str",
        Some("integer") => "int",
        Some("number") => "float",
        Some("boolean") => "bool",
        Some("array") => "list",
        Some("object") => "dict",
        Some("null") => "None",
        _ => "Any",
    };
    match &field["type"] {
        Value::Array(kinds) => kinds.iter().map(name).collect::<Vec<_>>().join(" | "),
        kind => name(kind).into(),
    }
}
