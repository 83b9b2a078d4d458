//! Rewrites a server's schema to one that every provider accepts: valid JSON Schema 2020-12 with plain field names.

use std::collections::BTreeMap;

use hames_tools::schema::{Validator, for_each_subschema, upgrade};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use crate::{names, wire::items};

type Keywords = Map<String, Value>;

/// How many malformed keywords are removed before a schema is given up.
const MAX_REMOVALS: usize = 64;

pub(crate) struct Rewritten {
    pub(crate) schema: Value,
    /// The server's name for each field that the model knows by another.
    pub(crate) original_names: BTreeMap<String, String>,
}

/// A constraint that cannot be read is left to the server, which checks its own input.
pub(crate) fn rewrite(listed: &Value) -> Result<Rewritten, String> {
    let mut schema = match listed {
        Value::Null | Value::Bool(true) => json!({}),
        Value::Array(none) if none.is_empty() => json!({}),
        Value::String(json) => serde_json::from_str(json).unwrap_or_default(),
        schema => schema.clone(),
    };
    let root = schema.as_object_mut().ok_or("its `inputSchema` is not an object")?;
    // OpenAI refuses these at the root.
    root.retain(|keyword, _| !matches!(&**keyword, "enum" | "const" | "not"));
    let mut renamed = BTreeMap::new();
    for_each_subschema(&mut schema, &mut |keywords| {
        correct_slips(keywords);
        let names =
            keywords.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        renamed.extend(names.filter_map(|name| Some((name.clone(), names::field(name)?))));
    });
    upgrade(&mut schema);
    for_each_subschema(&mut schema, &mut |keywords| rename(keywords, &renamed));
    remove_malformed(&mut schema)?;
    if !schema["type"].is_null() && !items(&schema["type"]).contains(&"object".into()) {
        return Err("its `inputSchema` does not describe an object".into());
    }
    schema["type"] = "object".into();
    Ok(Rewritten {
        schema,
        original_names: renamed.into_iter().map(|(old, new)| (new, old)).collect(),
    })
}

/// Renames keys at any depth. A new name holds a hash of the old, so no other key can be mistaken for it.
pub(crate) fn rename_keys(value: &mut Value, names: &BTreeMap<String, String>) {
    match value {
        Value::Object(object) if !names.is_empty() => {
            rename_own_keys(object, names);
            object.values_mut().for_each(|member| rename_keys(member, names));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rename_keys(item, names)),
        _ => {}
    }
}

fn rename_own_keys(object: &mut Keywords, names: &BTreeMap<String, String>) {
    let members = std::mem::take(object).into_iter();
    *object =
        members.map(|(key, member)| (names.get(&key).cloned().unwrap_or(key), member)).collect();
}

fn correct_slips(keywords: &mut Keywords) {
    // Serialisers write null for a keyword that is not set.
    keywords.retain(|keyword, value| {
        let is_unset = value.is_null() && !matches!(&**keyword, "const" | "default");
        // OpenAI reads patterns with an engine that has no Unicode classes.
        let is_refused = keyword == "pattern"
            && value.as_str().is_some_and(|it| it.contains("\\p{") || it.contains("\\P{"));
        !is_unset && !is_refused && keyword != "$schema"
    });
    let types = keywords.get("type").map(|types| items(types).iter().map(json_type).collect());
    match types {
        Some(Some::<Vec<_>>(types)) if types.len() == 1 => keywords["type"] = types[0].into(),
        Some(Some(types)) if !types.is_empty() => keywords["type"] = distinct(types).into(),
        Some(_) => keywords.retain(|keyword, _| keyword != "type"),
        None => {}
    }
    let listed = keywords.get("required").map(items).unwrap_or_default();
    let mut required: Vec<String> =
        listed.iter().filter_map(|it| Some(it.as_str()?.into())).collect();
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        for (name, property) in properties {
            // Draft 3 marks the property itself.
            if property["required"] == true {
                required.push(name.clone());
            }
            if !property.is_object() && !property.is_boolean() {
                *property =
                    json_type(property).map_or_else(|| json!({}), |name| json!({"type": name}));
            }
        }
    }
    match required.is_empty() {
        true => keywords.retain(|keyword, _| keyword != "required"),
        false => _ = keywords.insert("required".into(), distinct(required).into()),
    }
}

