//! Headers, and where they may go.

use hames_mcp::McpServer;

use crate::{server::*, support::*};

fn keyed(server: McpServer) -> McpServer {
    server.header("Authorization", format!("Bearer {SECRET}")).header("X-Api-Key", SECRET)
}

#[tokio::test]
async fn headers_go_with_every_request_also_through_a_redirect_within_the_origin() {
    let site = Site::start(Mock::new()).await;
    let mcp = connect(keyed(site.at("/to?/mcp"))).await;
    assert_eq!(play(&mcp, [bare("look")]).await.texts(), ["look ran"]);
    mcp.close().await;

    let requests = site.requests.lock().unwrap();
    let bearer = format!("Bearer {SECRET}");
    assert!(requests.iter().all(|it| it["authorization"] == *bearer && it["x-api-key"] == SECRET));
    assert!(!format!("{mcp:?}").contains(SECRET));
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_never_followed() {
    let (site, other) = (Site::start(Mock::new()).await, Site::start(Mock::new()).await);
    refusal(keyed(site.at(&format!("/to?{}/mcp", other.origin))), "307").await;
    assert_eq!(other.requests.lock().unwrap().len(), 0);
}

#[tokio::test]
async fn no_error_holds_a_header_or_the_address() {
    let mut site = Site::start(Mock::new()).await;
    refusal(keyed(site.at("/broken")), "HTTP 500").await;
    refusal(keyed(site.at("/locked")), "refused the credentials").await;
    refusal(site.server().header("a", format!("{SECRET}\r\nb: c")), "header `a` has an illegal")
        .await;
    refusal(site.server().header("a b", SECRET), "illegal name").await;
    refusal(McpServer::http("mock", format!("localhost/{SECRET}")), "valid `http://`").await;

    site.task.abort();
    _ = (&mut site.task).await;
    refusal(site.at(&format!("/{SECRET}/mcp")), "error sending request").await;
}

#[tokio::test]
async fn the_sdk_logs_no_key() {
    let log = log();
    let (mut site, key) = (Site::start(Mock::new()).await, "key-for-the-log");
    let server = site.at(&format!("/mcp?key={key}")).header("X-Api-Key", key);
    let mcp = connect(server.clone()).await;
    site.task.abort();
    _ = (&mut site.task).await;
    assert!(play(&mcp, [bare("look")]).await.outputs[0].is_error);
    mcp.close().await;
    server.connect().await.unwrap_err();

    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("error sending request") && !log.contains(key), "{log}");
}

#[tokio::test]
async fn defaults_for_a_child_process_do_not_stop_a_server_that_has_a_url() {
    let site = Site::start(Mock::new()).await;
    let mcp = connect(site.server().default_dir("/").default_env("PATH", "/bin")).await;
    assert_eq!(play(&mcp, [bare("look")]).await.texts(), ["look ran"]);
}
