//! Malformed input is repaired to the one value that it can mean, or refused with the way out.

use hames::{
    prelude::*,
    schema::{repair, validate},
};
use hames_eval::Turn;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{agent_after, complete, sent};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    Date,
    BestMatch,
}

#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)]
struct Line {
    unit_count: u32,
    gift: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(dead_code)]
enum Place {
    Shop { code: u32 },
    Locker { code: String },
}

/// Every parameter is optional, so that each row shows only its own.
#[tool]
#[allow(clippy::too_many_arguments)]
async fn order(
    #[serde(default)] _count: i64,
    _serial: Option<u64>,
    _price: Option<f64>,
    _rush: Option<bool>,
    _note: Option<String>,
    _sort: Option<Sort>,
    #[serde(default)] _tags: Vec<String>,
    _sizes: Option<Vec<u8>>,
    _lines: Option<Vec<Line>>,
    _first_line: Option<Line>,
    _place: Option<Place>,
    _point: Option<(i32, i32)>,
    _stock: Option<std::collections::BTreeMap<String, u32>>,
) {
}

fn read(text: &str) -> Result<(Value, usize), String> {
    let order = order();
    let (value, repairs) = repair(order.spec().schema(), text).map_err(|it| it.to_string())?;
    validate(order.spec().schema(), &value).map_err(|it| it.to_string())?;
    Ok((value, repairs.len()))
}

