//! Repairs to a model's input, made only where the schema leaves one meaning.

use std::{
    cell::{LazyCell, RefCell},
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use hames_kernel::{MAX_DEPTH, Repair};
use hames_protocol::same_but_for_case;
use serde_json::{Map, Number, Value};

use super::{
    fault::{Invalid, Path, excerpt},
    node::{Node, equal, whole},
    shape::Shape,
    text::{escape_controls, parse, unfence},
};

type Object = Map<String, Value>;

/// How many times over a value may have been encoded as a string.
const MAX_ENCODINGS: usize = 3;
/// A repair can settle which alternative of a union is meant, and so allow more in another pass.
const MAX_PASSES: usize = 8;

/// Parses `text` and repairs it where `schema` makes the meaning certain. The value may still be invalid.
///
/// It repairs a number or boolean sent as a string, a raw line break in a string, JSON that is encoded twice or in a
/// code fence, one value for a list, null for an optional field, and a name in the wrong case.
/// Text that is cut off, repeats a key or holds an
/// integer that would have to be rounded is an error.
///
/// ```
/// use serde_json::json;
///
/// let schema = json!({"properties": {"days": {"type": "array", "items": {"type": "integer"}}}});
/// let (value, repairs) = hames_tools::schema::repair(&schema, r#"{"Days": "3"}"#)?;
///
/// assert_eq!((value, repairs.len()), (json!({"days": [3]}), 3));
/// # Ok::<(), hames_tools::schema::Invalid>(())
/// ```
pub fn repair(schema: &Value, text: &str) -> Result<(Value, Vec<Repair>), Invalid> {
    let (mut repairer, shape) = (Repairer::default(), Shape::new(schema, &[schema]));
    let text = text.trim_start_matches('\u{feff}').trim();
    let json = match unfence(text) {
        Some(inside) => {
            repairer.note("took the JSON out of a code fence");
            inside
        }
        None if text.is_empty() => "{}",
        None => text,
    };
    let mut value = parse(json).or_else(|invalid| {
        repairer.note("escaped the control characters in a string");
        parse(&escape_controls(json).ok_or(invalid)?)
    })?;
    if value.is_null() && !shape.allows(&value) {
        value = Object::new().into();
        repairer.note("read null as no arguments");
    }
    for _ in 0..MAX_PASSES {
        let before = repairer.repairs.len();
        repairer.repair_value(&mut value, &shape, 0);
        if repairer.repairs.len() == before {
            break;
        }
    }
    Ok((value, repairer.repairs))
}

#[derive(Default)]
struct Repairer<'s> {
    path: Path,
    repairs: Vec<Repair>,
    /// The strings of each list of choices, by its address, so that a long one is not read again for each value.
    choices: RefCell<HashMap<*const Value, HashSet<&'s str>>>,
}

impl<'s> Repairer<'s> {
    fn note(&mut self, change: impl Into<String>) {
        self.repairs.push(Repair { path: self.path.as_str().into(), change: change.into() });
    }

    fn note_at(&mut self, key: &str, change: impl Into<String>) {
        let outer = self.path.key(key);
        self.note(change);
        self.path.back_to(outer);
    }

