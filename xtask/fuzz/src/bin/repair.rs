//! A schema on the first line, and a model's input on the rest.
#![no_main]

use hames::schema::{repair, validate};
use serde_json::Value;

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let (schema, input) = str::from_utf8(bytes).ok()?.split_once('\n')?;
    let schema: Value = serde_json::from_str(schema).ok()?;

    let (once, repairs) = repair(&schema, input).ok()?;
    if serde_json::from_str(input).is_ok_and(|sent: Value| validate(&schema, &sent).is_ok()) {
        // A schema passes `3.0` as an integer, and an open object passes an optional field in the wrong case.
        let first = repairs.iter().find(|repair| repair.change != "read as an integer");
        assert!(
            first.is_none_or(|it| it.change.starts_with("read `")),
            "valid input had {repairs:?}"
        );
    }
    if let Err(fault) = validate(&schema, &once) {
        assert_ne!(fault.to_string(), "");
    }
    assert_eq!(repair(&schema, &once.to_string()), Ok((once, Vec::new())), "not idempotent");
    Some(())
}
