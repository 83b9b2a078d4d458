//! The official reference server. `MCP_EVERYTHING` is the path of its `dist/index.js`; `.ci/run` installs it.

use std::process::Stdio;

use hames_mcp::McpServer;
use hames_protocol::Content;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

/// The server would listen on every interface. This keeps it to a free port on loopback, and prints that.
const ON_LOOPBACK: &str = "data:text/javascript,import { Server } from 'node:net';\
    const listen = Server.prototype.listen;\
    Server.prototype.listen = function () {\
        return listen.call(this, 0, '127.0.0.1', () => console.log('port', String(this.address().port)))\
    }";

fn script() -> String {
    std::env::var("MCP_EVERYTHING").unwrap()
}

async fn exercise(server: McpServer) {
    let calls = [
        ("echo", json!({"message": "Tromsø"})),
        ("get-sum", json!({"a": 2, "b": 40})),
        ("get-tiny-image", json!({})),
        ("get-structured-content", json!({"location": "Chicago"})),
        ("get-resource-reference", json!({"resourceType": "Blob", "resourceId": 1})),
        ("get-resource-links", json!({"count": 2})),
        ("read_resource", json!({"uri": "demo://resource/dynamic/text/2"})),
        ("trigger-long-running-operation", json!({"duration": 0.3, "steps": 3})),
        ("get-resource-reference", json!({"resourceId": -1})),
    ];
    let mcp = server.allow(calls.iter().map(|(tool, _)| *tool)).connect().await.unwrap();
    let played = play(&mcp, calls.map(|(tool, input)| call(tool, input))).await;
    mcp.close().await;

    let (texts, outputs) = (played.texts(), &played.outputs);
    assert_eq!(texts[..2], ["Echo: Tromsø", "The sum of 2 and 40 is 42."]);
    assert!(
        matches!(&outputs[2].content[1], Content::Media(image) if image.media_type() == "image/png")
    );
    assert!(outputs[3].details["temperature"].is_number());
    assert_eq!(serde_json::from_str::<serde_json::Value>(&texts[3]).unwrap(), outputs[3].details);
    assert!(texts[4].contains("Resource 1: This is a base64 blob"), "{}", texts[4]);
    assert!(texts[5].contains("Link to resource demo://resource/dynamic/text/2"), "{}", texts[5]);
    assert!(texts[6].contains("Resource 2: This is a plaintext resource"), "{}", texts[6]);
    assert_eq!(Vec::from_iter(played.progress.iter().map(|(_, it)| it)), ["1/3", "2/3", "3/3"]);
    assert_fails(&outputs[8], "Invalid resourceId");
}

#[tokio::test]
#[ignore = "needs node and the reference server"]
async fn an_agent_uses_it_over_stdio() {
    exercise(McpServer::stdio("mock", "node").args([script(), "stdio".into()])).await;
}

#[tokio::test]
#[ignore = "needs node and the reference server"]
async fn an_agent_uses_it_over_http() {
    let mut node = tokio::process::Command::new("node");
    node.args(["--import", ON_LOOPBACK, &script(), "streamableHttp"]);
    let mut child = node.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let port = loop {
        if let Some(port) = lines.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break port.to_owned();
        }
    };
    exercise(McpServer::http("mock", format!("http://127.0.0.1:{port}/mcp"))).await;
}