#[test]
fn what_can_mean_only_one_thing_is_repaired() {
    let line = json!({"unit_count": 2});
    let table = [
        (r#"{"count": "42"}"#, json!({"count": 42})),
        (r#"{"count": " -7 "}"#, json!({"count": -7})),
        (r#"{"count": 3.0}"#, json!({"count": 3})),
        (r#"{"count": "1e3"}"#, json!({"count": 1000})),
        (r#"{"count": 1.23456789012345e18}"#, json!({"count": 1_234_567_890_123_450_000_i64})),
        (r#"{"serial": "18446744073709551615"}"#, json!({"serial": u64::MAX})),
        (r#"{"price": "2.5"}"#, json!({"price": 2.5})),
        (r#"{"rush": "true"}"#, json!({"rush": true})),
        (r#"{"rush": "False"}"#, json!({"rush": false})),
        (r#"{"rush": "null"}"#, json!({"rush": null})),
        (r#""{\"count\": 1}""#, json!({"count": 1})),
        (r#""\"{\\\"count\\\": 1}\"""#, json!({"count": 1})),
        ("```json\n{\"count\": 1}\n```", json!({"count": 1})),
        ("\u{feff}```\r\n{\"count\": 1}\r\n```\r\n", json!({"count": 1})),
        ("null", json!({})),
        ("{\n\"note\": \"a\r\n\tb\\\\\n\\\"\0\"\n}", json!({"note": "a\r\n\tb\\\n\"\0"})),
        ("```json\n{\"note\": \"é\n\"}\n```", json!({"note": "é\n"})),
        (r#"{"tags": "[\"a\nb\"]"}"#, json!({"tags": ["a\nb"]})),
        (r#"{"tags": "[\"a\", \"b\"]"}"#, json!({"tags": ["a", "b"]})),
        (r#"{"first_line": "{\"unit_count\": \"2\"}"}"#, json!({"first_line": line})),
        (r#"{"lines": "```json\n[{\"unit_count\": 2}]\n```"}"#, json!({"lines": [line]})),
        (r#"{"tags": "red"}"#, json!({"tags": ["red"]})),
        (r#"{"tags": "5"}"#, json!({"tags": ["5"]})),
        (r#"{"sizes": 5}"#, json!({"sizes": [5]})),
        (r#"{"sizes": "5"}"#, json!({"sizes": [5]})),
        (r#"{"lines": {"unit_count": 2}}"#, json!({"lines": [line]})),
        (r#"{"count": null, "tags": null}"#, json!({})),
        (r#"{"Count": 1}"#, json!({"count": 1})),
        (r#"{"firstLine": {"UNIT-COUNT": 2}}"#, json!({"first_line": line})),
        (
            r#"{"first_line": {"unit_count": 2, "Gift": true}}"#,
            json!({"first_line": {"unit_count": 2, "gift": true}}),
        ),
        (r#"{"sort": "BestMatch"}"#, json!({"sort": "best_match"})),
        (
            r#"{"place": {"Type": "Shop", "code": "12"}}"#,
            json!({"place": {"type": "shop", "code": 12}}),
        ),
        (r#"{"point": ["1", 2]}"#, json!({"point": [1, 2]})),
        (r#"{"stock": {"Count": "3"}}"#, json!({"stock": {"Count": 3}})),
    ];
    for (text, expected) in table {
        let (value, repairs) = read(text).unwrap_or_else(|fault| panic!("{text}: {fault}"));
        assert_eq!(value, expected, "{text}");
        assert!(repairs > 0, "{text} was repaired in silence");
    }
}

#[test]
fn what_is_uncertain_or_would_lose_something_is_refused_with_the_path_and_what_was_expected() {
    let table = [
        (r#"{"count": 2.5}"#, "`count`: expected an integer, got 2.5"),
        (r#"{"count": "2.5"}"#, r#"`count`: expected an integer, got "2.5""#),
        (
            r#"{"count": 2.0000000000000000001}"#,
            "`count`: 2.0000000000000000001 has too many digits",
        ),
        (r#"{"count": 9007199254740993.0}"#, "`count`: 9007199254740993.0 has too many digits"),
        (
            r#"{"sizes": [1, 18446744073709551617]}"#,
            "`sizes[1]`: 18446744073709551617 has too many digits",
        ),
        (
            r#"{"serial": "18446744073709551617"}"#,
            "`serial`: expected an integer or null, got \"1844",
        ),
        (r#"{"count": "007"}"#, r#"`count`: expected an integer, got "007""#),
        (r#"{"count": "1,000"}"#, r#"`count`: expected an integer, got "1,000""#),
        (r#"{"count": true}"#, "`count`: expected an integer, got true"),
        (r#"{"count": [1]}"#, "`count`: expected an integer, got a list of 1"),
        (r#"{"price": "NaN"}"#, r#"`price`: expected a number or null, got "NaN""#),
        (r#"{"rush": "yes"}"#, r#"`rush`: expected a boolean or null, got "yes""#),
        (r#"{"rush": 1}"#, "`rush`: expected a boolean or null, got 1"),
        (r#"{"note": 1.10}"#, "`note`: expected a string or null, got 1.1"),
        (r#"{"sort": "-date"}"#, r#"`sort`: expected "date", "best_match" or null, got "-date""#),
        (r#"{"tags": "red, blue"}"#, r#"`tags`: expected a list, got "red, blue""#),
        (r#"{"tags": "[\"a\", \"b"}"#, "`tags`: expected a list, got"),
        (r#"{"tags": ""}"#, r#"`tags`: expected a list, got """#),
        (r#"{"sizes": [1, 256]}"#, "`sizes[1]`: expected at most 255, got 256"),
        (r#"{"point": 1}"#, "`point`: expected a list or null, got 1"),
        (
            r#"{"lines": [{"unit_count": 1}, {}]}"#,
            "`lines[1].unit_count`: missing, expected an integer",
        ),
        (
            r#"{"first_line": {"unit_count": null}}"#,
            "`first_line.unit_count`: expected an integer, got null",
        ),
        (
            r#"{"place": {"type": "home"}}"#,
            r#"`place.type`: expected "shop" or "locker", got "home""#,
        ),
        (r#"{"place": {"type": "locker", "code": 12}}"#, "`place.code`: expected a string, got 12"),
        (r#"{"cuont": 1}"#, "`cuont`: no such field, the fields are `count`, "),
        (r#"{"count": 1, "Count": 2}"#, "`Count`: no such field"),
        (r#"{"COUNT": 1, "Count": 2}"#, "`COUNT`: no such field"),
        (r#"{"first_line": {"gift": true, "gift": false}}"#, "`first_line.gift`: given twice"),
        (r#"{"note": "half a sent"#, "the JSON is cut off"),
        (r#"{"count": 1"#, "the JSON is cut off"),
        ("{\"note\": \"half\na sent", "the JSON is cut off"),
        ("{\"note\": \"a \\\nb\"}", "not valid JSON (invalid escape"),
        (r#""{\"count\": 1""#, "expected an object, got"),
        ("```json\n{\"count\": 1}", "not valid JSON"),
        (r#"{"count": 1}{"count": 2}"#, "not valid JSON (trailing characters"),
        ("[1]", "expected an object, got a list of 1"),
    ];
    let wrong: Vec<_> = table
        .iter()
        .map(|(text, start)| (text, start, read(text)))
        .filter(|(_, start, read)| !read.as_ref().is_err_and(|fault| fault.starts_with(**start)))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn valid_input_that_looks_malformed_is_left_alone() {
    for text in [
        r#"{"note": "42"}"#,
        r#"{"note": "null", "rush": null}"#,
        r#"{"note": "```json\n{\"a\": 1, \"a\": 99999999999999999999999}\n``` \\"}"#,
        r#"{"tags": ["[1]", "true"]}"#,
        r#"{"price": 3.0}"#,
        r#"{"price": 3.14159265358979323846}"#,
        r#"{"price": 6.0221407600000001e23}"#,
        r#"{"place": {"type": "locker", "code": "12"}}"#,
        r#"{"lines": [{"unit_count": 1}, {"unit_count": 1}]}"#,
    ] {
        assert_eq!(read(text), Ok((serde_json::from_str(text).unwrap(), 0)), "{text}");
    }
}

#[test]
fn an_error_is_short_however_large_the_input() {
    let long = "é".repeat(500_000);
    let many: serde_json::Map<_, _> = (0..10_000).map(|n| (format!("{n}"), json!(1))).collect();
    for input in
        [json!({"count": long}), json!({&long: 1}), json!({"sizes": vec![-1; 10_000]}), many.into()]
    {
        let fault = read(&input.to_string()).unwrap_err();
        assert!(fault.len() < 1_000, "{} bytes", fault.len());
    }
}

#[tokio::test]
async fn repairs_show_in_the_events() {
    let (agent, _) = agent_after(Turn::new().call("Order", json!({"Lines": {"unit_count": "2"}})));

    let events = complete(agent.tool(order)).await;

    let dispatched = events.iter().find_map(|event| match event {
        RunEvent::ToolDispatched { call, repairs } => Some((call, repairs)),
        _ => None,
    });
    let (call, repairs) = dispatched.unwrap();
    assert_eq!(*call.input, json!({"lines": [{"unit_count": 2}]}));
    let repairs: Vec<_> = repairs.iter().map(|it| (it.path.as_str(), it.change.as_str())).collect();
    let expected = [
        ("", "read `Order` as `order`"),
        ("lines", "read `Lines` as `lines`"),
        ("lines", "put one value in a list"),
        ("lines[0].unit_count", "read the string as the JSON that it holds"),
    ];
    assert_eq!(repairs, expected);
}

#[tokio::test]
async fn an_agents_repair_follows_the_tools_and_both_come_before_validation() {
    #[tool(repair = |input, _| { input["trail"] = "tool".into(); Ok(()) })]
    async fn trace(trail: String, user: String) -> String {
        format!("{trail} for {user}")
    }
    let (agent, model) = agent_after(Turn::new().call("trace", json!({})));
    let agent = agent.tool(trace).dep("ada").repair(|input, context| {
        input["trail"] = format!("{}, agent", input["trail"].as_str().unwrap()).into();
        input["user"] = (*context.dep::<&str>()?).into();
        Ok(())
    });

    complete(agent).await;

    assert_eq!(sent(&model), ["tool, agent for ada"]);
}
