//! A typed answer that streams. The partial value does not depend on how the text is split or sent, and for a valid
//! object it only grows, to what serde_json reads.
#![no_main]

use hames::{
    Agent, Session, Typed,
    protocol::is_too_deep,
    typed::{AnswerBy, FINAL_ANSWER},
};
use hames_eval::{FauxAdapter, Turn};
use serde_json::Value;

/// Past a key of more bytes, the value stops growing.
const MAX_KEY_BYTES: usize = 1024;

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    let is_followed = |it: &Value| it.is_object() && !is_too_deep(it) && has_short_keys(it);
    let parsed = serde_json::from_str(text).ok().filter(is_followed);
    // A value of no particular type is asked for as the field `value` of an object.
    let whole = parsed.as_ref().and_then(|it| it.get("value"));
    // A key that is repeated replaces its value, and takes a colon out of the JSON.
    let colons = |json: &str| json.matches(':').count();
    let grows = !text.contains("\\u003")
        && parsed.as_ref().is_some_and(|it| colons(&it.to_string()) == colons(text));

    let pieces = Turn::new().text(text).chunks((1 + text.len() % 7).max(text.len() / 256));
    let by_text = last_partial(AnswerBy::Schema, pieces, |partial| {
        assert!(!grows || whole.is_some_and(|it| is_prefix(partial, it)), "{partial} is no prefix");
    });
    let by_tool = last_partial(AnswerBy::Tool, Turn::new().raw_call(FINAL_ANSWER, text), |_| {});
    assert_eq!(by_text, by_tool);
    if parsed.is_some() {
        assert_eq!(by_text.as_ref(), whole);
    }
    Some(())
}

/// Shows `visit` each partial answer of a run in which the model gives `reply`.
fn last_partial(by: AnswerBy, reply: Turn, visit: impl Fn(&Value)) -> Option<Value> {
    let agent = Agent::builder(FauxAdapter::new([reply])).build().unwrap();
    fuzz::block_on(async {
        let mut run = Typed::<Value>::new().by(by).retries(0).run(&agent, &Session::new(), "Hi");
        while let Some(partial) = run.next_partial().await {
            visit(partial);
        }
        run.partial().cloned()
    })
}

fn has_short_keys(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(has_short_keys),
        Value::Object(map) => {
            map.iter().all(|(key, it)| key.len() <= MAX_KEY_BYTES && has_short_keys(it))
        }
        _ => true,
    }
}

/// Whether `part` is `whole` with only its end missing.
fn is_prefix(part: &Value, whole: &Value) -> bool {
    let starts = |parts: Vec<&Value>, wholes: Vec<&Value>| {
        parts.split_last().is_none_or(|(last, earlier)| {
            wholes.starts_with(earlier)
                && wholes.get(earlier.len()).is_some_and(|it| is_prefix(last, it))
        })
    };
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => {
            starts(part.iter().collect(), whole.iter().collect())
        }
        (Value::Object(part), Value::Object(whole)) => {
            part.keys().eq(whole.keys().take(part.len()))
                && starts(part.values().collect(), whole.values().collect())
        }
        _ => part == whole,
    }
}
