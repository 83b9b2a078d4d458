//! What each service asks of a JSON Schema.

use serde_json::{Map, Value};

use crate::server::refusal::{Refusal, ensure};

type Node = Map<String, Value>;

fn walk(schema: &Value, check: fn(&Node) -> Result<(), Refusal>) -> Result<(), Refusal> {
    let Some(node) = schema.as_object() else { return Ok(()) };
    check(node)?;
    for (key, value) in node {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(children)) => {
                children.values().try_for_each(|child| walk(child, check))?;
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(children)) => {
                children.iter().try_for_each(|child| walk(child, check))?;
            }
            ("items" | "additionalProperties", child) => walk(child, check)?,
            _ => {}
        }
    }
    Ok(())
}

fn lacks(node: &Node, keys: &[&str]) -> Result<(), Refusal> {
    for key in keys {
        ensure!(!node.contains_key(*key), "Invalid schema: '{key}' is not permitted here");
    }
    Ok(())
}

fn closed(node: &Node) -> Result<(), Refusal> {
    let object =
        node.get("type").is_some_and(|kind| kind == "object") || node.contains_key("properties");
    ensure!(
        !object || node.get("additionalProperties") == Some(&Value::Bool(false)),
        "Invalid schema: 'additionalProperties' is required to be supplied and to be false"
    );
    Ok(())
}

pub(super) fn object_root(schema: &Value) -> Result<(), Refusal> {
    ensure!(schema["type"] == "object", "Invalid schema: the root must have 'type: \"object\"'");
    schema.as_object().map_or(Ok(()), |root| lacks(root, &["anyOf", "oneOf", "allOf"]))
}

pub(super) fn anthropic_strict(schema: &Value) -> Result<(), Refusal> {
    const REFUSED: [&str; 12] = [
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "maxItems",
        "uniqueItems",
        "minContains",
        "maxContains",
        "minProperties",
        "maxProperties",
        "oneOf",
    ];
    walk(schema, |node| closed(node).and_then(|()| lacks(node, &REFUSED)))
}

pub(super) fn openai_strict(schema: &Value) -> Result<(), Refusal> {
    object_root(schema)?;
    walk(schema, |node| {
        closed(node)?;
        lacks(node, &["oneOf", "allOf", "not", "if"])?;
        ensure!(
            !node.contains_key("$ref") || node.len() == 1,
            "Invalid schema: $ref cannot have keywords beside it"
        );
        let typed =
            ["type", "$ref", "anyOf", "enum", "const"].iter().any(|key| node.contains_key(*key));
        ensure!(typed, "Invalid schema: schema must have a 'type' key");
        let array = node.get("type").is_some_and(|kind| kind == "array");
        ensure!(!array || node.contains_key("items"), "Invalid schema: array schema missing items");
        let required = node.get("required").and_then(Value::as_array);
        for name in
            node.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys)
        {
            ensure!(
                required.is_some_and(|required| required.iter().any(|listed| listed == name)),
                "Invalid schema: 'required' must include every key in properties. Missing '{name}'"
            );
        }
        Ok(())
    })
}

/// The OpenAPI subset of Gemini's `parameters`.
pub(super) fn gemini_subset(schema: &Value) -> Result<(), Refusal> {
    walk(schema, |node| {
        let union = node.get("type").is_some_and(Value::is_array);
        ensure!(!union, "Invalid JSON payload received. Proto field \"type\" is not repeating");
        lacks(node, &["$schema", "$ref", "const", "oneOf", "allOf"])
    })
}
