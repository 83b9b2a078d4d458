//! The keywords of one schema object. A keyword that is malformed reads as one that is absent.

use serde_json::{Map, Number, Value};

#[derive(Clone, Copy)]
pub(super) struct Node<'s>(pub(super) &'s Map<String, Value>);

impl<'s> Node<'s> {
    pub(super) fn get(self, keyword: &str) -> Option<&'s Value> {
        // Most schemas have a few keywords, and comparing those costs less than hashing one.
        match self.0.len() {
            ..=8 => self.0.iter().find(|(name, _)| *name == keyword).map(|(_, value)| value),
            _ => self.0.get(keyword),
        }
    }

    pub(super) fn list(self, keyword: &str) -> &'s [Value] {
        self.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// What `$ref` points at, if that is within `root`.
    pub(super) fn target(self, root: &'s Value) -> Option<&'s Value> {
        root.pointer(self.get("$ref")?.as_str()?.strip_prefix('#')?)
    }

    pub(super) fn types(self) -> impl Iterator<Item = &'s str> {
        let one = self.get("type").and_then(Value::as_str);
        one.into_iter().chain(self.list("type").iter().filter_map(Value::as_str))
    }

    /// The only values allowed, by `const` or `enum`.
    pub(super) fn choices(self) -> Option<&'s [Value]> {
        let listed = || self.get("enum")?.as_array().map(Vec::as_slice);
        self.get("const").map(std::slice::from_ref).or_else(listed)
    }

    pub(super) fn allows_type_of(self, value: &Value) -> bool {
        let is = |name| match name {
            "null" => value.is_null(),
            "boolean" => value.is_boolean(),
            "integer" => value.as_number().and_then(whole).is_some(),
            "number" => value.is_number(),
            "string" => value.is_string(),
            "array" => value.is_array(),
            "object" => value.is_object(),
            _ => true,
        };
        self.types().next().is_none() || self.types().any(is)
    }

    /// Whether `value` has an allowed type and is among any choices.
    pub(super) fn allows(self, value: &Value) -> bool {
        // OpenAPI's way to say that null is allowed.
        (value.is_null() && self.get("nullable").is_some_and(|it| it == true))
            || (self.allows_type_of(value)
                && self.choices().is_none_or(|choices| choices.iter().any(|it| equal(it, value))))
    }

    pub(super) fn properties(self) -> impl Iterator<Item = (&'s String, &'s Value)> {
        self.get("properties").and_then(Value::as_object).into_iter().flatten()
    }

    pub(super) fn property(self, key: &str) -> Option<&'s Value> {
        self.get("properties")?.get(key)
    }

    pub(super) fn required(self) -> impl Iterator<Item = &'s str> {
        self.list("required").iter().filter_map(Value::as_str)
    }

    /// The schemas that may apply to the member named `key`. Patterns are not matched: any of them may.
    pub(super) fn member(self, key: &str) -> Vec<&'s Value> {
        if let Some(property) = self.property(key) {
            return vec![property];
        }
        let rest = self.get("additionalProperties");
        match self.get("patternProperties").and_then(Value::as_object) {
            Some(patterns) if !patterns.is_empty() => {
                let rest = Some(rest.unwrap_or(&Value::Bool(true))).filter(|it| *it != false);
                patterns.values().chain(rest).collect()
            }
            _ => rest.into_iter().collect(),
        }
    }

    /// The schemas of a tuple's places, and the schema of any items after them.
    pub(super) fn items(self) -> (&'s [Value], Option<&'s Value>) {
        match self.get("items") {
            Some(Value::Array(places)) => (places, self.get("additionalItems")),
            rest => (self.list("prefixItems"), rest),
        }
    }

    pub(super) fn item(self, index: usize) -> Option<&'s Value> {
        let (places, rest) = self.items();
        places.get(index).or(rest)
    }
}

/// The number as an integer, if it is one that fits 64 bits. `2.0` is.
pub(super) fn whole(number: &Number) -> Option<i128> {
    let float = || number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 2e19);
    // By way of its shortest decimal, which is what was written; a cast would give the nearest binary value.
    let whole = number.as_i128().or_else(|| float()?.to_string().parse().ok())?;
    (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&whole).then_some(whole)
}

pub(super) fn equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        _ => one == other,
    }
}
