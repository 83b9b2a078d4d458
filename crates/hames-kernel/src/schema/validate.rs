//! Checks a value against a schema, walking both in place.

use std::{
    cmp::Ordering,
    collections::{HashMap, HashSet},
    ptr::from_ref,
};

use serde_json::{Map, Number, Value};

use super::{
    Invalid,
    fault::{Fault, MAX_FAULTS, Problem, closest, report},
    node::{Node, compare, matches},
};

/// How many schemas may be open at once: five for each level of the deepest value that a session stores.
const MAX_NESTING: usize = 5 * super::MAX_DEPTH;

type Faults<'a> = Vec<Fault<'a>>;

/// Checks `value` against `schema`. The error gives the path of each wrong field, up to five, and what was expected.
///
/// Keywords that it does not know are ignored, as are `format`, references to other documents and patterns with
/// look-arounds. Its time grows no faster than the size of the value times the size of the schema.
pub fn validate(schema: &Value, value: &Value) -> Result<(), Invalid> {
    let mut checker = Checker { root: schema, known: HashMap::new(), nesting: 0, gave_up: false };
    match checker.faults(schema, value) {
        _ if checker.gave_up => Err(Invalid("it nests too deeply to be checked".into())),
        faults if faults.is_empty() => Ok(()),
        faults => Err(report(value, &faults)),
    }
}

struct Checker<'a> {
    root: &'a Value,
    /// The faults of each value under each schema that a reference leads to. Without it, unions take exponential time.
    known: HashMap<(*const Value, *const Value), Faults<'a>>,
    nesting: usize,
    gave_up: bool,
}

impl<'a> Checker<'a> {
    fn faults(&mut self, schema: &'a Value, value: &'a Value) -> Faults<'a> {
        let mut faults = Vec::new();
        self.check(schema, value, &mut faults);
        faults
    }

    fn check(&mut self, schema: &'a Value, value: &'a Value, faults: &mut Faults<'a>) {
        self.gave_up |= self.nesting == MAX_NESTING;
        if self.gave_up || faults.len() >= MAX_FAULTS {
            return;
        }
        let node = match schema {
            Value::Object(keywords) => Node(keywords),
            Value::Bool(false) => return faults.push(Problem::Forbidden.at(value)),
            _ => return,
        };
        if !node.allows(value) {
            return faults.push(Problem::Expected(node.wants()).at(value));
        }
        self.nesting += 1;
        faults.extend(broken_limit(node, value).map(|problem| problem.at(value)));
        match value {
            Value::Object(object) => self.check_members(node, value, object, faults),
            Value::Array(items) => {
                let checked = items.iter().enumerate();
                for (schema, item) in checked.map_while(|(at, item)| Some((node.item(at)?, item))) {
                    self.check(schema, item, faults);
                }
            }
            _ => {}
        }
        self.check_combinations(node, value, faults);
        self.nesting -= 1;
        faults.truncate(MAX_FAULTS);
    }

    fn check_members(
        &mut self,
        node: Node<'a>,
        value: &'a Value,
        object: &'a Map<String, Value>,
        faults: &mut Faults<'a>,
    ) {
        let missing = node.required().filter(|name| !object.contains_key(*name));
        faults.extend(missing.map(|name| Problem::Missing(name, node).at(value)));
        for (key, member) in object {
            for schema in node.member(key) {
                match schema {
                    _ if faults.len() >= MAX_FAULTS => return,
                    Value::Bool(false) => faults.push(Problem::Unknown(node).at(member)),
                    _ => self.check(schema, member, faults),
                }
            }
        }
    }

    fn check_combinations(&mut self, node: Node<'a>, value: &'a Value, faults: &mut Faults<'a>) {
        if let Some(target) = node.target(self.root) {
            let key = (from_ref(target), from_ref(value));
            if !self.known.contains_key(&key) {
                // A reference that comes back to itself on the same value says nothing more.
                self.known.insert(key, Vec::new());
                let found = self.faults(target, value);
                self.known.insert(key, found);
            }
            faults.extend(self.known.get(&key).into_iter().flatten().cloned());
        }
        for part in node.list("allOf") {
            self.check(part, value, faults);
        }
        self.check_union(node.list("anyOf"), false, value, faults);
        self.check_union(node.list("oneOf"), true, value, faults);
        if node.get("not").is_some_and(|schema| self.faults(schema, value).is_empty()) {
            faults.push(Problem::Forbidden.at(value));
        }
        let holds = node.get("if").map(|schema| self.faults(schema, value).is_empty());
        if let Some(schema) = holds.and_then(|holds| node.get(if holds { "then" } else { "else" }))
        {
            self.check(schema, value, faults);
        }
    }

    fn check_union(
        &mut self,
        options: &'a [Value],
        exclusive: bool,
        value: &'a Value,
        faults: &mut Faults<'a>,
    ) {
        let mut misses = Vec::new();
        for option in options {
            match self.faults(option, value) {
                found if !found.is_empty() => misses.push(found),
                _ if exclusive => {}
                _ => return,
            }
        }
        match options.len() - misses.len() {
            0 => faults.extend(closest(value, misses)),
            1 => {}
            _ => faults.push(Problem::Ambiguous.at(value)),
        }
    }
}