fn distinct<T: Ord + Clone>(mut items: Vec<T>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

/// The JSON type that a name from any common language means.
fn json_type(name: &Value) -> Option<&'static str> {
    Some(match &*name.as_str().or(name.is_null().then_some("null"))?.to_ascii_lowercase() {
        "string" | "str" | "text" => "string",
        "integer" | "int" | "long" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" => "array",
        "object" | "dict" | "map" => "object",
        "null" | "none" if name.is_string() => "null",
        _ => return None,
    })
}

fn rename(keywords: &mut Keywords, names: &BTreeMap<String, String>) {
    let mut has_new_names = false;
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("$ref", Value::String(target)) if target.starts_with("#/") => {
                *target = moved_pointer(target, names)
            }
            _ if names.is_empty() => {}
            ("properties", Value::Object(properties)) => {
                for (name, property) in
                    properties.iter_mut().filter(|(name, _)| names.contains_key(*name))
                {
                    has_new_names = true;
                    if let Value::Object(property) = property {
                        let about =
                            property.get("description").and_then(Value::as_str).unwrap_or_default();
                        property.insert(
                            "description".into(),
                            format!("`{name}`. {about}").trim_end().into(),
                        );
                    }
                }
                rename_own_keys(properties, names);
            }
            ("dependentSchemas" | "dependentRequired" | "dependencies", Value::Object(rules)) => {
                rename_own_keys(rules, names);
                rules.values_mut().for_each(|list| rename_listed(list, names));
            }
            ("required", list) => rename_listed(list, names),
            ("const" | "enum" | "default" | "examples", value) => rename_keys(value, names),
            _ => {}
        }
    }
    keywords.retain(|keyword, _| !(has_new_names && keyword == "propertyNames"));
}

fn rename_listed(list: &mut Value, names: &BTreeMap<String, String>) {
    for name in list.as_array_mut().into_iter().flatten() {
        if let Some(new) = name.as_str().and_then(|name| names.get(name)) {
            *name = new.as_str().into();
        }
    }
}

/// Where a pointer's target is, now that fields are renamed and tuples are in `prefixItems`.
fn moved_pointer(pointer: &str, names: &BTreeMap<String, String>) -> String {
    let mut steps: Vec<_> = pointer.split('/').collect();
    for at in 1..steps.len() {
        let name =
            percent_decode_str(steps[at]).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
        match (steps[at - 1], names.get(&name)) {
            ("properties", Some(new)) => steps[at] = new,
            ("items", _) if name.parse::<usize>().is_ok() => steps[at - 1] = "prefixItems",
            _ => {}
        }
    }
    steps.join("/")
}

fn remove_malformed(schema: &mut Value) -> Result<(), String> {
    for _ in 0..MAX_REMOVALS {
        let Err(error) = Validator::new(schema) else { return Ok(()) };
        let (holder, key) = error.pointer().rsplit_once('/').unwrap_or_default();
        let key = key.replace("~1", "/").replace("~0", "~");
        match (schema.pointer_mut(holder), key.parse::<usize>()) {
            (Some(Value::Object(holder)), _) if key != "$ref" && holder.contains_key(&key) => {
                holder.retain(|keyword, _| *keyword != key);
            }
            (Some(Value::Array(list)), Ok(index))
                if list.get(index).is_some_and(|it| *it != json!({})) =>
            {
                list[index] = json!({});
            }
            _ => return Err(error.to_string()),
        }
    }
    Err(format!("its `inputSchema` has more than {MAX_REMOVALS} malformed keywords"))
}
