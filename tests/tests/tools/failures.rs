//! Whatever goes wrong with a call, the model gets a result that it can act on.

use std::{net::Ipv4Addr, time::Duration};

use hames::{prelude::*, protocol::Dialect};
use hames_eval::{FauxServer, Script, Turn};
use serde_json::json;

use crate::support::{Log, agent_after, call_once, calls, complete, sent, streamed};

/// Divides.
#[tool(read_only)]
async fn divide(top: i32, bottom: i32) -> Result<i32, String> {
    tokio::time::sleep(Duration::from_millis(top.unsigned_abs().into())).await;
    assert!(top != 13, "unlucky");
    top.checked_div(bottom).ok_or_else(|| "cannot divide by zero".into())
}

/// Deletes a directory.
#[tool]
async fn delete(path: Option<String>, log: Dep<Log>) {
    log.push(path.unwrap_or_default());
}

#[tokio::test(start_paused = true)]
async fn an_error_or_a_panic_spares_its_neighbours_and_leaves_no_task() {
    let inputs = [(40, 2), (13, 1), (20, 0), (6, 3)];
    let batch = inputs.map(|(top, bottom)| ("divide", json!({"top": top, "bottom": bottom})));
    let (agent, model) = agent_after(calls(batch));

    complete(agent.tool(divide)).await;

    assert_eq!(sent(&model), ["20", "! panicked: unlucky", "! cannot divide by zero", "2"]);
    tokio::task::yield_now().await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test]
async fn a_panic_on_the_blocking_pool_or_in_a_predicate_or_repair_is_an_error_result() {
    #[tool]
    fn body() {
        panic!("boom");
    }
    #[tool(concurrency_safe = |_| panic!("boom"))]
    fn predicate() {}
    #[tool(repair = |_, _| panic!("boom"))]
    fn repair() {}

    for tool in [body(), predicate(), repair()] {
        let output = call_once(tool, json!({})).await;
        assert!(output.is_error && output.text().ends_with("panicked: boom"), "{output:?}");
    }
}

#[tokio::test]
async fn a_call_that_never_ran_is_shown_with_its_input_or_else_with_the_text_that_was_sent() {
    let deep = "[".repeat(120) + &"]".repeat(120);
    let inputs = [r#"{"top":1}"#, "{top: 1}", &deep];
    let turn = inputs.into_iter().fold(Turn::new(), |turn, input| turn.raw_call("absent", input));

    let events = complete(agent_after(turn).0.tool(divide)).await;

    let shown = events.iter().filter_map(|event| match event {
        RunEvent::ToolResult { call, .. } => Some(&*call.input),
        _ => None,
    });
    assert_eq!(shown.collect::<Vec<_>>(), [&json!({"top": 1}), &json!("{top: 1}"), &json!(deep)]);
}

#[tokio::test]
async fn an_unknown_name_and_malformed_arguments_say_what_to_change() {
    let turn = Turn::new()
        .call("multiply", json!({}))
        .raw_call("divide", "{top: 1}")
        .call("divide", json!({"top": "one", "botom": 2}))
        .call("divide", json!({"top": 1, "bottom": 3_000_000_000_u32}));
    let (agent, model) = agent_after(turn);

    complete(agent.tool(divide)).await;

    let results = sent(&model);
    assert_eq!(
        results[0],
        "! Not run: there is no tool `multiply`. The available tools are `divide`."
    );
    let faults: Vec<_> = results[1..]
        .iter()
        .map(|it| it.replace("! Not run: invalid input for `divide`: ", ""))
        .collect();
    let expected = [
        "not valid JSON (key must be a string at line 1 column 2); send one JSON object and nothing else",
        "`bottom`: missing, expected an integer; `top`: expected an integer, got \"one\"; \
         `botom`: no such field, the fields are `top`, `bottom`",
        "`bottom`: invalid value: integer `3000000000`, expected i32",
    ];
    assert_eq!(faults, expected);
}

#[tokio::test]
async fn input_that_only_its_type_refuses_is_never_put_to_an_approver() {
    #[tool(permission = ask)]
    async fn block(_address: Ipv4Addr) {}

    let output = call_once(block, json!({"address": "nowhere"})).await;

    assert!(output.text().ends_with("`address`: invalid IPv4 address syntax"), "{output:?}");
}

#[tokio::test]
async fn a_parameterless_call_with_no_arguments_runs_once_on_every_dialect() {
    for dialect in Dialect::ALL {
        let script = Script::new().then(Turn::new().raw_call("delete", "")).then("Done.");
        let (server, log) = (FauxServer::start(script).await.unwrap(), Log::default());

        complete(Agent::builder(server.model(dialect).unwrap()).tool(delete).dep(log.clone()))
            .await;

        assert_eq!(log.lines(), [""], "{dialect:?}");
        let request = server.last_request().unwrap();
        assert_eq!(&*request.messages[1].tool_calls().next().unwrap().arguments, "{}");
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_output_limit_is_neither_repaired_nor_run() {
    for fragment in ["", "{", r#"{"path": "/tmp"#, r#"{"path": "/tmp""#] {
        let (agent, _) = agent_after(Turn::new().cut_call("delete", fragment));
        let log = Log::default();
        let agent = agent.tool(delete).dep(log.clone()).repair(|_, context| {
            context.dep::<Log>()?.push("repaired");
            Ok(())
        });

        let events = complete(agent).await;

        assert!(log.lines().is_empty());
        assert!(streamed(&events)[0].contains("output limit"), "{fragment}");
    }
}