/// The first bound on its size or form that `value` breaks.
fn broken_limit<'a>(node: Node<'a>, value: &Value) -> Option<Problem<'a>> {
    let size = |least, most, unit, count: &dyn Fn() -> usize| {
        let check = |keyword, words, wrong| {
            let bound = node.get(keyword)?.as_number()?;
            let is_broken = compare(&count().into(), bound) == Some(wrong);
            is_broken.then_some(Problem::Limit(words, bound, unit))
        };
        check(least, "at least", Ordering::Less)
            .or_else(|| check(most, "at most", Ordering::Greater))
    };
    match value {
        Value::Number(number) => broken_range(node, number),
        Value::String(text) => {
            size("minLength", "maxLength", " characters", &|| text.chars().count()).or_else(|| {
                let pattern = node.get("pattern")?.as_str()?;
                (!matches(pattern, text)?).then_some(Problem::Pattern(pattern))
            })
        }
        Value::Array(items) => {
            size("minItems", "maxItems", " items", &|| items.len()).or_else(|| {
                let repeats = || items.iter().collect::<HashSet<_>>().len() < items.len();
                (node.get("uniqueItems")? == true && repeats()).then_some(Problem::Repeats)
            })
        }
        Value::Object(object) => {
            size("minProperties", "maxProperties", " fields", &|| object.len())
        }
        Value::Null | Value::Bool(_) => None,
    }
}

fn broken_range<'a>(node: Node<'a>, number: &Number) -> Option<Problem<'a>> {
    type Holds = fn(&Number, &Number) -> bool;
    let rules: [(&str, &str, Holds); 5] = [
        ("minimum", "at least", |it, bound| compare(it, bound) != Some(Ordering::Less)),
        ("maximum", "at most", |it, bound| compare(it, bound) != Some(Ordering::Greater)),
        ("exclusiveMinimum", "more than", |it, bound| {
            compare(it, bound) == Some(Ordering::Greater)
        }),
        ("exclusiveMaximum", "less than", |it, bound| compare(it, bound) == Some(Ordering::Less)),
        ("multipleOf", "a multiple of", is_multiple),
    ];
    rules.into_iter().find_map(|(keyword, words, holds)| {
        let bound = node.get(keyword)?.as_number()?;
        (!holds(number, bound)).then_some(Problem::Limit(words, bound, ""))
    })
}

fn is_multiple(number: &Number, step: &Number) -> bool {
    if let Some((number, step)) = number.as_i128().zip(step.as_i128()) {
        return number.checked_rem(step).is_none_or(|rest| rest == 0);
    }
    // In binary, 0.3 is not quite three times 0.1.
    let times = number.as_f64().zip(step.as_f64()).map(|(number, step)| number / step);
    !times.is_some_and(|times| (times - times.round()).abs() > 4.0 * f64::EPSILON * times.abs())
}
