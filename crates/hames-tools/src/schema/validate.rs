//! Checks a value against a schema, with the `jsonschema` crate.

use jsonschema::{Draft, ValidationError};
use serde_json::{Map, Value};

use super::{
    cost,
    explain::{faults, first_misfit},
    fault::{Invalid, report},
    shape::Shape,
};

/// Every fault is listed if that takes at most this many steps, and a few more for each part of the value.
const LISTING_STEPS: u64 = 50_000;
const LISTING_STEPS_PER_PART: u64 = 20;
/// The depth of references by `$id` or anchor is not measured, so their number is bounded.
const MAX_NAMED_REFERENCES: usize = 64;

/// Checks `value` against `schema`. To check several values, make a [`Validator`].
///
/// The error gives the path of each wrong field, up to five, and what was expected. Nothing fits an unusable schema.
pub fn validate(schema: &Value, value: &Value) -> Result<(), Invalid> {
    Validator::new(schema).map_err(|unusable| Invalid(unusable.to_string()))?.validate(value)
}

/// A schema that is malformed, or refers to another document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no input can be accepted, because the schema is unusable: {0}")]
pub struct UnusableSchema(String);

impl From<ValidationError<'_>> for UnusableSchema {
    fn from(error: ValidationError<'_>) -> Self {
        let mut text = format!("at `#{}`, {error}", error.instance_path());
        text.truncate(text.floor_char_boundary(400));
        Self(text)
    }
}

/// A compiled JSON Schema, of the draft that its `$schema` names or else of 2020-12. `format` is not enforced.
#[derive(Debug)]
pub struct Validator {
    schema: Value,
    compiled: jsonschema::Validator,
    has_references: bool,
}

impl Validator {
    /// Compiles `schema`. Nothing is fetched.
    pub fn new(schema: &Value) -> Result<Self, UnusableSchema> {
        let draft = match Draft::Draft202012.detect(schema) {
            Draft::Unknown => Draft::Draft202012,
            known => known,
        };
        let (mut schema, mut references, mut named) = (schema.clone(), 0, 0);
        for_each_subschema(&mut schema, &mut |keywords| {
            read_older_forms(keywords, draft);
            for target in
                ["$ref", "$dynamicRef"].iter().filter_map(|it| keywords.get(*it)?.as_str())
            {
                references += 1;
                named += usize::from(
                    !(target == "#" || target.starts_with("#/")) || target.contains('%'),
                );
            }
        });
        if named > MAX_NAMED_REFERENCES {
            let fault =
                format!("more than {MAX_NAMED_REFERENCES} references are not plain JSON pointers");
            return Err(UnusableSchema(fault));
        }
        let options =
            jsonschema::options().offline().with_draft(draft).should_validate_formats(false);
        Ok(Self { compiled: options.build(&schema)?, schema, has_references: references > 0 })
    }

    /// Checks `value`. The error gives the path of each wrong field, up to five, and what was expected.
    pub fn validate(&self, value: &Value) -> Result<(), Invalid> {
        let schema = &self.schema;
        let steps =
            if self.has_references { cost::of_listing_faults(schema, value) } else { Some(0) };
        let steps = steps.ok_or_else(|| Invalid("it nests too deeply to be checked".into()))?;
        if self.compiled.is_valid(value) {
            return Ok(());
        }
        let found = if steps <= LISTING_STEPS + LISTING_STEPS_PER_PART * cost::size(value) {
            faults(schema, value, self.compiled.iter_errors(value).into_errors().as_slice())
        } else {
            first_misfit(Shape::new(schema, &[schema]), value).into_iter().collect()
        };
        Err(match found.is_empty() {
            true => Invalid("it does not fit the schema".into()),
            false => report(value, &found),
        })
    }
}

/// Calls `visit` on the keywords of `schema`, and then on those of each schema within it.
fn for_each_subschema(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(|it| for_each_subschema(it, visit)),
        Value::Object(keywords) => {
            visit(keywords);
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("const" | "enum" | "default" | "examples" | "dependentRequired", _) => {}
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
fn read_older_forms(keywords: &mut Map<String, Value>, draft: Draft) {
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
            let value = keywords.remove(old);
            keywords.extend(value.map(|value| (new.into(), value)));
        }
    }
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if draft != Draft::Draft4 && keywords.get(flag).is_some_and(Value::is_boolean) {
            let value =
                keywords.remove(flag).filter(|it| it == true).and_then(|_| keywords.remove(bound));
            keywords.extend(value.map(|value| (flag.into(), value)));
        }
    }
}
