//! What a script threw, in words that a model can act on.

use std::fmt::Write;

use rquickjs::{Coerced, Value};

use crate::error::CellError;

/// The script's name in stack traces.
pub(super) const FILE: &str = "cell.js";

const MAX_MESSAGE: usize = 4096;
const MAX_QUOTE: usize = 200;
const MAX_FRAMES: usize = 5;

pub(super) fn explain(thrown: Value<'_>, code: &str, memory: usize, stack: usize) -> CellError {
    let message = match thrown.as_exception() {
        None if thrown.is_object() => {
            let json = thrown.ctx().json_stringify(thrown.clone()).ok().flatten();
            json.and_then(|json| json.to_string().ok())
        }
        _ => text(&thrown),
    };
    // Reading the value runs the script's code, which may have thrown in turn.
    thrown.ctx().catch();
    let message = message.unwrap_or_else(|| "a value that cannot be shown".into());
    // QuickJS throws `null` when there is no room even for the error.
    if thrown.is_null() || message.starts_with("InternalError: out of memory") {
        return CellError::Memory(memory);
    }
    let mut report = format!("Uncaught {}", cut(&message, MAX_MESSAGE));
    if message == "RangeError: Maximum call stack size exceeded" {
        _ = write!(report, " (the limit is {stack} bytes of stack; look for endless recursion)");
    }
    let trace = thrown.as_exception().and_then(|error| error.stack()).unwrap_or_default();
    thrown.ctx().catch();
    let source: Vec<_> = code.lines().collect();
    // The function that wraps the script closes on a line after its last.
    let mut lines: Vec<_> =
        trace.lines().filter_map(line_of).map(|n| n.min(source.len())).collect();
    lines.dedup();
    for line in lines.into_iter().take(MAX_FRAMES) {
        if let Some(quote) = line.checked_sub(1).and_then(|index| source.get(index)) {
            _ = write!(report, "\n  at line {line}: {}", cut(quote.trim(), MAX_QUOTE));
        }
    }
    CellError::Script(report)
}

fn text(value: &Value<'_>) -> Option<String> {
    value.get::<Coerced<rquickjs::String>>().ok()?.0.to_string_lossy().ok()
}

/// The 3 of `at f (cell.js:3:14)`.
fn line_of(frame: &str) -> Option<usize> {
    let place = frame.rsplit_once(FILE)?.1.strip_prefix(':')?;
    place.split([':', ')']).next()?.parse().ok()
}

fn cut(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }
}
