//! Most changes to bytes only break the JSON, so most mutations here change a line or a value instead.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

/// The keys and tags that the parsers know.
static WORDS: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../words.txt").split_whitespace().collect());

/// Changes the first `size` bytes of `data` in place, and returns their new size.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let text = str::from_utf8(&data[..size]).ok().filter(|_| rng.u8(..4) > 0);
    match text.and_then(|text| change_text(text, &mut rng)) {
        Some(text) if text.len() <= max_size => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

/// Moves, copies or drops a line or an event of `text`, or changes a value in its JSON.
pub fn change_text(text: &str, rng: &mut Rng) -> Option<String> {
    let separator = if text.contains("\n\n") { "\n\n" } else { "\n" };
    let mut pieces: Vec<_> = text.split(separator).map(String::from).collect();
    let (one, other) = (rng.usize(..pieces.len()), rng.usize(..pieces.len()));
    match rng.u8(..10) {
        0 => pieces.swap(one, other),
        1 => pieces.insert(one, pieces[other].clone()),
        2 => _ = pieces.remove(one),
        _ => {
            let (before, mut value) = json_in(&pieces[one])?;
            let mut donor = json_in(&pieces[other]).map_or(value.clone(), |(_, donor)| donor);
            let graft = if rng.bool() { pick(&mut donor, rng).take() } else { fresh(rng) };
            change_value(pick(&mut value, rng), graft, rng);
            pieces[one] = format!("{before}{value}");
        }
    }
    Some(pieces.join(separator))
}

fn json_in(piece: &str) -> Option<(&str, Value)> {
    let (before, json) = piece.split_at(piece.find(['{', '['])?);
    Some((before, serde_json::from_str(json).ok()?))
}

fn pick<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let children = value.as_array().map(Vec::len).or(value.as_object().map(|map| map.len()));
    let Some(count @ 1..) = children.filter(|_| rng.u8(..5) > 0) else { return value };
    match value {
        Value::Array(items) => pick(&mut items[rng.usize(..count)], rng),
        Value::Object(map) => pick(map.values_mut().nth(rng.usize(..count)).unwrap(), rng),
        _ => value,
    }
}

fn change_value(value: &mut Value, graft: Value, rng: &mut Rng) {
    match (rng.u8(..8), value) {
        (0..=3, Value::Object(map)) => _ = map.insert(word(rng).into(), graft),
        (4, Value::Object(map)) => map.retain(|_, _| rng.u8(..4) > 0),
        (5, Value::Object(map)) if graft.is_object() => {
            map.extend(graft.as_object().unwrap().clone());
        }
        (0..=3, Value::Array(items)) => items.push(graft),
        (4..=5, Value::Array(items)) => items.extend(items.clone()),
        (0..=3, Value::Number(number)) => *number = rng.u8(..24).into(),
        (0, value) => *value = value.to_string().into(),
        (6, value) => *value = json!({ word(rng): [value.take()] }),
        (_, value) => *value = graft,
    }
}

fn fresh(rng: &mut Rng) -> Value {
    let mut edges = json!([
        null, true, false, 0, 1, -1, 0.5, 1e300, u32::MAX, u64::MAX, i64::MIN, "", " ", "é🦀\u{0}", "1",
        "{}", "{\"a\":", "#", "#/$defs/a", "2.0", "$.a[1].b", [], {}, {"$ref": "#"},
    ]);
    if rng.bool() { word(rng).into() } else { edges[rng.usize(..24)].take() }
}

fn word(rng: &mut Rng) -> &'static str {
    WORDS[rng.usize(..WORDS.len())]
}
