//! What is wrong with a value, and how that is put to a model.

use std::{borrow::Cow, fmt::Write, ptr};

use serde_json::{Number, Value};

use super::node::Node;

const MAX_FAULTS: usize = 5;
const MAX_FIELDS: usize = 50;
const MAX_WANTS: usize = 30;
const MAX_EXCERPT: usize = 64;

/// What is wrong with an input, in words that a model can act on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(super) String);

/// One thing that is wrong with the part `at` of an input.
#[derive(Clone)]
pub(super) struct Fault<'a> {
    at: &'a Value,
    problem: Problem<'a>,
}

#[derive(Clone)]
pub(super) enum Problem<'a> {
    Expected(Vec<Want<'a>>),
    /// A field that this object requires.
    Missing(String, Node<'a>),
    /// A member that this object does not take.
    Unknown(Node<'a>),
    /// As in "at most", 3, " items".
    Limit(&'static str, &'a Number, &'static str),
    Pattern(&'a str),
    Repeats,
    Forbidden,
    Ambiguous,
    /// Any other keyword's demand, in words.
    Other(String),
}

#[derive(Clone, PartialEq)]
pub(super) enum Want<'a> {
    Type(&'a str),
    OneOf(&'a [Value]),
    Field(String),
}

impl<'a> Problem<'a> {
    pub(super) fn at(self, at: &'a Value) -> Fault<'a> {
        Fault { at, problem: self }
    }
}

impl<'a> Fault<'a> {
    pub(super) fn is_wrong_kind(&self, value: &Value) -> bool {
        ptr::eq(self.at, value) && !self.wants().is_empty()
    }

    fn wants(&self) -> &[Want<'a>] {
        match &self.problem {
            Problem::Expected(wants) => wants,
            _ => &[],
        }
    }
}

/// Of the faults of `value` under each alternative of a union, those that say best what to change.
pub(super) fn closest<'a>(value: &'a Value, mut misses: Vec<Vec<Fault<'a>>>) -> Vec<Fault<'a>> {
    let wrong_kind = |fault: &Fault<'a>| ptr::eq(fault.at, value).then(|| fault.wants().to_vec());
    let wrong_tag = |fault: &Fault<'a>| {
        let is_member =
            || value.as_object().is_some_and(|it| it.values().any(|it| ptr::eq(it, fault.at)));
        (matches!(fault.wants(), [Want::OneOf([_])]) && is_member()).then(|| fault.wants().to_vec())
    };
    let lacks_field = |fault: &Fault<'a>| match &fault.problem {
        Problem::Missing(name, _) if ptr::eq(fault.at, value) => {
            Some(vec![Want::Field(name.clone())])
        }
        _ => None,
    };
    // Each test sets aside alternatives that cannot have been meant. If it leaves none, it is the fault.
    let tests: [&dyn Fn(&Fault<'a>) -> _; 3] = [&wrong_kind, &wrong_tag, &lacks_field];
    for test in tests {
        if misses.len() == 1 {
            break;
        }
        let (mut ruled_out, mut left) = (Vec::new(), Vec::new());
        for faults in misses {
            let found =
                |fault: &Fault<'a>| Some((fault.at, test(fault).filter(|it| !it.is_empty())?));
            match faults.iter().find_map(found) {
                Some(reason) => ruled_out.push(reason),
                None => left.push(faults),
            }
        }
        if let (Some(&(at, _)), []) = (ruled_out.first(), left.as_slice()) {
            let mut wants = Vec::new();
            for want in ruled_out.iter().filter(|it| ptr::eq(it.0, at)).flat_map(|it| &it.1) {
                if wants.len() <= MAX_WANTS && !wants.contains(want) {
                    wants.push(want.clone());
                }
            }
            return vec![Problem::Expected(wants).at(at)];
        }
        misses = left;
    }
    misses.into_iter().min_by_key(Vec::len).unwrap_or_default()
}

pub(super) fn report(root: &Value, faults: &[Fault<'_>]) -> Invalid {
    let lines: Vec<_> = faults.iter().take(MAX_FAULTS).map(|fault| describe(root, fault)).collect();
    Invalid(lines.join("; "))
}

fn describe(root: &Value, Fault { at, problem }: &Fault<'_>) -> String {
    let mut path = Path::default();
    path.find(root, at);
    let got = summary(at);
    let text = match problem {
        Problem::Expected(wants) => format!("expected {}, got {got}", alternatives(wants)),
        Problem::Missing(name, node) => {
            path.key(name);
            let field = node.property(name).and_then(Value::as_object).map(Node);
            let wants = field.map(Node::wants).filter(|wants| !wants.is_empty());
            wants.map_or("missing".into(), |it| format!("missing, expected {}", alternatives(&it)))
        }
        Problem::Unknown(node) => {
            let names: Vec<_> =
                node.properties().map(|(name, _)| format!("`{}`", excerpt(name))).collect();
            match names.split_at(names.len().min(MAX_FIELDS)) {
                ([], _) => "no such field".into(),
                (shown, []) => format!("no such field, the fields are {}", shown.join(", ")),
                (shown, rest) => format!(
                    "no such field, the fields are {} and {} more",
                    shown.join(", "),
                    rest.len()
                ),
            }
        }
        Problem::Limit(words, bound, unit) => format!("expected {words} {bound}{unit}, got {got}"),
        Problem::Pattern(pattern) => format!("expected text that matches `{pattern}`, got {got}"),
        Problem::Repeats => "expected items that all differ".into(),
        Problem::Forbidden => format!("{got} is not allowed here"),
        Problem::Ambiguous => "fits several alternatives, expected exactly one".into(),
        Problem::Other(text) => text.clone(),
    };
    path.says(&text)
}

impl<'a> Node<'a> {
    /// What its types or choices call for.
    pub(super) fn wants(self) -> Vec<Want<'a>> {
        let types = || self.types().map(Want::Type).collect();
        self.choices().map_or_else(types, |choices| vec![Want::OneOf(choices)])
    }
}

fn alternatives(wants: &[Want<'_>]) -> String {
    let mut words = Vec::new();
    for want in wants {
        match want {
            Want::Type("null") => words.push("null".into()),
            Want::Type("integer") => words.push("an integer".into()),
            Want::Type("array") => words.push("a list".into()),
            Want::Type("object") => words.push("an object".into()),
            Want::Type(name) => words.push(format!("a {name}")),
            Want::OneOf(choices) => words.extend(choices.iter().take(MAX_WANTS + 1).map(summary)),
            Want::Field(name) => words.push(format!("an object with `{name}`")),
        }
    }
    if words.len() > MAX_WANTS {
        words.truncate(MAX_WANTS);
        words.push("another that the schema lists".into());
    }
    match words.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} or {last}", others.join(", ")),
        None => "nothing".into(),
    }
}

fn summary(value: &Value) -> String {
    match value {
        Value::String(text) => Value::from(excerpt(text)).to_string(),
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::Object(_) => "an object".into(),
        scalar => scalar.to_string(),
    }
}

pub(super) fn excerpt(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(MAX_EXCERPT) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Where a value lies, as in `items[0].size`.
#[derive(Default)]
pub(super) struct Path(String);

impl Path {
    /// Goes into a member, and returns what to go [`back_to`](Self::back_to).
    pub(super) fn key(&mut self, key: &str) -> usize {
        let outer = self.0.len();
        self.0.extend([if outer == 0 { "" } else { "." }, &excerpt(key)]);
        outer
    }

    pub(super) fn index(&mut self, index: usize) -> usize {
        let outer = self.0.len();
        _ = write!(self.0, "[{index}]");
        outer
    }

    pub(super) fn back_to(&mut self, outer: usize) {
        self.0.truncate(outer);
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn says(&self, text: &str) -> String {
        if self.0.is_empty() { text.into() } else { format!("`{}`: {text}", self.0) }
    }

    /// Goes from `value` to its part `wanted`, if it has it.
    fn find(&mut self, value: &Value, wanted: &Value) -> bool {
        let mut search = |enter: &dyn Fn(&mut Self) -> usize, part| {
            let outer = enter(self);
            let found = self.find(part, wanted);
            if !found {
                self.back_to(outer);
            }
            found
        };
        match value {
            _ if ptr::eq(value, wanted) => true,
            Value::Object(object) => {
                object.iter().any(|(key, it)| search(&|path| path.key(key), it))
            }
            Value::Array(items) => {
                items.iter().enumerate().any(|(at, it)| search(&|path| path.index(at), it))
            }
            _ => false,
        }
    }
}
