//! Rewrites JSON Schemas to what each target accepts. References are kept, so no rewrite can run away.

use std::{
    collections::{BTreeSet, HashMap},
    ptr::from_ref,
};

use serde_json::{Map, Value, json};

use super::{ids::legal_name, json::Json};
use crate::{dialect::Dialect, settings::OutputSchema};

type Node = Map<String, Value>;

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const NAMED_CHILDREN: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const CHILDREN: [&str; 7] =
    ["items", "prefixItems", "additionalProperties", "not", "allOf", "anyOf", "oneOf"];
/// How many references and unions to look through at the root.
const MAX_ROOT_DEPTH: usize = 8;

/// What both strict modes take. Other constraints move to the description.
const STRICT_KEYWORDS: [&str; 14] = [
    "type",
    "title",
    "description",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "enum",
    "const",
    "anyOf",
    "$ref",
    "$defs",
    "definitions",
    "format",
];
const OPENAI_KEYWORDS: [&str; 8] = [
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
];
const STRICT_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// A tool's arguments: always a plain object at the root, and not strict, so optional fields stay optional.
pub(super) fn parameters(schema: &Value, dialect: Dialect) -> Value {
    let mut root = flatten(schema, schema, 0, &mut HashMap::new());
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    portable(root.into(), dialect)
}

/// The schema with only the rewrites that lose nothing.
pub(super) fn portable(mut schema: Value, dialect: Dialect) -> Value {
    walk(&mut schema, &mut |node| {
        node.shift_remove("$schema");
        if has_type(node, "array") {
            node.entry("items").or_insert_with(|| json!({}));
        }
        if dialect == Dialect::Gemini {
            if let Some(value) = node.shift_remove("const") {
                node.insert("enum".into(), json!([value]));
            }
            isolate_reference(node);
            // Gemini may read an object's members in any order.
            let properties = node.get("properties").and_then(Value::as_object);
            if let Some(properties) = properties.filter(|properties| properties.len() > 1) {
                let names = properties.keys().map(String::as_str).collect();
                node.entry("propertyOrdering").or_insert(names);
            }
        }
    });
    schema
}

/// The schema for constrained decoding, or what rules that out. Whatever fits the result fits the original's shape.
pub(super) fn strict(schema: &Value, dialect: Dialect) -> Result<Value, &'static str> {
    let openai = dialect != Dialect::Anthropic;
    let mut obstacle = (!openai && is_recursive(schema)).then_some("is recursive");
    let mut strict = portable(schema.clone(), dialect);
    if let Some(Value::Object(named)) = resolve(schema, schema.get("$ref")).cloned()
        && let Some(root) = strict.as_object_mut()
    {
        root.shift_remove("$ref");
        root.extend(named);
    }
    if openai && (strict["type"] != "object" || UNIONS.iter().any(|key| strict.get(key).is_some()))
    {
        return Err("is not a plain object at its root");
    }
    walk(&mut strict, &mut |node| obstacle = tighten(node, openai).err().or(obstacle));
    obstacle.map_or(Ok(strict), Err)
}

/// Writes the members by which both OpenAI dialects take an output schema.
pub(super) fn openai_format(json: &mut Json, output: &OutputSchema, dialect: Dialect) {
    let strict = strict(&output.schema, dialect).ok();
    json.field("name", legal_name(&output.name));
    json.field("strict", strict.is_some());
    json.field("schema", strict.unwrap_or_else(|| portable(Value::clone(&output.schema), dialect)));
}

fn tighten(node: &mut Node, openai: bool) -> Result<(), &'static str> {
    if let Some(options) = node.shift_remove("oneOf") {
        node.insert("anyOf".into(), options);
    }
    match node.shift_remove("allOf") {
        Some(Value::Array(one)) if one.len() == 1 => _ = node.insert("anyOf".into(), one.into()),
        Some(_) => return Err("has an `allOf`"),
        None => {}
    }
    if node.contains_key("prefixItems") || node.get("items").is_some_and(Value::is_array) {
        return Err("has a tuple");
    }
    if !["type", "anyOf", "$ref", "enum", "const"].iter().any(|&key| node.contains_key(key)) {
        return Err("has a value of any type");
    }
    if has_type(node, "object") {
        let names = node.get("properties").and_then(Value::as_object);
        let names: Option<Vec<_>> = names.map(|names| names.keys().cloned().collect());
        let extra = node.insert("additionalProperties".into(), false.into());
        let open = extra.map_or(names.is_none(), |extra| extra != false);
        if open || node.contains_key("patternProperties") {
            return Err("has an object with free keys");
        }
        node.entry("properties").or_insert_with(|| json!({}));
        if openai {
            node.insert("required".into(), names.unwrap_or_default().into());
        }
    }
    describe_constraints(node, openai);
    isolate_reference(node);
    Ok(())
}

