//! Walks a schema, and rewrites the forms of older drafts.

use jsonschema::Draft;
use serde_json::{Map, Value};

/// Rewrites OpenAPI's `nullable`, a tuple in `items` and a boolean `exclusiveMinimum` to their forms in draft 2020-12.
pub fn upgrade(schema: &mut Value) {
    for_each_subschema(schema, &mut |keywords| read_older_forms(keywords, Draft::Draft202012));
}

/// Calls `visit` on the keywords of `schema`, and then on those of each schema within it.
pub fn for_each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|it| for_each_subschema(it, visit)),
        Value::Object(keywords) => {
            visit(keywords);
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    (
                        "const" | "enum" | "default" | "example" | "examples" | "dependentRequired",
                        _,
                    ) => {}
                    (
                        "properties" | "patternProperties" | "$defs" | "definitions"
                        | "dependentSchemas" | "dependencies",
                        Value::Object(named),
                    ) => named.values_mut().for_each(|it| for_each_subschema(it, visit)),
                    (_, value) => for_each_subschema(value, visit),
                }
            }
        }
        _ => {}
    }
}

/// Rewrites the forms from OpenAPI and older drafts that tools use without saying so.
pub(super) fn read_older_forms(keywords: &mut Map<String, Value>, draft: Draft) {
    if keywords.get("nullable").is_some_and(|it| it == true) {
        for (keyword, null) in [("type", Value::from("null")), ("enum", Value::Null)] {
            match keywords.get_mut(keyword) {
                Some(Value::Array(allowed)) if !allowed.contains(&null) => allowed.push(null),
                Some(one) if one.is_string() && *one != null => {
                    *one = vec![one.take(), null].into()
                }
                _ => {}
            }
        }
    }
    if draft == Draft::Draft202012 && keywords.get("items").is_some_and(Value::is_array) {
        for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
            let value = keywords.shift_remove(old);
            keywords.extend(value.map(|value| (new.into(), value)));
        }
    }
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if draft != Draft::Draft4 && keywords.get(flag).is_some_and(Value::is_boolean) {
            let value = keywords
                .shift_remove(flag)
                .filter(|it| it == true)
                .and_then(|_| keywords.remove(bound));
            keywords.extend(value.map(|value| (flag.into(), value)));
        }
    }
}
