//! A tool's JSON Schema as a TypeScript signature. The descriptions are left out: the model has them already.

use hames_protocol::ToolSpec;
use serde_json::Value;

/// References can recurse and fan out, so both the depth and the work are capped. What is beyond is `any`.
const MAX_DEPTH: usize = 8;
const MAX_NODES: usize = 500;

pub(super) fn of(tool: &ToolSpec) -> String {
    let access = match tool.name() {
        name if is_identifier(name) => format!(".{name}"),
        name => format!("[{}]", Value::from(name)),
    };
    let input = Writer { root: tool.schema(), nodes: 0 }.write(tool.schema(), 0);
    format!("tools{access}(input: {input}): Promise<string>")
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

struct Writer<'a> {
    root: &'a Value,
    nodes: usize,
}

impl Writer<'_> {
    fn write(&mut self, schema: &Value, depth: usize) -> String {
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return "any".into();
        }
        let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        if let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) {
            return self.write(target, depth + 1);
        }
        if let Some(value) = schema.get("const") {
            return value.to_string();
        }
        if let Some(values) = schema["enum"].as_array() {
            return values.iter().map(Value::to_string).collect::<Vec<_>>().join(" | ");
        }
        for (key, joint) in [("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")] {
            if let (Some(parts), None) = (schema[key].as_array(), schema.get("properties")) {
                let parts: Vec<_> = parts.iter().map(|part| self.write(part, depth + 1)).collect();
                return parts.join(joint);
            }
        }
        let types = match &schema["type"] {
            Value::Array(types) => types.as_slice(),
            one => std::slice::from_ref(one),
        };
        let types: Vec<_> = types.iter().map(|it| self.typed(it.as_str(), schema, depth)).collect();
        types.join(" | ")
    }

    fn typed(&mut self, kind: Option<&str>, schema: &Value, depth: usize) -> String {
        match (kind, schema["properties"].as_object()) {
            (Some("integer" | "number"), _) => "number".into(),
            (Some(kind @ ("string" | "boolean" | "null")), _) => kind.into(),
            (Some("array"), _) => format!("Array<{}>", self.write(&schema["items"], depth + 1)),
            (_, Some(properties)) => {
                let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
                let fields = properties.iter().map(|(name, field)| {
                    let optional = if required.iter().any(|it| it == name) { "" } else { "?" };
                    let name = if is_identifier(name) {
                        name.clone()
                    } else {
                        Value::from(&**name).to_string()
                    };
                    format!("{name}{optional}: {}", self.write(field, depth + 1))
                });
                format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
            (Some("object"), None) => {
                format!(
                    "Record<string, {}>",
                    self.write(&schema["additionalProperties"], depth + 1)
                )
            }
            _ => "any".into(),
        }
    }
}
