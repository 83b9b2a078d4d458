//! Each keyword is enforced, and no schema makes checking run away.

use hames::schema::{repair, validate};
use serde_json::{Map, Value, json};

fn fault(schema: &Value, value: &Value) -> Option<String> {
    validate(schema, value).err().map(|fault| fault.to_string())
}

#[test]
fn each_keyword_passes_what_fits_and_names_what_does_not() {
    let one_of = json!({"oneOf": [{"required": ["id"]}, {"required": ["url"]}]});
    let conditional =
        json!({"if": {"type": "string"}, "then": {"minLength": 2}, "else": {"minimum": 2}});
    let by_pattern =
        json!({"patternProperties": {"^\\d+$": {"type": "null"}}, "additionalProperties": false});
    let table = [
        (json!({"const": 1}), json!(1.0), json!(2), "expected 1, got 2"),
        (json!({"minimum": 1}), json!(1), json!(0.5), "expected at least 1, got 0.5"),
        (
            json!({"maximum": u64::MAX - 1}),
            json!(u64::MAX - 1),
            json!(u64::MAX),
            "expected at most",
        ),
        (json!({"exclusiveMinimum": 1}), json!(2), json!(1), "expected more than 1, got 1"),
        (json!({"exclusiveMaximum": 1}), json!(0), json!(1), "expected less than 1, got 1"),
        (
            json!({"multipleOf": 0.1}),
            json!(0.3),
            json!(0.35),
            "expected a multiple of 0.1, got 0.35",
        ),
        (json!({"multipleOf": 5}), json!(10), json!(11), "expected a multiple of 5, got 11"),
        (json!({"maxLength": 2}), json!("éé"), json!("abc"), "expected at most 2 characters"),
        (json!({"minLength": 1}), json!("a"), json!(""), "expected at least 1 characters"),
        (json!({"pattern": "^a+$"}), json!("aa"), json!("ab"), "expected text that matches `^a+$`"),
        (
            json!({"minItems": 1}),
            json!([1]),
            json!([]),
            "expected at least 1 items, got a list of 0",
        ),
        (json!({"maxItems": 1}), json!([1]), json!([1, 2]), "expected at most 1 items"),
        (
            json!({"uniqueItems": true}),
            json!([1, 2]),
            json!([1, 1]),
            "expected items that all differ",
        ),
        (json!({"minProperties": 1}), json!({"a": 1}), json!({}), "expected at least 1 fields"),
        (json!({"maxProperties": 0}), json!({}), json!({"a": 1}), "expected at most 0 fields"),
        (
            json!({"prefixItems": [true], "items": false}),
            json!([1]),
            json!([1, 2]),
            "`[1]`: 2 is not allowed",
        ),
        (
            json!({"items": [{"type": "null"}]}),
            json!([null, 1]),
            json!([1]),
            "`[0]`: expected null, got 1",
        ),
        (by_pattern.clone(), json!({"1": null}), json!({"1": 1}), "`1`: expected null"),
        (by_pattern, json!({}), json!({"a": null}), "`a`: no such field"),
        (
            json!({"type": "string", "nullable": true}),
            json!(null),
            json!(1),
            "expected a string, got 1",
        ),
        (
            json!({"allOf": [{"minimum": 1}, {"maximum": 2}]}),
            json!(2),
            json!(3),
            "expected at most 2",
        ),
        (
            json!({"anyOf": [{"type": "null"}, {"type": "array"}]}),
            json!([]),
            json!(1),
            "expected null or a list",
        ),
        (
            one_of.clone(),
            json!({"id": 1}),
            json!({}),
            "expected an object with `id` or an object with `url`",
        ),
        (one_of, json!({"url": 1}), json!({"id": 1, "url": 1}), "fits several alternatives"),
        (json!({"not": {"const": "root"}}), json!("ada"), json!("root"), "\"root\" is not allowed"),
        (conditional.clone(), json!("ab"), json!("a"), "expected at least 2 characters"),
        (conditional, json!(2), json!(1), "expected at least 2, got 1"),
        (
            json!({"$ref": "#/$defs/a~1b", "$defs": {"a/b": {"type": "null"}}}),
            json!(null),
            json!(1),
            "expected null",
        ),
    ];
    for (schema, good, bad, start) in table {
        assert_eq!(fault(&schema, &good), None, "{schema}");
        let fault = fault(&schema, &bad).unwrap_or_default();
        assert!(fault.starts_with(start), "{schema}: {fault}");
    }
}

#[test]
fn what_cannot_be_checked_is_left_to_the_tool() {
    for schema in [
        json!({"x-colour": "red", "format": "email", "type": "text"}),
        json!({"pattern": "^(?!a)"}),
        json!({"$ref": "other.json#/a"}),
        json!({"$ref": "#/$defs/gone"}),
        json!({"$ref": "#"}),
        json!({"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"$ref": "#/$defs/b"}]}, "b": {"$ref": "#/$defs/a"}}}),
    ] {
        assert_eq!(fault(&schema, &json!("a")), None, "{schema}");
        assert_eq!(repair(&schema, "\"a\""), Ok((json!("a"), Vec::new())), "{schema}");
    }
}

/// A schema of `length` definitions, each made by `link` of a reference to the next, and the last an integer.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |n: usize| json!({"$ref": format!("#/$defs/{}", n + 1)});
    let mut definitions: Map<_, _> = (0..length).map(|n| (n.to_string(), link(next(n)))).collect();
    definitions.insert(length.to_string(), json!({"type": "integer"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

// Trying each path would take 2^30 and 2^90 steps.
#[test]
fn nested_unions_are_not_tried_path_by_path() {
    let schema = chain(30, |next| json!({"anyOf": [next, next]}));
    assert_eq!(repair(&schema, "\"1\"").unwrap().0, json!(1));
    assert_eq!(fault(&schema, &json!("a")).unwrap(), "expected an integer, got \"a\"");

    let nest = |most| json!({"type": "array", "maxItems": most, "items": {"$ref": "#"}});
    let schema = json!({"anyOf": [nest(1), nest(2), {"type": "integer"}]});
    let deep = |core: Value| (0..90).fold(core, |inner, _| json!([inner]));
    assert_eq!(repair(&schema, &deep(json!("1")).to_string()).unwrap().0, deep(json!(1)));
    let expected = format!("`{}`: expected a list or an integer, got true", "[0]".repeat(90));
    assert_eq!(fault(&schema, &deep(json!(true))), Some(expected));
}

#[test]
fn endless_depth_is_refused_without_exhausting_the_stack() {
    let schema = chain(20_000, |next| json!({"anyOf": [next]}));
    assert_eq!(repair(&schema, "1").unwrap().0, json!(1));
    assert_eq!(fault(&schema, &json!(1)).unwrap(), "it nests too deeply to be checked");

    let lists_of_lists = json!({"type": "array", "items": {"$ref": "#"}});
    assert_eq!(repair(&lists_of_lists, "1").unwrap().0, json!(1));
    assert!(repair(&lists_of_lists, &"[".repeat(1_000_000)).is_err());
}