fn describe_constraints(node: &mut Node, openai: bool) {
    let mut notes = Vec::new();
    node.retain(|key, value| {
        let keep = match key.as_str() {
            "format" => STRICT_FORMATS.iter().any(|format| value == format),
            key => STRICT_KEYWORDS.contains(&key) || openai && OPENAI_KEYWORDS.contains(&key),
        };
        if !keep && !key.starts_with('$') {
            notes.push(format!("{key}: {value}"));
        }
        keep
    });
    if !notes.is_empty() {
        notes.sort();
        let text = node.get("description").and_then(Value::as_str).unwrap_or_default();
        let text = format!("{text} ({})", notes.join(", "));
        node.insert("description".into(), text.trim_start().into());
    }
}

/// Nothing may stand beside a `$ref`.
fn isolate_reference(node: &mut Node) {
    if node.keys().any(|key| !key.starts_with('$'))
        && !node.contains_key("anyOf")
        && let Some(reference) = node.shift_remove("$ref")
    {
        node.insert("anyOf".into(), json!([{ "$ref": reference }]));
    }
}

fn has_type(node: &Node, name: &str) -> bool {
    node.get("type")
        .is_some_and(|kind| kind == name || list(Some(kind)).iter().any(|one| one == name))
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Visits every schema within `schema`, parents first, and never a property that is only named like a keyword.
fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Node)) {
    if *schema == true {
        *schema = json!({});
    }
    let Some(node) = schema.as_object_mut() else { return };
    visit(node);
    for (key, value) in node {
        match value {
            Value::Object(named) if NAMED_CHILDREN.contains(&key.as_str()) => {
                named.values_mut().for_each(|child| walk(child, visit));
            }
            _ if !CHILDREN.contains(&key.as_str()) => {}
            Value::Bool(_) if key == "additionalProperties" => {}
            Value::Array(children) => children.iter_mut().for_each(|child| walk(child, visit)),
            child => walk(child, visit),
        }
    }
}

fn resolve<'a>(root: &'a Value, reference: Option<&Value>) -> Option<&'a Value> {
    root.pointer(reference?.as_str()?.strip_prefix('#')?)
}

/// Folds a root's reference and unions into one object that accepts whatever any of them does.
///
/// A schema gives its properties once, however often it is named. After that `seen` has what it requires.
fn flatten(
    schema: &Value,
    root: &Value,
    depth: usize,
    seen: &mut HashMap<*const Value, Node>,
) -> Node {
    if let Some(known) = seen.get(&from_ref(schema)) {
        return known.clone();
    }
    let required = |node: &Node| {
        node.get_key_value("required")
            .map(|(key, names)| (key.clone(), names.clone()))
            .into_iter()
            .collect()
    };
    let mut node = schema.as_object().cloned().unwrap_or_default();
    node.retain(|key, _| key != "$ref" && !UNIONS.contains(&key.as_str()));
    seen.insert(schema, required(&node));
    if depth == MAX_ROOT_DEPTH {
        return node;
    }
    let named = resolve(root, schema.get("$ref"));
    let groups = named.into_iter().chain(list(schema.get("allOf"))).map(std::slice::from_ref);
    for options in groups.chain([list(schema.get("anyOf")), list(schema.get("oneOf"))]) {
        let options: Vec<_> =
            options.iter().map(|option| flatten(option, root, depth + 1, seen)).collect();
        merge(&mut node, &options);
    }
    seen.insert(schema, required(&node));
    node
}

/// Gives `node` the properties of every option, and requires those that they all require.
fn merge(node: &mut Node, options: &[Node]) {
    let mut required = list(node.get("required")).to_vec();
    for name in list(options.first().and_then(|option| option.get("required"))) {
        let by_all = options.iter().all(|option| list(option.get("required")).contains(name));
        if by_all && !required.contains(name) {
            required.push(name.clone());
        }
    }
    if !required.is_empty() {
        node.insert("required".into(), required.into());
    }
    for (name, schema) in
        options.iter().filter_map(|option| option.get("properties")?.as_object()).flatten()
    {
        let Value::Object(properties) = node.entry("properties").or_insert_with(|| json!({}))
        else {
            return;
        };
        let known = properties.entry(name).or_insert_with(|| schema.clone());
        if known == schema || list(known.get("anyOf")).contains(schema) {
            continue;
        }
        match known.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(options) => options.push(schema.clone()),
            None => *known = json!({ "anyOf": [known.take(), schema] }),
        }
    }
}

/// Searches with a stack of its own, since a chain of references can be as long as the schema.
fn is_recursive(root: &Value) -> bool {
    let references = |schema: &Value| {
        let mut found = Vec::new();
        walk(&mut schema.clone(), &mut |node| {
            node.retain(|key, _| key != "$defs" && key != "definitions");
            found.extend(resolve(root, node.get("$ref")));
        });
        found
    };
    let (mut entered, mut cleared) = (BTreeSet::from([from_ref(root)]), BTreeSet::new());
    let mut path = vec![(from_ref(root), references(root))];
    while let Some((schema, unvisited)) = path.last_mut() {
        match unvisited.pop() {
            Some(named) if entered.insert(named) => path.push((named, references(named))),
            Some(named) if cleared.contains(&from_ref(named)) => {}
            Some(_) => return true,
            None => {
                cleared.insert(*schema);
                path.pop();
            }
        }
    }
    false
}