    /// Whether `value` is a string that `shape` allows, which needs no repair.
    fn is_allowed_string(&self, value: &Value, shape: &Shape<'s>) -> bool {
        let Some(text) = value.as_str() else { return false };
        let is_among = |choices: &'s [Value]| {
            let strings = || choices.iter().filter_map(Value::as_str).collect();
            self.choices.borrow_mut().entry(choices.as_ptr()).or_insert_with(strings).contains(text)
        };
        shape.admits(|node| node.allows_type_of(value) && node.choices().is_none_or(is_among))
    }

    fn repair_value(&mut self, value: &mut Value, shape: &Shape<'s>, depth: usize) {
        if depth >= MAX_DEPTH || self.is_allowed_string(value, shape) {
            return;
        }
        if let Some((meant, change)) = reread(value, shape, MAX_ENCODINGS) {
            *value = meant;
            self.note(change);
        } else if is_lone_item(value, shape) {
            *value = Value::Array(vec![value.take()]);
            self.note("put one value in a list");
        }
        if !(value.is_object() || value.is_array()) || !shape.allows(value) {
            return;
        }
        let mut shape = shape.clone();
        shape.narrow(|node| node.allows(value));
        match value {
            Value::Object(object) => self.repair_object(object, shape, depth),
            Value::Array(items) => self.repair_items(items, &shape, depth),
            _ => {}
        }
    }

    fn repair_items(&mut self, items: &mut [Value], shape: &Shape<'s>, depth: usize) {
        let places = shape.nodes().map(|node| node.items().0.len()).max().unwrap_or(0);
        let mut item_shape = shape.part(|node| node.item(0));
        for (index, item) in items.iter_mut().enumerate() {
            if (1..=places).contains(&index) {
                item_shape = shape.part(|node| node.item(index));
            }
            let outer = self.path.index(index);
            self.repair_value(item, &item_shape, depth + 1);
            self.path.back_to(outer);
        }
    }

    fn repair_object(&mut self, object: &mut Object, mut shape: Shape<'s>, depth: usize) {
        shape.narrow(|node| has_its_tags(object, node));
        shape.narrow(|node| node.required().all(|name| find(object, name).is_some()));
        for (sent, name) in misnamed(object, &shape) {
            self.note_at(name, format!("read `{}` as `{name}`", excerpt(&sent)));
            let member = object.remove(&sent);
            object.extend(member.map(|member| (name.into(), member)));
        }
        let ever_required: LazyCell<HashSet<&str>, _> =
            LazyCell::new(|| shape.nodes().flat_map(Node::required).collect());
        object.retain(|key, member| {
            let member_shape = shape.part(|node| node.member(key));
            let is_left_out = member.is_null()
                && !member_shape.allows(member)
                && shape.nodes().any(|node| node.property(key).is_some())
                && !(ever_required.contains(key.as_str()) && is_required(key, &shape));
            let outer = self.path.key(key);
            match is_left_out {
                true => self.note("read null as left out"),
                false => self.repair_value(member, &member_shape, depth + 1),
            }
            self.path.back_to(outer);
            !is_left_out
        });
    }
}

/// What a scalar must have been meant as, if not as itself.
fn reread(value: &Value, shape: &Shape<'_>, encodings: usize) -> Option<(Value, &'static str)> {
    match value {
        Value::Number(number) if number.is_f64() => {
            let takes_floats = shape.admits(|node| node.allows(value) && !wants_integer(node));
            let integer = Number::from_i128(whole(number)?)?;
            (shape.allows(value) && !takes_floats).then(|| (integer.into(), "read as an integer"))
        }
        Value::String(text) if !shape.allows(value) => {
            if let Some(choice) = choice_named(text, shape) {
                return Some((choice.into(), "corrected the case"));
            }
            let (left, decoded) = (encodings.checked_sub(1)?, decode(text)?);
            let meant = match reread(&decoded, shape, left) {
                Some((meant, _)) => meant,
                None => shape.allows(&decoded).then_some(decoded)?,
            };
            Some((meant, "read the string as the JSON that it holds"))
        }
        _ => None,
    }
}

fn wants_integer(node: Node<'_>) -> bool {
    node.types().any(|name| name == "integer") && node.types().all(|name| name != "number")
}

fn decode(text: &str) -> Option<Value> {
    let text = unfence(text).unwrap_or(text).trim();
    let boolean = [true, false].into_iter().find(|it| text.eq_ignore_ascii_case(&it.to_string()));
    boolean
        .map(Value::Bool)
        .or_else(|| parse(escape_controls(text).as_deref().unwrap_or(text)).ok())
}

