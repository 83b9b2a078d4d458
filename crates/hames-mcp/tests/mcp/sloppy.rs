//! One odd item costs that item at most.

use hames_eval::{FauxServer, Script};
use hames_kernel::{Agent, RunStop, Session};
use hames_mcp::LeftOutTool;
use hames_protocol::Dialect;
use serde_json::{Value, json};

use crate::{raw::*, server::PNG, support::*};

#[tokio::test]
async fn a_result_whose_meaning_is_plain_is_read_on_every_transport() {
    let image = format!(
        r#"{{"content":[{{"type":"image","data":"data:image/png;base64,{PNG}"}},null,"Seen."]}}"#
    );
    let rows = [
        (
            r#"{"content":[{"type":"text","text":"a\ud83d \udc00\ud83d\ude00 \\ud83d"}]}"#,
            "a\u{fffd} \u{fffd}😀 \\ud83d",
        ),
        (
            r#"{"structuredContent":{"a":NaN,"b":[-Infinity,1e999,-1.5e3],"c":"NaN"}}"#,
            r#"{"a":"NaN","b":["-Infinity","1e999",-1500.0],"c":"NaN"}"#,
        ),
        ("{\"content\":[{\"type\":\"text\",\"text\":\"a\tb\"}]}", "a\tb"),
        (r#"{"content":"Plain.","_meta":{"a":1}}"#, "Plain."),
        (r#"{"content":{"text":42},"isError":null}"#, "42"),
        (
            r#"{"content":[{"type":"chart","n":1},{"type":"text","text":"b","annotations":7}]}"#,
            "{\"type\":\"chart\",\"n\":1}\nb",
        ),
        (r#"{"content":[{"type":"resource","resource":{"text":"No URI."}}]}"#, "No URI."),
        (&image, "Seen."),
        (r#"{"toolResult":"Old."}"#, "Old."),
        (r#"{"temperature":4}"#, r#"{"temperature":4}"#),
        (r#""Bare.""#, "Bare."),
        (r#"{"id":"$ID","error":null,"result":{"content":["No mark."]}}"#, "No mark."),
        (r#"[{"jsonrpc":"2.0","id":$ID,"result":{"content":["Batch."]}}]"#, "Batch."),
        (r#"{"content":["Bad."],"isError":"true"}"#, "! Bad."),
        (
            r#"{"jsonrpc":"2.0","id":$ID,"result":null,"error":"Broken."}"#,
            "! MCP server `mock`: Broken. (error -32603)",
        ),
        (
            r#"{"content":[oops]}"#,
            "! MCP server `mock`: its answer is not valid JSON: expected value at line 1",
        ),
    ];
    let table = rows.iter().enumerate().map(|(at, (result, _))| (format!("t{at}"), json!(result)));
    let (servers, _web) = raw_every_way(table.collect()).await;
    for server in servers {
        let script: Script = (0..rows.len()).map(|at| bare(&format!("t{at}"))).collect();
        let played = play(&connect(server).await, script).await;

        assert_eq!(played.outputs.len(), rows.len());
        for (output, (result, expected)) in played.outputs.iter().zip(rows) {
            let read = format!("{}{}", if output.is_error { "! " } else { "" }, output.text());
            assert_eq!(read.split(" column ").next(), Some(expected), "{result}");
        }
        assert_eq!(played.outputs[7].content.len(), 2);
    }
}

#[tokio::test]
async fn slips_in_the_handshake_listing_and_paging_lose_no_other_tool_and_each_loss_is_an_event() {
    let deep = format!("{}{{}}{}", r#"{"not":"#.repeat(300), "}".repeat(300));
    let first = format!(
        r#"{{"nextCursor":2,"tools":[{{"name":"deep","inputSchema":{{"properties":{{"a":{deep}}}}}}},{{"name":"no_schema"}},7]}}"#
    );
    let (servers, _web) = raw_every_way(json!({
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": true, "logging": 1}},
        "tools/list": first,
        "tools/list 2": {"nextCursor": "c", "tools": [
            {"name": "odd", "description": 7, "inputSchema": null, "annotations": "none", "icons": {}},
            {"name": "encoded", "input_schema": "{\"properties\": {\"a\": \"str\"}}"},
            {"name": "scalar", "inputSchema": {"type": "string"}},
            {"name": "dangling", "inputSchema": {"properties": {"a": {"$ref": "#/$defs/gone"}}}},
            {"name": "task", "execution": {"taskSupport": "required"}},
        ]},
        "tools/list \"c\"": {"nextCursor": "c", "tools": [
            {"name": "for_app", "_meta": {"ui": {"visibility": ["app"]}}},
            {"name": "for_both", "_meta": {"ui": {"visibility": ["app", "model"]}}},
        ]},
        "no_schema": {"content": ["Ran."]},
    }))
    .await;
    for server in servers {
        let mcp = connect(server).await;
        let played = play(&mcp, [bare("no_schema")]).await;

        assert_eq!(
            names(&mcp).await,
            ["mock__encoded", "mock__for_both", "mock__no_schema", "mock__odd"]
        );
        assert_eq!(played.texts(), ["Ran."]);
        let told: Vec<LeftOutTool> = played.notices.iter().filter_map(|it| it.get()).collect();
        let lost: Vec<_> = told.iter().map(|it| it.tool.as_deref()).collect();
        assert_eq!(lost, [Some("deep"), None, Some("scalar"), Some("dangling"), Some("task")]);
        assert_eq!(told, mcp.left_out());
    }
}

#[tokio::test]
async fn paging_ends_at_an_empty_cursor_and_a_failed_page_keeps_those_before_it() {
    for (cursor, losses) in [(json!(""), 0), (json!(null), 0), (json!("unknown"), 1)] {
        let web =
            Web::of(json!({"tools/list": {"tools": [{"name": "a"}], "nextCursor": cursor}})).await;
        let mcp = connect(web.at("/")).await;
        assert_eq!((names(&mcp).await, mcp.left_out().len()), (vec!["mock__a".into()], losses));
    }
}

async fn server_with(schema: Value) -> Web {
    let listing = json!({"tools": [{"name": "find", "inputSchema": schema}]});
    Web::of(json!({"tools/list": listing, "find": {"structuredContent": "$PARAMS"}})).await
}

#[tokio::test]
async fn names_that_a_provider_refuses_are_changed_for_the_model_and_restored_for_the_server() {
    let web = server_with(json!({
        "properties": {
            "filter[state]": {"type": "string", "description": "Which."},
            "filter_state": {"type": "array", "items": {"properties": {"$top": {"$ref": "#/properties/filter%5Bstate%5D"}}}},
            "point": {"type": "array", "items": [{"type": "integer"}, {"$ref": "#/properties/point/items/0"}]},
        },
        "required": ["filter[state]"],
    }))
    .await;
    let mcp = connect(web.at("/")).await;
    let schema = mcp.list().await[0].spec().schema().clone();
    let state = schema["required"][0].as_str().unwrap();
    let top = schema["properties"]["filter_state"]["items"]["properties"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    assert!(state.starts_with("filter_state_") && top.starts_with("top_"), "{schema}");
    assert_eq!(schema["properties"][state]["description"], "`filter[state]`. Which.");
    assert_eq!(
        schema["properties"]["point"]["prefixItems"][1]["$ref"],
        "#/properties/point/prefixItems/0"
    );

    let input = json!({state: "open", "filter_state": [{top: "a"}], "point": [1, "2"]});
    for dialect in Dialect::ALL {
        let provider =
            FauxServer::start(Script::new().then(call("find", input.clone())).then("Done."))
                .await
                .unwrap();
        let agent = Agent::builder(provider.model(dialect).unwrap())
            .tool_source(mcp.clone())
            .build()
            .unwrap();
        assert_eq!(agent.run(&Session::new(), "Go.").await.stop, RunStop::Completed);

        let received = web.seen("tools/call").pop().unwrap().json()["params"]["arguments"].take();
        assert_eq!(
            received,
            json!({"filter[state]": "open", "filter_state": [{"$top": "a"}], "point": [1, 2]})
        );
    }
}

#[tokio::test]
async fn a_malformed_keyword_is_corrected_or_left_to_the_server() {
    for (listed, offered) in [
        (
            json!({"type": "STRING", "description": null, "default": null}),
            json!({"type": "string", "default": null}),
        ),
        (
            json!({"type": ["int", "integer"], "minimum": 1, "exclusiveMinimum": true}),
            json!({"type": ["integer"], "exclusiveMinimum": 1}),
        ),
        (
            json!({"type": "string", "nullable": true}),
            json!({"type": ["string", "null"], "nullable": true}),
        ),
        (
            json!({"type": "any", "maxLength": "9", "enum": "a", "examples": "a", "title": 1}),
            json!({}),
        ),
        (json!({"pattern": "(", "minLength": 1}), json!({"minLength": 1})),
        (json!({"pattern": "^\\p{L}+$"}), json!({})),
        (
            json!({"properties": {"b": {"required": true}}, "required": ["b", 1]}),
            json!({"properties": {"b": {}}, "required": ["b"]}),
        ),
        (json!({"properties": [], "anyOf": [], "$id": "#a b"}), json!({})),
    ] {
        let root = json!({"$schema": "http://json-schema.org/draft-04/schema#", "properties": {"a": listed}});
        let web = server_with(root).await;
        let mcp = connect(web.at("/")).await;
        assert_eq!(mcp.left_out(), []);
        assert_eq!(
            *mcp.list().await[0].spec().schema(),
            json!({"type": "object", "properties": {"a": offered}})
        );
    }
}

#[tokio::test]
async fn properties_keep_the_servers_order() {
    let web = server_with(json!({"properties": {"path": {}, "old[]": {}, "new": {}}})).await;
    let tools = connect(web.at("/")).await.list().await;
    let names = tools[0].spec().schema()["properties"].as_object().unwrap().keys();
    assert_eq!(Vec::from_iter(names.map(|name| &name[..3])), ["pat", "old", "new"]);
}
