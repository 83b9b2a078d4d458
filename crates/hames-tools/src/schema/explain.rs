//! From the validator's errors to the faults that a model is told of.

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::{
    fault::{Fault, Problem, closest, excerpt},
    node::Node,
    repair::has_its_tags,
    shape::Shape,
};

/// How many errors of one alternative are compared, to find the alternative that was meant.
const MAX_READ: usize = 50;

/// The faults of `input` that `errors` stand for. Of a union, only the closest alternative's are kept.
pub(super) fn faults<'a>(
    schema: &'a Value,
    input: &'a Value,
    errors: &[ValidationError<'_>],
) -> Vec<Fault<'a>> {
    let mut found: Vec<Fault<'a>> = Vec::new();
    for error in errors.iter().take(MAX_READ) {
        let at = input.pointer(error.instance_path().as_str()).unwrap_or(input);
        match error.kind() {
            // A value of the wrong kind has no other fault worth naming.
            _ if found.iter().any(|fault| fault.is_wrong_kind(at)) => {}
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } if !context.is_empty() => {
                found.extend(closest(
                    at,
                    context.iter().map(|it| faults(schema, input, it)).collect(),
                ));
            }
            _ => found.extend(
                in_own_words(schema, at, error)
                    .unwrap_or_else(|| vec![in_validators_words(error).at(at)]),
            ),
        }
    }
    found
}

fn in_own_words<'a>(
    schema: &'a Value,
    at: &'a Value,
    error: &ValidationError<'_>,
) -> Option<Vec<Fault<'a>>> {
    let (holder, keyword) = error.schema_path().as_str().rsplit_once('/')?;
    let node = schema.pointer(holder).and_then(Value::as_object).map(Node);
    let node = node.filter(|node| node.get(keyword).is_some());
    let limit = |words, unit| Some(Problem::Limit(words, node?.get(keyword)?.as_number()?, unit));
    let unknown = |keys: &mut dyn Iterator<Item = &String>| {
        keys.take(MAX_READ).map(|key| Some(Problem::Unknown(node?).at(at.get(key)?))).collect()
    };
    let problem = match error.kind() {
        Kind::Type { .. } | Kind::Enum { .. } | Kind::Constant { .. } => {
            Problem::Expected(node?.wants())
        }
        Kind::Required { property } => Problem::Missing(property.as_str()?.into(), node?),
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            return unknown(&mut unexpected.iter());
        }
        Kind::FalseSchema if keyword == "additionalProperties" => {
            return unknown(&mut at.as_object()?.keys());
        }
        Kind::FalseSchema | Kind::Not { .. } => Problem::Forbidden,
        Kind::Minimum { .. } => limit("at least", "")?,
        Kind::Maximum { .. } => limit("at most", "")?,
        Kind::ExclusiveMinimum { .. } => limit("more than", "")?,
        Kind::ExclusiveMaximum { .. } => limit("less than", "")?,
        Kind::MultipleOf { .. } => limit("a multiple of", "")?,
        Kind::MinLength { .. } => limit("at least", " characters")?,
        Kind::MaxLength { .. } => limit("at most", " characters")?,
        Kind::MinItems { .. } => limit("at least", " items")?,
        Kind::MaxItems { .. } => limit("at most", " items")?,
        Kind::MinProperties { .. } => limit("at least", " fields")?,
        Kind::MaxProperties { .. } => limit("at most", " fields")?,
        Kind::Pattern { .. } => Problem::Pattern(node?.get(keyword)?.as_str()?),
        Kind::UniqueItems => Problem::Repeats,
        Kind::OneOfMultipleValid { .. } => Problem::Ambiguous,
        Kind::Contains => {
            let wanted = node?.get("contains")?.to_string();
            Problem::Other(format!("expected an item that fits {}", excerpt(&wanted)))
        }
        Kind::PropertyNames { error } => {
            let name = excerpt(error.instance().as_str()?);
            Problem::Other(format!("the field name `{name}` is not allowed: {}", shortened(error)))
        }
        _ => return None,
    };
    Some(vec![problem.at(at)])
}

fn in_validators_words(error: &ValidationError<'_>) -> Problem<'static> {
    Problem::Other(shortened(error))
}

fn shortened(error: &ValidationError<'_>) -> String {
    let mut text = error.masked_with("it").to_string();
    text.truncate(text.floor_char_boundary(200));
    text
}

/// The first part of `value` that has the wrong type or lacks a field, found without trying alternatives in turn.
pub(super) fn first_misfit<'a>(mut shape: Shape<'a>, value: &'a Value) -> Option<Fault<'a>> {
    if !shape.allows(value) {
        let mut wants: Vec<_> = shape.nodes().flat_map(Node::wants).collect();
        wants.dedup();
        return Some(Problem::Expected(wants).at(value));
    }
    shape.narrow(|node| node.allows(value));
    match value {
        Value::Object(object) => {
            shape.narrow(|node| has_its_tags(object, node));
            let lacks = |node: Node<'a>| {
                Some((node.required().find(|it| !object.contains_key(*it))?, node))
            };
            if !shape.admits(|node| lacks(node).is_none()) {
                let (name, node) = shape.nodes().find_map(lacks)?;
                return Some(Problem::Missing(name.into(), node).at(value));
            }
            object
                .iter()
                .find_map(|(key, member)| first_misfit(shape.part(|node| node.member(key)), member))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(at, item)| first_misfit(shape.part(|node| node.item(at)), item)),
        _ => None,
    }
}
