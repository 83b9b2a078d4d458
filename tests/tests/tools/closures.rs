//! Tools that are made, or registered, at run time.

use hames::{BuildError, ToolShelf, prelude::*};
use hames_eval::{FauxAdapter, Script, Turn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{agent_after, call_once, calls, complete, sent};

#[derive(Deserialize, JsonSchema)]
struct Sum {
    terms: Vec<i64>,
}

fn saying(name: &str, text: &'static str) -> FnTool {
    FnTool::new(name, "Says something.", move |(), _| async move { Ok(text) })
}

#[tokio::test]
async fn a_closure_takes_a_struct_and_what_it_captured() {
    let start = 100;
    let sum = move |input: Sum| Ok(start + input.terms.iter().sum::<i64>());
    let waiting = FnTool::new("sum", "Adds.", move |input, _| async move { sum(input) });
    let blocking = FnTool::blocking("sum", "Adds.", move |input, _| sum(input));

    for tool in [waiting, blocking] {
        assert_eq!(call_once(tool, json!({"terms": [1, "2"]})).await, ToolOutput::new("103"));
    }
}

#[tokio::test]
async fn a_run_time_schema_is_sent_repaired_by_and_enforced() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "maximum": 9}}});
    let echo =
        FnTool::with_schema("echo", "", schema.clone(), |input: Value, _| async { Ok(input) });
    let (agent, model) =
        agent_after(calls([("echo", json!({"n": "7"})), ("echo", json!({"n": 10}))]));

    complete(agent.tool(echo)).await;

    assert_eq!(model.requests()[0].tools[0].schema(), &schema);
    let refusal = "! Not run: invalid input for `echo`: `n`: expected at most 9, got 10";
    assert_eq!(sent(&model), [r#"{"n":7}"#, refusal]);
}

#[test]
fn parameters_that_no_model_could_send_are_refused_when_the_agent_is_built() {
    let tool = FnTool::new("shout", "", |text: String, _| async { Ok(text) });

    let built = agent_after(Turn::new()).0.tool(tool).build();

    assert!(matches!(built, Err(BuildError::InvalidTool { tool, .. }) if tool == "shout"));
}

#[tokio::test]
async fn a_shelf_changes_the_tools_from_the_next_turn() {
    let shelf = ToolShelf::new();
    let held = shelf.clone();
    shelf.add(saying("old", "first"));
    shelf.add(FnTool::new("install", "", move |(), _| {
        held.add(saying("new", "fresh"));
        held.add(saying("old", "second"));
        held.remove("install");
        async { Ok("installed") }
    }));
    let batch = |names: [&'static str; 3]| calls(names.map(|name| (name, json!({}))));
    let script = Script::new()
        .then(batch(["install", "new", "old"]))
        .then(batch(["install", "new", "old"]))
        .then("Done.");
    let model = FauxAdapter::new(script);

    complete(Agent::builder(model.clone()).tool_source(shelf)).await;

    let names = |turn: usize| -> Vec<String> {
        model.requests()[turn].tools.iter().map(|tool| tool.name().into()).collect()
    };
    assert_eq!([names(0), names(1)], [["old", "install"], ["old", "new"]]);
    let results = sent(&model);
    let ran: Vec<_> = results.iter().map(|it| if it.starts_with('!') { "-" } else { it }).collect();
    assert_eq!(ran, ["installed", "-", "first", "-", "fresh", "second"]);
}

#[test]
fn a_mode_may_name_a_tool_that_a_shelf_expects() {
    let build = |shelf| {
        let mode = ModeProfile::new("late").tools(["later"]);
        agent_after(Turn::new()).0.tool_source(shelf).mode(mode).build()
    };

    assert!(build(ToolShelf::expecting(["later"])).is_ok());
    assert!(matches!(build(ToolShelf::new()), Err(BuildError::UnknownTool { .. })));
}
