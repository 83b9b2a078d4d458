//! Checks a value against a schema, with the `jsonschema` crate.

use jsonschema::{Draft, ValidationError};
use serde_json::Value;

use super::{
    cost,
    explain::{faults, first_misfit},
    fault::{Invalid, report},
    forms::{for_each_subschema, read_older_forms},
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
#[error("no input can be accepted, because the schema is unusable: at `#{pointer}`, {fault}")]
pub struct UnusableSchema {
    pointer: String,
    fault: String,
}

impl UnusableSchema {
    /// The JSON pointer of the malformed part. Empty if the fault is not in one place.
    pub fn pointer(&self) -> &str {
        &self.pointer
    }
}

impl From<ValidationError<'_>> for UnusableSchema {
    fn from(error: ValidationError<'_>) -> Self {
        let mut fault = error.to_string();
        fault.truncate(fault.floor_char_boundary(400));
        Self { pointer: error.instance_path().to_string(), fault }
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
            return Err(UnusableSchema { pointer: String::new(), fault });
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
