//! Servers that restart, hang or drop a stream.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::Method;
use serde_json::json;

use crate::{raw::*, support::*};

#[tokio::test]
async fn a_restarted_server_is_reconnected_however_it_refuses_the_old_session() {
    let unknown = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID"}}"#;
    let addressed =
        r#"{"jsonrpc":"2.0","id":$ID,"error":{"code":-32000,"message":"Server not initialized"}}"#;
    for (status, body) in
        [(400, unknown), (400, addressed), (400, ""), (401, "Session not found"), (404, "")]
    {
        let boots = Arc::new(AtomicU32::new(1));
        let current = boots.clone();
        let web = Web::start(move |seen| {
            let boot = current.load(Relaxed).to_string();
            if !["", &boot].contains(&seen.header("mcp-session-id")) {
                return reply(status, body.replace("$ID", &seen.json()["id"].to_string()));
            }
            let table = json!({"boot": {"content": [boot]}, format!("only_{boot}"): {}});
            with_header(answer(&table, seen), "mcp-session-id", &boot)
        })
        .await;
        let mcp = connect(web.at("/")).await;

        boots.store(2, Relaxed);

        assert_eq!(play(&mcp, [bare("boot")]).await.texts(), ["2"], "{status} {body}");
        assert_eq!(names(&mcp).await, ["mock__boot", "mock__only_2"]);
    }
}

#[tokio::test]
async fn a_400_about_the_call_itself_is_its_answer_and_is_not_sent_again() {
    let web = Web::start(|seen| match seen.json() {
        call if call["method"] == "tools/call" => {
            reply(400, json!({"jsonrpc": "2.0", "id": call["id"], "error": {"code": -32602, "message": "Too big."}}))
        }
        _ => with_header(answer(&json!({"put": {}}), seen), "mcp-session-id", "1"),
    })
    .await;

    assert_fails(&play(&connect(web.at("/")).await, [bare("put")]).await.outputs[0], "Too big.");
    assert_eq!((web.seen("initialize").len(), web.seen("tools/call").len()), (1, 1));
}

#[tokio::test]
async fn a_hung_child_is_replaced_and_one_that_only_ignored_a_call_is_kept() {
    let table = json!({"pid": {"content": ["$PID"]}, "ignore": "$ID", "freeze": {}});
    let mcp = connect(raw_stdio(&table).timeout(Duration::from_secs(2))).await;

    let texts = play(&mcp, ["pid", "ignore", "pid", "freeze", "pid"].map(bare)).await.texts();

    assert!(texts[1].contains("no answer") && texts[3].contains("no answer"), "{texts:?}");
    assert_eq!(texts[0], texts[2]);
    assert_ne!(texts[0].parse::<u32>().unwrap(), texts[4].parse::<u32>().unwrap());
    assert!(!std::path::Path::new("/proc").join(&texts[0]).exists());
}

#[tokio::test]
async fn a_lost_subscription_is_reopened_and_what_changed_meanwhile_is_listed() {
    let mut listens = 0;
    let web = Web::start(move |seen| {
        let request = seen.json();
        if request["method"] == "subscriptions/listen" {
            listens += 1;
            let params = json!({
                "notifications": {"toolsListChanged": true},
                "_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]},
            });
            let method = "notifications/subscriptions/acknowledged";
            return events(&[
                json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
            ]);
        }
        let mut table = modern();
        table["tools/list"] = json!({"tools": [{"name": if listens < 3 { "old" } else { "new" }}]});
        answer(&table, seen)
    })
    .await;
    let mcp = connect(web.at("/")).await;

    eventually("the change is seen", async || names(&mcp).await == ["mock__new"]).await;
}

#[tokio::test]
async fn a_lost_event_stream_is_reopened_and_what_changed_meanwhile_is_listed() {
    let mut streams = 0;
    let web = Web::start(move |seen| {
        if seen.method == Method::GET {
            streams += 1;
            return events(&[]);
        }
        let table = json!({if streams < 2 { "old" } else { "new" }: {}});
        with_header(answer(&table, seen), "mcp-session-id", "1")
    })
    .await;
    let mcp = connect(web.at("/")).await;

    eventually("the change is seen", async || names(&mcp).await == ["mock__new"]).await;
}
