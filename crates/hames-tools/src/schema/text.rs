//! From a model's text to a value, with nothing lost on the way.

use std::collections::HashSet;

use serde_json::Value;

use super::fault::{Invalid, Path, excerpt};

/// What is within a code fence, if `text` is one whole fence.
pub(super) fn unfence(text: &str) -> Option<&str> {
    let inside = text.trim().strip_prefix("```")?.strip_suffix("```")?;
    match inside.split_at_checked("json".len()) {
        Some((language, rest)) if language.eq_ignore_ascii_case("json") => Some(rest),
        _ => Some(inside),
    }
}

/// `json` with the raw line breaks and other control characters in its strings escaped, if it has any.
pub(super) fn escape_controls(json: &str) -> Option<String> {
    let (mut escaped, mut copied) = (String::new(), 0);
    let (mut in_string, mut after_backslash) = (false, false);
    for (at, byte) in json.bytes().enumerate() {
        match byte {
            // A backslash before a line break may continue the line or be text, so that stays an error.
            _ if after_backslash => after_backslash = false,
            b'\\' => after_backslash = in_string,
            b'"' => in_string = !in_string,
            ..0x20 if in_string => {
                escaped.extend([&json[copied..at], &format!("\\u{byte:04x}")]);
                copied = at + 1;
            }
            _ => {}
        }
    }
    (copied > 0).then(|| escaped + &json[copied..])
}

pub(super) fn parse(text: &str) -> Result<Value, Invalid> {
    let value = serde_json::from_str(text).map_err(|error| {
        Invalid(match error.is_eof() {
            true => format!("the JSON is cut off ({error}); send all of it"),
            false => format!("not valid JSON ({error}); send one JSON object and nothing else"),
        })
    })?;
    check_nothing_was_lost(text)?;
    Ok(value)
}

/// An object or a list that the scan is within, and where.
enum Open<'t> {
    Object { start: usize, key: Option<&'t str> },
    List { index: usize },
}

/// The parser silently keeps the last of two equal keys, and rounds long numbers. `json` is known to be valid.
fn check_nothing_was_lost(json: &str) -> Result<(), Invalid> {
    let (mut open, mut keys, mut rest) = (Vec::new(), HashSet::new(), json);
    while let Some(first) = rest.bytes().next() {
        let length = match first {
            b'"' => string_length(rest),
            b'-' | b'0'..=b'9' => rest.find([',', ']', '}']).unwrap_or(rest.len()),
            _ => 1,
        };
        let Some((token, after)) = rest.split_at_checked(length) else { break };
        match (first, open.last_mut()) {
            (b'{', _) => open.push(Open::Object { start: rest.len(), key: None }),
            (b'[', _) => open.push(Open::List { index: 0 }),
            (b'}' | b']', _) => _ = open.pop(),
            (b',', Some(Open::Object { key, .. })) => *key = None,
            (b',', Some(Open::List { index })) => *index += 1,
            (b'"', Some(Open::Object { start, key: key @ None })) => {
                *key = token.get(1..length - 1);
                if !keys.insert((*start, token)) {
                    return Err(Invalid(path(&open).says("given twice; send it once")));
                }
            }
            (b'-' | b'0'..=b'9', _) if is_rounded(token.trim_end()) => {
                let number = excerpt(token.trim_end());
                let fault = format!("{number} has too many digits to be read without rounding");
                return Err(Invalid(path(&open).says(&fault)));
            }
            _ => {}
        }
        rest = after;
    }
    Ok(())
}

/// The length of the string that `json` starts with, quotes included.
fn string_length(json: &str) -> usize {
    let is_escaped =
        |at: usize| json[..at].bytes().rev().take_while(|&b| b == b'\\').count() % 2 == 1;
    let closing = json.match_indices('"').skip(1).find(|&(at, _)| !is_escaped(at));
    closing.map_or(json.len(), |(at, _)| at + 1)
}

/// Whether the number would be read as a whole one other than that written. A fraction or a large power of ten
/// is a float, which has the precision that it has.
fn is_rounded(number: &str) -> bool {
    fn digits(number: &str) -> String {
        let mantissa = number.split(['e', 'E']).next().unwrap_or(number);
        mantissa.replace(['-', '.'], "").trim_matches('0').into()
    }
    if number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        return false;
    }
    number.parse::<f64>().is_ok_and(|read| {
        let is_float = read.fract() != 0.0 || (read.abs() > 2e19 && number.contains(['e', 'E']));
        !is_float && digits(number) != digits(&format!("{read:e}"))
    })
}

fn path(open: &[Open<'_>]) -> Path {
    let mut path = Path::default();
    for within in open {
        match within {
            Open::Object { key, .. } => path.key(key.unwrap_or_default()),
            Open::List { index } => path.index(*index),
        };
    }
    path
}
