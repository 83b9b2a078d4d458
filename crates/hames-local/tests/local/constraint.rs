//! Whatever the network prefers, a reply is one that the request allows.

use std::collections::BTreeSet;

use hames_protocol::{Adapter, ErrorKind, OutputSchema, Request, StopReason, ToolChoice};
use serde_json::{Value, json};

use crate::support::{Tiny, ask, calls, offering};

fn order() -> Value {
    json!({
        "type": "object",
        "properties": {
            "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}, "minItems": 1, "maxItems": 2},
            "note": {"type": ["string", "null"], "maxLength": 4},
        },
        "required": ["lines"],
        "$defs": {"line": {
            "type": "object",
            "properties": {
                "size": {"enum": ["S", "é}"]},
                "count": {"type": "integer", "format": "uint8", "minimum": 1, "maximum": 9},
            },
            "required": ["size", "count"],
        }},
    })
}

fn nothing() -> Value {
    json!({"type": "object", "additionalProperties": false})
}

fn shop(choice: ToolChoice) -> Request {
    let mut request = offering(&[("order", order()), ("order_again", nothing())], "Hi");
    request.settings.tool_choice = choice;
    request
}

fn assert_fits(schema: &Value, json: &str) {
    let value = serde_json::from_str(json).unwrap_or_else(|_| panic!("not JSON: {json}"));
    hames_tools::schema::validate(schema, &value).unwrap_or_else(|error| panic!("{json}: {error}"));
}

fn answering(mut request: Request, schema: Value) -> Request {
    request.settings.output_schema =
        Some(OutputSchema { name: "answer".into(), schema: schema.into() });
    request
}

#[tokio::test]
async fn a_random_network_makes_only_valid_calls_to_offered_tools() {
    let mut named = BTreeSet::new();
    for seed in 0..8 {
        let reply = ask(&Tiny::babbling(seed).load(), shop(ToolChoice::Required)).await;
        assert_eq!(reply.message.text(), "");
        assert_ne!(calls(&reply), []);
        for (name, arguments) in calls(&reply) {
            assert_fits(&if name == "order" { order() } else { nothing() }, arguments);
            named.insert(name.to_owned());
        }
    }
    assert_eq!(Vec::from_iter(named), ["order", "order_again"]);
}

#[tokio::test]
async fn a_reply_has_one_call_unless_several_are_asked_for() {
    let model = Tiny::repeating(&["<tool_call>", "</tool_call>", "\n"]).load();
    let mut request = offering(&[("read", nothing())], "Hi");
    assert_eq!(calls(&ask(&model, request.clone()).await), [("read", "{}")]);
    request.settings.parallel_tool_calls = Some(true);
    assert!(calls(&ask(&model, request).await).len() > 1);
}

#[tokio::test]
async fn a_tool_that_is_not_offered_cannot_be_sampled() {
    let wish = "\n{\"name\": \"erase\", \"arguments\": {}}\n";
    let tiny = Tiny::reciting(&["<tool_call>", wish, "</tool_call>"]);
    let only = |name| offering(&[(name, nothing())], "Erase it.");

    let free = tiny.loader().unconstrained().load().unwrap();
    assert_eq!(calls(&ask(&free, only("read")).await), [("erase", "{}")]);
    assert_eq!(calls(&ask(&tiny.load(), only("read")).await), [("read", "{}")]);
    assert_eq!(calls(&ask(&tiny.load(), only("erase")).await), [("erase", "{}")]);
}

#[tokio::test]
async fn a_named_choice_gives_one_call_to_that_tool_even_when_unconstrained() {
    let model = Tiny::reciting(&["No."]).loader().unconstrained().load().unwrap();
    let reply = ask(&model, shop(ToolChoice::Tool("order_again".into()))).await;
    assert_eq!(
        (calls(&reply), reply.stop.reason),
        (vec![("order_again", "{}")], StopReason::ToolUse)
    );
}

#[tokio::test]
async fn no_call_is_made_without_tools_or_under_the_choice_none() {
    let model = Tiny::reciting(&["Well", "<tool_call>"]).load();
    for request in [shop(ToolChoice::None), offering(&[], "Hi")] {
        let reply = ask(&model, request).await;
        assert_eq!(calls(&reply), []);
        assert!(reply.message.text().starts_with("Well"));
    }
}

#[tokio::test]
async fn the_text_fits_the_output_schema() {
    for seed in 0..4 {
        let request = answering(shop(ToolChoice::None), order());
        let reply = ask(&Tiny::babbling(seed).load(), request).await;
        assert_eq!(reply.stop.reason, StopReason::EndTurn);
        assert_fits(&order(), &reply.message.text());
    }
}

#[tokio::test]
async fn tools_can_be_called_beside_an_output_schema() {
    let request = answering(offering(&[("read", nothing())], "Hi"), order());
    let reply = ask(&Tiny::reciting(&["<tool_call>", "</tool_call>"]).load(), request).await;
    assert_eq!(calls(&reply), [("read", "{}")]);
}

#[tokio::test]
async fn no_property_is_invented_unless_the_schema_allows_it() {
    // The grammar writes the call up to the space before its arguments.
    let script = ["<tool_call>", " ", "{\"b\": 1}}\n", "</tool_call>"];
    let model = Tiny::reciting(&script).load();
    let listed = json!({"properties": {"a": {"const": 0}}});
    let open = json!({"properties": {"a": {"const": 0}}, "additionalProperties": true});
    let merged = json!({"allOf": [listed, {"properties": {"b": {"const": 1}}, "required": ["b"]}]});
    for (schema, has_b) in [(listed, false), (open, true), (merged, true), (json!(true), true)] {
        let reply = ask(&model, offering(&[("set", schema.clone())], "Hi")).await;
        assert_eq!(calls(&reply)[0].1.contains("\"b\""), has_b, "{schema}");
    }
}

#[tokio::test]
async fn a_letter_may_be_written_as_an_escape() {
    let model =
        Tiny::reciting(&["<tool_call>", " ", r#"{"b": "\u00f6"}}"#, "\n", "</tool_call>"]).load();
    let reply = ask(&model, offering(&[("set", json!({}))], "Hi")).await;
    assert_eq!(calls(&reply), [("set", r#"{"b": "\u00f6"}"#)]);
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_is_named() {
    let model = Tiny::reciting(&["Hello"]).load();
    let lookahead = json!({"properties": {"a": {"type": "string", "pattern": "(?=a)"}}});
    let unique = json!({"properties": {"a": {"type": "array", "uniqueItems": true}}});
    for (request, culprit) in [
        (offering(&[("fine", order()), ("odd", lookahead)], "Hi"), "the tool `odd`"),
        (answering(offering(&[], "Hi"), unique.clone()), "the output schema `answer`"),
    ] {
        let error = model.stream(request).await.stop.error.unwrap();
        assert_eq!(error.kind, ErrorKind::InvalidRequest);
        assert!(error.message.contains(culprit), "{error}");
    }
    // The kernel validates a call, so a keyword that a grammar cannot express does not bar a tool.
    assert_eq!(ask(&model, offering(&[("set", unique)], "Hi")).await.message.text(), "Hello");
}
