//! What holds of repair for any schema and any input.

use hames::schema::{repair, validate};
use proptest::{collection, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

fn key() -> impl Strategy<Value = String> {
    select(&["a", "b", "c_d"][..]).prop_map(String::from)
}

/// Scalars that tempt a repair.
fn scalar() -> impl Strategy<Value = Value> {
    let text =
        select(&["1", "2.5", "true", "null", "[1]", "{\"a\":\"1\"}", "on", "ON", "\"1\"", ""][..]);
    prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (0..3).prop_map(Value::from),
        Just(json!(2.5)),
        text.prop_map(Value::from),
    ]
}

fn value(keys: BoxedStrategy<String>) -> impl Strategy<Value = Value> {
    scalar().prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            collection::btree_map(keys.clone(), inner, 0..3).prop_map(|it| json!(it)),
        ]
    })
}

fn schema() -> impl Strategy<Value = Value> {
    let types = select(&["null", "boolean", "integer", "number", "string"][..]);
    let leaf = prop_oneof![
        4 => types.prop_map(|name| json!({"type": name})),
        1 => collection::vec(scalar(), 1..3).prop_map(|choices| json!({"enum": choices})),
        1 => select(vec![json!({"$ref": "#"}), json!(true), json!(false)]),
    ];
    leaf.prop_recursive(3, 16, 3, |inner| {
        let fields = collection::btree_map(key(), inner.clone(), 0..3);
        let object = (fields, collection::vec(key(), 0..2), any::<bool>());
        let union = (select(&["anyOf", "oneOf", "allOf"][..]), collection::vec(inner.clone(), 1..3));
        prop_oneof![
            inner.prop_map(|items| json!({"type": "array", "items": items})),
            object.prop_map(|(properties, required, open)| json!({
                "type": "object", "properties": properties, "required": required, "additionalProperties": open
            })),
            union.prop_map(|(keyword, options)| json!({keyword: options})),
        ]
    })
}

/// Any JSON at all in the place of any keyword's value.
fn nonsense() -> impl Strategy<Value = Value> {
    let keywords = [
        "type",
        "enum",
        "const",
        "properties",
        "patternProperties",
        "additionalProperties",
        "required",
        "items",
        "prefixItems",
        "anyOf",
        "oneOf",
        "allOf",
        "not",
        "if",
        "then",
        "$ref",
        "minimum",
        "multipleOf",
        "maxLength",
        "minItems",
        "pattern",
        "uniqueItems",
        "a",
    ];
    value(select(keywords.to_vec()).prop_map(String::from).boxed())
}

fn inputs() -> impl Strategy<Value = Vec<Value>> {
    let keys = prop_oneof![3 => key(), 1 => select(&["A", "cD"][..]).prop_map(String::from)];
    collection::vec(value(keys.boxed()), 20)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn valid_input_is_left_alone(schema in schema(), inputs in inputs()) {
        for input in inputs.into_iter().filter(|input| validate(&schema, input).is_ok()) {
            prop_assert_eq!(repair(&schema, &input.to_string()), Ok((input, Vec::new())));
        }
    }

    #[test]
    fn repair_is_idempotent_and_reports_every_change(schema in schema(), inputs in inputs()) {
        for input in inputs {
            let (once, repairs) = repair(&schema, &input.to_string()).unwrap();
            prop_assert_eq!(repairs.is_empty(), once == input);
            prop_assert_eq!(repair(&schema, &once.to_string()), Ok((once, Vec::new())));
        }
    }

    #[test]
    fn a_malformed_schema_is_read_as_far_as_it_makes_sense(schema in nonsense(), inputs in inputs()) {
        for input in inputs {
            let (value, _) = repair(&schema, &input.to_string()).unwrap();
            prop_assert!(validate(&schema, &value).err().is_none_or(|fault| !fault.to_string().is_empty()));
        }
    }

    #[test]
    fn cut_off_input_is_never_completed(input in value(key().boxed()), cut in any::<prop::sample::Index>()) {
        let text = json!({"a": input}).to_string();
        let start = &text[..1 + cut.index(text.len() - 1)];
        prop_assert!(repair(&json!({"type": "object"}), start).is_err(), "{}", start);
    }

    #[test]
    fn an_integer_is_read_exactly_or_refused(digits in "-?[1-9][0-9]{14,24}", form in 0..3_usize) {
        let text = [digits.clone(), format!("\"{digits}\""), format!("{digits}.0")];
        let schema = json!({"type": "integer"});
        if let Ok((value, _)) = repair(&schema, &text[form]) && validate(&schema, &value).is_ok() {
            prop_assert_eq!(value.to_string(), digits);
        }
    }
}
