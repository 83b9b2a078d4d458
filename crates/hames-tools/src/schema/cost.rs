//! What checking a value would cost, worked out first because references can multiply it.

use std::{collections::HashMap, ptr::from_ref};

use hames_kernel::MAX_DEPTH;
use serde_json::Value;

use super::node::Node;

/// How many schemas may be open at once: five for each level of the deepest value that a session stores.
const MAX_NESTING: usize = 5 * MAX_DEPTH;

/// The steps that listing every fault under every alternative takes. `None` if checking could exhaust the stack.
///
/// Deciding validity is cheap, but the list for a recursive union doubles with each level of the value.
pub(super) fn of_listing_faults(schema: &Value, value: &Value) -> Option<u64> {
    Estimate { root: schema, known: HashMap::new() }.steps(schema, value, 0)
}

/// The size of `value`, in steps of copying it.
pub(super) fn size(value: &Value) -> u64 {
    1 + match value {
        Value::String(text) => text.len() as u64 / 256,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(object) => object.values().map(size).sum(),
        _ => 0,
    }
}

struct Estimate<'a> {
    root: &'a Value,
    /// The steps for each value under each schema that a reference leads to.
    known: HashMap<(*const Value, *const Value), u64>,
}

impl<'a> Estimate<'a> {
    fn steps(&mut self, schema: &'a Value, value: &Value, nesting: usize) -> Option<u64> {
        let Some(node) = schema.as_object().map(Node) else { return Some(1) };
        let nesting = Some(nesting + 1).filter(|it| *it <= MAX_NESTING)?;
        // The fault of each alternative holds a copy of the value.
        let alternatives = (node.list("anyOf").len() + node.list("oneOf").len()) as u64;
        let mut total =
            if alternatives == 0 { 1 } else { alternatives.saturating_mul(size(value)) };
        for (schema, part) in applied(node, value) {
            total = total.saturating_add(self.steps(schema, part, nesting)?);
        }
        if let Some(target) = node.target(self.root) {
            let key = (from_ref(target), from_ref(value));
            if !self.known.contains_key(&key) {
                // A reference that comes back to itself on the same value is not followed again.
                self.known.insert(key, 0);
                let steps = self.steps(target, value, nesting)?;
                self.known.insert(key, steps);
            }
            total = total.saturating_add(self.known[&key]);
        }
        Some(total)
    }
}

/// Each subschema of `node` that may be applied, with what it is applied to.
fn applied<'s, 'v>(node: Node<'s>, value: &'v Value) -> Vec<(&'s Value, &'v Value)> {
    let each = |keywords: &'static [&str]| keywords.iter().filter_map(move |it| node.get(it));
    let lists = each(&["allOf", "anyOf", "oneOf"]).filter_map(Value::as_array).flatten();
    let dependent = each(&["dependentSchemas", "dependencies"]).filter_map(Value::as_object);
    let in_place = lists
        .chain(each(&["not", "if", "then", "else"]))
        .chain(dependent.flat_map(|it| it.values()));
    let mut pairs: Vec<_> = in_place.map(|schema| (schema, value)).collect();
    for (key, member) in value.as_object().into_iter().flatten() {
        let schemas =
            node.member(key).into_iter().chain(each(&["unevaluatedProperties", "propertyNames"]));
        pairs.extend(schemas.map(|schema| (schema, member)));
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        let schemas = node.item(index).into_iter().chain(each(&["contains", "unevaluatedItems"]));
        pairs.extend(schemas.map(|schema| (schema, item)));
    }
    pairs
}