fn choice_named<'s>(text: &str, shape: &Shape<'s>) -> Option<&'s str> {
    let choices = shape.nodes().filter_map(Node::choices).flatten();
    let alike = choices.filter(|it| it.as_str().is_some_and(|it| same_but_for_case(it, text)));
    only(alike.filter(|choice| shape.allows(choice)).filter_map(Value::as_str))
}

/// The one name among `names`, which may repeat it.
fn only<'s>(names: impl Iterator<Item = &'s str>) -> Option<&'s str> {
    let mut names: BTreeSet<_> = names.collect();
    names.pop_first().filter(|_| names.is_empty())
}

/// Whether `value` stands where a list belongs, and can only be that list's one item.
fn is_lone_item(value: &Value, shape: &Shape<'_>) -> bool {
    let may_mean_otherwise = match value {
        Value::Null | Value::Array(_) => true,
        Value::Object(object) => object.is_empty(),
        Value::String(text) => {
            let text = unfence(text).unwrap_or(text).trim();
            text.is_empty() || text == "null" || text.starts_with('[')
        }
        Value::Bool(_) | Value::Number(_) => false,
    };
    let takes_one = |node: Node<'_>| {
        node.allows_type_of(&Value::Array(Vec::new()))
            && node.choices().is_none()
            && node.get("minItems").and_then(Value::as_u64).is_none_or(|least| least <= 1)
    };
    if may_mean_otherwise || shape.allows(value) || !shape.admits(takes_one) {
        return false;
    }
    let mut lists = shape.clone();
    lists.narrow(takes_one);
    let item = lists.part(|node| node.item(0));
    match item.allows(value) {
        // "a, b" may be one item or two.
        true => !value.as_str().is_some_and(|text| text.contains([',', '\n'])),
        false => reread(value, &item, MAX_ENCODINGS).is_some(),
    }
}

/// The member that is, or may be meant as, `name`.
fn find<'v>(object: &'v Object, name: &str) -> Option<&'v Value> {
    let alike = || object.iter().find(|(key, _)| same_but_for_case(key, name));
    object.get(name).or_else(|| alike().map(|(_, member)| member))
}

/// False if a field that tells alternatives apart, such as `"type": "circle"`, rules this one out.
pub(super) fn has_its_tags(object: &Object, node: Node<'_>) -> bool {
    let may_mean = |sent: &Value, choice: &Value| match (sent, choice) {
        (Value::String(sent), Value::String(choice)) => same_but_for_case(sent, choice),
        (Value::Null | Value::String(_), _) => true,
        _ => equal(sent, choice),
    };
    node.properties().all(|(name, schema)| {
        let choices = schema.as_object().and_then(|keywords| Node(keywords).choices());
        choices
            .zip(object.get(name))
            .is_none_or(|(choices, sent)| choices.iter().any(|choice| may_mean(sent, choice)))
    })
}

fn is_required(name: &str, shape: &Shape<'_>) -> bool {
    !shape.admits(|node| node.required().all(|required| required != name))
}

/// Each key that can only be a field's name in the wrong case, with that name.
fn misnamed<'s>(object: &Object, shape: &Shape<'s>) -> Vec<(String, &'s str)> {
    let mut claims = BTreeMap::<_, Vec<_>>::new();
    for key in object.keys().filter(|key| shape.nodes().all(|node| node.property(key).is_none())) {
        let names = shape.nodes().flat_map(Node::properties).map(|(name, _)| name.as_str());
        let Some(name) = only(names.filter(|name| same_but_for_case(name, key))) else { continue };
        // Where the schema invites keys of the model's own, this may be one.
        let is_invited = shape.admits(|node| {
            let mut said = node.member(key).into_iter().peekable();
            (said.peek().is_some() || node.properties().next().is_none())
                && said.all(|schema| schema != false)
        });
        if !object.contains_key(name) && (!is_invited || is_required(name, shape)) {
            claims.entry(name).or_default().push(key);
        }
    }
    let sole = claims.into_iter().filter_map(|(name, keys)| match keys[..] {
        [key] => Some((key.clone(), name)),
        _ => None,
    });
    sole.collect()
}
