use hames_protocol::*;
use serde_json::{Value, json};

use crate::support::*;

fn parameters(dialect: Dialect, schema: &Value) -> Value {
    let request = Request { tools: [ToolSpec::new("f", "", schema.clone())].into(), ..hello() };
    let pointer = match dialect {
        Dialect::Anthropic => "/tools/0/input_schema",
        Dialect::OpenAiChat => "/tools/0/function/parameters",
        Dialect::OpenAiResponses => "/tools/0/parameters",
        Dialect::Bedrock => "/toolConfig/tools/0/toolSpec/inputSchema/json",
        Dialect::Gemini => "/tools/0/functionDeclarations/0/parametersJsonSchema",
        other => panic!("no case for {other}"),
    };
    body(&native(dialect), &request).pointer(pointer).unwrap().clone()
}

fn asking_for(schema: &Value) -> Request {
    let mut request = hello();
    request.settings.output_schema =
        Some(OutputSchema { name: "My type".into(), schema: schema.clone().into() });
    request
}

fn tree() -> Value {
    json!({"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}})
}

#[test]
fn a_tools_root_is_always_a_plain_object() {
    let variant = |kind, field: &str| {
        json!({"type": "object", "required": ["kind", field],
        "properties": {"kind": {"enum": [kind]}, field: {"type": "string"}}})
    };
    let union = json!({"$schema": "x", "oneOf": [variant("a", "x"), variant("b", "y")]});
    let merged = json!({"type": "object", "required": ["kind"], "properties": {
        "kind": {"anyOf": [{"enum": ["a"]}, {"enum": ["b"]}]}, "x": {"type": "string"}, "y": {"type": "string"}}});
    for dialect in Dialect::ALL {
        let mut sent = parameters(dialect, &union);
        sent.as_object_mut().unwrap().shift_remove("propertyOrdering");
        assert_eq!(sent, merged);
        for empty in [
            json!(true),
            json!(null),
            json!({}),
            json!({"$ref": "#"}),
            json!({"anyOf": [{"$ref": "#"}]}),
        ] {
            assert_eq!(parameters(dialect, &empty), json!({"type": "object", "properties": {}}));
        }
        let named = json!({"$ref": "#/$defs/A", "$defs": {"A": variant("a", "x")}});
        assert_eq!(parameters(dialect, &named)["required"], json!(["kind", "x"]));
        assert_eq!(parameters(dialect, &tree()), tree());
    }
}

#[test]
fn keywords_are_rewritten_and_properties_named_like_them_are_not() {
    let schema = json!({"type": "object", "properties": {
        "const": {"const": 1}, "$schema": {"type": "array"}, "any": true, "node": {"$ref": "#", "description": "d"}}});
    let expected = json!({"const": {"enum": [1]}, "$schema": {"type": "array", "items": {}}, "any": {},
        "node": {"anyOf": [{"$ref": "#"}], "description": "d"}});
    assert_eq!(parameters(Dialect::Gemini, &schema)["properties"], expected);
}

#[test]
fn an_output_schema_is_made_strict_and_keeps_its_constraints_in_words() {
    let schema = json!({"type": "object", "required": ["n"], "properties": {
        "n": {"type": "integer", "format": "uint8", "minimum": 0},
        "pet": {"oneOf": [{"$ref": "#/$defs/Pet"}, {"type": "null"}]}},
        "$defs": {"Pet": {"type": "object", "properties": {}}}});
    let strict = |n: Value, required: Value| {
        json!({"type": "object", "additionalProperties": false, "required": required,
        "properties": {"n": n, "pet": {"anyOf": [{"$ref": "#/$defs/Pet"}, {"type": "null"}]}}})
    };
    for (dialect, pointer, expected) in [
        (
            Dialect::OpenAiResponses,
            "/text/format/schema",
            strict(
                json!({"type": "integer", "minimum": 0, "description": "(format: \"uint8\")"}),
                json!(["n", "pet"]),
            ),
        ),
        (
            Dialect::Anthropic,
            "/output_config/format/schema",
            strict(
                json!({"type": "integer", "description": "(format: \"uint8\", minimum: 0)"}),
                json!(["n"]),
            ),
        ),
    ] {
        let mut sent =
            body(&native(dialect), &asking_for(&schema)).pointer(pointer).unwrap().clone();
        let definitions = sent.as_object_mut().unwrap().remove("$defs").unwrap();
        assert_eq!((sent, &definitions["Pet"]["additionalProperties"]), (expected, &json!(false)));
    }
}

#[test]
fn a_schema_that_cannot_be_strict_is_sent_whole_or_refused() {
    let map = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let format = |schema| {
        body(&native(Dialect::OpenAiResponses), &asking_for(schema))["text"]["format"].take()
    };
    assert_eq!(
        format(&map),
        json!({"type": "json_schema", "name": "_My_type", "strict": false, "schema": map})
    );
    let tree = tree();
    assert_eq!(format(&tree)["strict"], true);
    assert!(
        native(Dialect::Anthropic)
            .encode(&asking_for(&tree))
            .unwrap_err()
            .message
            .contains("recursive")
    );
}

/// A root that names the first of `length` definitions, each made by `link` from a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let to = |n: usize| json!({"$ref": format!("#/$defs/{n}")});
    let last =
        json!({"type": "object", "required": ["x"], "properties": {"x": {"type": "string"}}});
    let mut schema = to(0);
    schema["$defs"] = (0..length).map(|n| (n.to_string(), link(to(n + 1)))).collect();
    schema["$defs"][length.to_string()] = last;
    schema
}

#[test]
fn a_definition_is_folded_once_however_often_it_is_named() {
    let schema = chain(3, |next| json!({"anyOf": vec![next; 2000]}));
    let sent = parameters(Dialect::Anthropic, &schema);
    assert_eq!(sent["properties"], json!({"x": {"type": "string"}}));
    assert_eq!(sent["required"], json!(["x"]));
}

#[test]
fn a_long_chain_of_references_is_not_taken_for_recursion() {
    let schema = chain(10_000, |next| json!({"anyOf": [next, next]}));
    assert!(native(Dialect::Anthropic).encode(&asking_for(&schema)).is_ok());
}

#[test]
fn properties_keep_their_declared_order_through_every_rewrite() {
    let text = json!({"type": "string", "minLength": 1});
    let inner = json!({"type": "object", "properties": {"zebra": text, "yak": {"const": 1}}});
    let schema = json!({"$schema": "x", "type": "object", "properties": {"reasoning": text, "inner": inner, "category": text}});
    let wrapped = json!({"$ref": "#/$defs/it", "$defs": {"it": schema}});
    for (dialect, schema) in Dialect::ALL.into_iter().flat_map(|it| [(it, &schema), (it, &wrapped)])
    {
        let output = body(&native(dialect), &asking_for(schema));
        for sent in [parameters(dialect, schema), output].map(|sent| sent.to_string()) {
            // Bedrock takes an output schema as a string.
            let sent = sent.replace('\\', "");
            let places = ["reasoning", "inner", "zebra", "yak", "category"]
                .map(|name| sent.find(&format!("\"{name}\":{{")).unwrap());
            assert!(places.is_sorted(), "{sent}");
            let ordered = sent.contains(r#""propertyOrdering":["reasoning","inner","category"]"#);
            assert_eq!(ordered, dialect == Dialect::Gemini, "{sent}");
        }
    }
}
