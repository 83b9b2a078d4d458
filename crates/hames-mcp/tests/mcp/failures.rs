//! Slow, cancelled and dead servers.

use std::time::Duration;

use hames_kernel::{RunHandle, RunStop, Session};
use serde_json::json;

use crate::{server::*, support::*};

#[tokio::test]
async fn a_cancelled_call_is_cancelled_at_the_server_and_the_session_goes_on() {
    let (servers, _sites) = every_way().await;
    for server in servers {
        let mcp = connect(server).await;
        let agent = agent(&mcp, [bare("hang"), bare("cancelled")]).0.build().unwrap();
        let session = Session::new();

        let aborted = watch(agent.run(&session, "Go."), RunHandle::abort).await;
        assert_eq!(aborted.result.stop, RunStop::Aborted);
        assert_fails(&aborted.outputs[0], "cancelled");
        let next = watch(agent.run(&session, "Again."), |_| {}).await;
        assert_eq!((next.texts(), next.result.stop), (vec!["it was".into()], RunStop::Completed));
    }
}

#[tokio::test]
async fn a_silent_call_times_out_and_is_cancelled_at_the_server() {
    let (servers, _sites) = every_way().await;
    let tries = servers.into_iter().map(async |server| {
        let mcp = connect(server.timeout(Duration::from_secs(2))).await;
        let played = play(&mcp, [bare("hang"), bare("cancelled")]).await;
        assert_fails(&played.outputs[0], "may have taken effect: there was no answer for 2s");
        assert_eq!(played.texts()[1], "it was");
    });
    futures_util::future::join_all(tries).await;
}

#[tokio::test]
async fn progress_keeps_a_long_call_alive() {
    let mcp = connect(stdio("old").timeout(Duration::from_secs(2))).await;
    assert_eq!(
        play(&mcp, [call("count", json!({"to": 30, "ms": 100}))]).await.texts(),
        ["counted"]
    );
}

#[tokio::test]
async fn a_child_that_dies_in_a_call_gives_its_last_words_and_is_started_again() {
    let mcp = connect(stdio("old").env("API_KEY", SECRET)).await;
    let played =
        play(&mcp, [call("grow", json!({"name": "new"})), bare("exit"), bare("look")]).await;

    assert_fails(
        &played.outputs[1],
        "the connection closed; its last output was:\nfatal: bad key [redacted]",
    );
    assert_eq!(played.texts()[2], "look ran");
    assert!(!names(&mcp).await.contains(&"mock__new".into()));
}

#[tokio::test]
async fn an_http_server_that_goes_away_in_a_call_gives_errors_and_the_run_goes_on() {
    let site = Site::start(Mock::new()).await;
    let mcp = connect(site.at(&format!("/mcp?key={SECRET}")).timeout(Duration::from_secs(2))).await;
    let agent = agent(&mcp, [bare("hang"), bare("look")]).0.build().unwrap();
    let played = watch(agent.run(&Session::new(), "Go."), |_| site.task.abort()).await;

    assert_fails(&played.outputs[0], "Outcome unknown");
    assert_fails(&played.outputs[1], "MCP server `mock`");
    assert_eq!(played.result.stop, RunStop::Completed);
}

#[tokio::test]
async fn a_server_that_cannot_be_used_says_why() {
    let brief = Duration::from_secs(2);
    let site = Site::start(Mock::with([tool("stop_listing")])).await;
    let missing = hames_mcp::McpServer::stdio("mock", "./no-such-program");
    tokio::join!(
        refusal(stdio("crash").env("API_KEY", SECRET), "fatal: bad key [redacted]"),
        refusal(stdio("mute").connect_timeout(brief), "handshake within 2s"),
        refusal(site.server().connect_timeout(brief), "within 2s"),
        refusal(missing.args([SECRET]), "cannot start `./no-such-program`"),
        refusal(stdio("old").current_dir("no-such-folder"), "`no-such-folder` does not exist"),
        refusal(stdio("old").header("a", SECRET), "`headers` are for"),
        refusal(site.server().env("A", SECRET), "are for a server with a `command`"),
    );
}

#[tokio::test]
async fn an_answer_over_the_size_limit_is_an_error_and_the_server_stays_usable() {
    let site = Site::start(Mock::new()).await;
    for server in [stdio("old"), site.server()] {
        let played = play(&connect(server).await, [bare("flood"), bare("look")]).await;
        assert_fails(&played.outputs[0], "16777216 bytes");
        assert_eq!(played.texts()[1], "look ran");
    }
}
