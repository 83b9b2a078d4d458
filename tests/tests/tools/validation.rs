//! Each keyword is enforced, and no schema makes checking run away.

use hames::{
    FnTool,
    schema::{Validator, repair, validate},
};
use serde_json::{Map, Value, json};

use crate::support::call_once;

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
            "expected a string or null, got 1",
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
        (
            json!({"not": {"contains": {"const": "admin"}}}),
            json!(["ada"]),
            json!(["admin"]),
            "a list of 1 is not allowed",
        ),
        (
            json!({"contains": {"const": 1}}),
            json!([2, 1]),
            json!([2]),
            "expected an item that fits {\"const\":1}",
        ),
        (json!({"dependentRequired": {"a": ["b"]}}), json!({}), json!({"a": 1}), "`b`: missing"),
        (
            json!({"propertyNames": {"maxLength": 1}}),
            json!({"a": 1}),
            json!({"ab": 1}),
            "the field name `ab` is not allowed: it is longer",
        ),
        (
            json!({"allOf": [{"properties": {"a": true}}], "unevaluatedProperties": false}),
            json!({"a": 1}),
            json!({"b": 1}),
            "`b`: no such field",
        ),
        (
            json!({"additionalProperties": false}),
            json!({}),
            json!({"b": {"c": 1}}),
            "`b`: no such field",
        ),
        (json!({"pattern": "^(?!a)\\p{L}"}), json!("é"), json!("a"), "expected text that matches"),
        (
            json!({"const": {"a": 1, "b": 2}}),
            json!({"b": 2, "a": 1}),
            json!(1),
            "expected an object, got 1",
        ),
        (
            json!({"uniqueItems": true}),
            json!([]),
            json!([{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
            "expected items that all differ",
        ),
        (
            json!({"minimum": 1, "exclusiveMinimum": true}),
            json!(2),
            json!(1),
            "expected more than 1",
        ),
        (
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "format": "email", "minLength": 1}),
            json!("a"),
            json!(""),
            "expected at least 1",
        ),
        (
            json!({"$schema": "https://example.com/dialect", "minimum": 1}),
            json!(1),
            json!(0),
            "expected at least 1",
        ),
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
fn annotations_and_references_to_themselves_demand_nothing() {
    for schema in [
        json!({"x-colour": "red", "format": "email"}),
        json!({"$ref": "#"}),
        json!({"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"$ref": "#/$defs/b"}]}, "b": {"$ref": "#/$defs/a"}}}),
    ] {
        assert_eq!(fault(&schema, &json!("a")), None, "{schema}");
        assert_eq!(repair(&schema, "\"a\""), Ok((json!("a"), Vec::new())), "{schema}");
    }
}

#[tokio::test]
async fn a_tool_whose_schema_does_not_compile_never_runs_and_says_why() {
    for (field, cause) in [
        (json!({"type": "text"}), "#/properties/a/type"),
        (json!({"pattern": "("}), "#/properties/a/pattern"),
        (json!({"$ref": "http://127.0.0.1:1/other.json"}), "other.json"),
        (json!({"$ref": "#/$defs/gone"}), "/$defs/gone"),
    ] {
        let schema = json!({"type": "object", "properties": {"a": field}});
        let tool = FnTool::with_schema("act", "", schema, async |_, _| Ok("Ran."));

        let output = call_once(tool, json!({})).await;

        let text = output.text();
        assert!(
            output.is_error && text.contains("the schema is unusable") && text.contains(cause),
            "{text}"
        );
    }
}

#[test]
fn a_missing_field_deep_in_a_recursive_union_is_named() {
    let branch = |op| json!({"properties": {"op": {"enum": [op, "any"]}, "of": {"$ref": "#"}}, "required": ["op"]});
    let schema = json!({"anyOf": [branch("not"), branch("abs")]});
    let input = (0..60).fold(json!({}), |inner, _| json!({"op": "any", "of": inner}));

    let fault = fault(&schema, &input).unwrap();

    assert!(fault.starts_with(&format!("`{}op`: missing", "of.".repeat(60))), "{fault}");
}

/// `JSON_SCHEMA_TESTS` names the suite's `tests/draft2020-12` folder.
#[test]
#[ignore = "needs the JSON Schema Test Suite"]
fn validation_agrees_with_the_json_schema_test_suite() {
    let (mut agreed, mut wrong, mut remote) = (0, Vec::new(), 0);
    for file in std::fs::read_dir(std::env::var("JSON_SCHEMA_TESTS").unwrap()).unwrap() {
        let Ok(text) = std::fs::read_to_string(file.unwrap().path()) else { continue };
        for group in serde_json::from_str::<Vec<Value>>(&text).unwrap() {
            let validator = Validator::new(&group["schema"]);
            for case in group["tests"].as_array().unwrap() {
                let is_valid = validator.as_ref().ok().map(|it| it.validate(&case["data"]).is_ok());
                match is_valid == case["valid"].as_bool() {
                    true => agreed += 1,
                    // These need a document from the suite's own server, which is never fetched.
                    false
                        if is_valid != Some(true)
                            && group["schema"].to_string().contains("localhost:1234") =>
                    {
                        remote += 1
                    }
                    false => {
                        wrong.push(format!("{}: {}", group["description"], case["description"]))
                    }
                }
            }
        }
    }
    println!("{agreed} agree; {remote} need a remote document and are refused");
    assert!(agreed > 1_000 && wrong.is_empty(), "{wrong:#?}");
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
    let schema = chain(2_000, |next| json!({"anyOf": [next]}));
    assert_eq!(repair(&schema, "1").unwrap().0, json!(1));
    assert_eq!(fault(&schema, &json!(1)).unwrap(), "it nests too deeply to be checked");

    let lists_of_lists = json!({"type": "array", "items": {"$ref": "#"}});
    assert_eq!(repair(&lists_of_lists, "1").unwrap().0, json!(1));
    assert!(repair(&lists_of_lists, &"[".repeat(1_000_000)).is_err());
}
