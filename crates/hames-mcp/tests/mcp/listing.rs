//! Names, and lists that change.

use std::{collections::BTreeSet, time::Duration};

use hames_eval::{Script, Turn};
use hames_kernel::ModeProfile;
use hames_mcp::McpServer;
use hames_protocol::ToolSpec;
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::json;

use crate::{server::*, support::*};

/// The offered names, by the server's own, which the mock gives as descriptions.
async fn offered(server: &str, tools: &[String]) -> Vec<(String, String)> {
    let site = Site::start(Mock::with(tools.iter().map(|name| tool(name)))).await;
    let mcp =
        connect(McpServer::http(server, format!("{}/mcp", site.origin)).hide(["read_resource"]))
            .await;
    let pairs =
        mcp.list().await.into_iter().map(|it| (it.spec().description().into(), it.name().into()));
    pairs.collect()
}

#[tokio::test]
async fn awkward_names_become_legal_distinct_and_stable_and_the_server_gets_the_originals() {
    let long = "x".repeat(100);
    let originals = ["a.b", "a/b", "a_b", "a_b_108bf50c", "天気", "", &long, &format!("{long}y")]
        .map(String::from);
    let site = Site::start(Mock::with(originals.iter().map(|name| tool(name)))).await;
    let mcp = connect(site.server().hide(["read_resource"])).await;
    let tools = mcp.list().await;

    let script: Script = tools.iter().map(|it| Turn::new().call(it.name(), json!({}))).collect();
    let ran: BTreeSet<_> = play(&mcp, script).await.texts().into_iter().collect();
    assert_eq!(ran, originals.iter().map(|name| format!("{name} ran")).collect());

    let all = offered("mock", &originals).await;
    assert!(all.contains(&("a_b".into(), "mock__a_b".into())), "{all:?}");
    assert!(all.contains(&("a.b".into(), "mock__a_b_108bf50c".into())), "{all:?}");
    for name in originals {
        assert!(all.contains(&offered("mock", &[name]).await[0]));
    }
}

#[tokio::test]
async fn no_two_pairs_of_server_and_tool_share_a_name() {
    let mut runner = TestRunner::deterministic();
    let names = prop::collection::btree_set("[ab_.é1-]{0,4}|[ab_]{60,70}", 40);
    let tools = Vec::from_iter(names.new_tree(&mut runner).unwrap().current());
    let long = "s".repeat(80);
    let mut seen = BTreeSet::new();
    for server in ["a", "a_", "a__", "a__b", "a.b", "1", "", "é", "my server", &long] {
        let pairs = offered(server, &tools).await;
        assert_eq!(pairs.len(), tools.len(), "{server}");
        for (_, name) in pairs {
            assert!(ToolSpec::is_valid_name(&name) && seen.insert(name.clone()), "{name}");
        }
    }
}

#[tokio::test]
async fn a_tool_that_is_listed_twice_or_cannot_be_used_does_not_spoil_the_rest() {
    let mut deep = tool("deep");
    let schema = (0..110).fold(json!({}), |inner, _| json!({"items": inner}));
    deep.input_schema = rmcp::model::object(schema).into();
    let site = Site::start(Mock::with([tool("read_resource"), tool("b"), deep, tool("b")])).await;
    let mcp = connect(site.server()).await;

    assert_eq!(names(&mcp).await, ["mock__b", "mock__read_resource"]);
    assert_eq!(play(&mcp, [bare("read_resource")]).await.texts(), ["read_resource ran"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_that_a_call_adds_is_there_in_the_very_next_turn() {
    let mcp = connect(stdio("old")).await;
    let (agent, model) =
        agent(&mcp, [bare("look"), call("grow", json!({"name": "new"})), bare("new")]);
    let mode = ModeProfile::new("few").tools(["mock__look", "mock__grow", "mock__new"]);
    let played = finish(agent.mode(mode).initial_mode("few")).await;

    assert_eq!(played.texts(), ["look ran", "grown", "new ran"]);
    assert_eq!(Vec::from_iter(model.requests().iter().map(|it| it.tools.len())), [2, 2, 3, 3]);
}

#[tokio::test]
async fn a_changed_list_is_picked_up_on_every_transport() {
    let (servers, _sites) = every_way().await;
    for server in servers {
        let mcp = connect(server).await;
        play(&mcp, [call("grow", json!({"name": "new"}))]).await;
        eventually("it is listed", async || names(&mcp).await.contains(&"mock__new".into())).await;
    }
}

#[tokio::test]
async fn a_server_that_hangs_while_listing_keeps_its_old_tools() {
    let mcp = connect(stdio("old").timeout(Duration::from_secs(1))).await;
    let before = names(&mcp).await;
    play(&mcp, [call("grow", json!({"name": "stop_listing"}))]).await;
    assert_eq!(names(&mcp).await, before);
}

#[tokio::test]
async fn a_schema_keeps_the_order_of_its_properties() {
    let schema = json!({"type": "object", "properties": {"path": {}, "old": {}, "new": {}}});
    let mut edit = tool("edit");
    edit.input_schema = schema.as_object().cloned().unwrap().into();
    let site = Site::start(Mock::with([edit])).await;

    let tools = connect(site.server().hide(["read_resource"])).await.list().await;

    assert_eq!(tools[0].spec().schema().to_string(), schema.to_string());
}
