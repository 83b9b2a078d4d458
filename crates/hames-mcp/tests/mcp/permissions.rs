//! Asking, allowing and trusting.

use hames_kernel::{Input, ModeProfile, Permission, RunStop, Session};

use crate::{server::*, support::*};

#[tokio::test]
async fn a_tool_asks_until_it_is_allowed_whatever_its_hints_and_trust() {
    let mcp = stdio("old").trust().allow(["put"]).connect().await.unwrap();
    let agent = agent(&mcp, [bare("put"), bare("look")]).0.build().unwrap();
    let session = Session::new();

    let first = watch(agent.run(&session, "Go."), |_| {}).await;
    assert_eq!((first.texts(), &first.result.stop), (vec!["put ran".into()], &RunStop::Paused));
    let approval = Input::resume().approve(first.result.pending[0].call.id);
    assert_eq!(watch(agent.run(&session, approval), |_| {}).await.texts(), ["look ran"]);
}

#[tokio::test]
async fn hints_count_only_for_a_trusted_server() {
    for (server, trusted) in [(stdio("old"), false), (stdio("old").trust(), true)] {
        let mcp = connect(server.only(["look", "put", "say"])).await;
        let tools = mcp.list().await;
        let hints = tools.iter().map(|it| (it.attributes().read_only, it.attributes().idempotent));
        assert_eq!(Vec::from_iter(hints), [(trusted, trusted), (false, trusted), (false, false)]);

        let read_only = ModeProfile::new("plan").permission(Permission::Deny);
        let agent = agent(&mcp, [bare("look"), bare("put")]).0.mode(read_only).initial_mode("plan");
        let failed = Vec::from_iter(finish(agent).await.outputs.iter().map(|it| it.is_error));
        assert_eq!(failed, [!trusted, true]);
    }
}

#[tokio::test]
async fn a_hidden_tool_cannot_be_called() {
    let mcp = connect(stdio("old").only(["look", "put"]).hide(["put"])).await;
    assert_eq!(names(&mcp).await, ["mock__look"]);
    assert_fails(&play(&mcp, [bare("put")]).await.outputs[0], "there is no tool");
}

#[tokio::test]
async fn a_mode_cannot_name_a_tool_of_an_unknown_server() {
    let mcp = connect(stdio("old")).await;
    let agent =
        agent(&mcp, hames_eval::Script::new()).0.mode(ModeProfile::new("m").tools(["mokc__look"]));
    assert!(agent.build().unwrap_err().to_string().contains("unknown tool `mokc__look`"));
}
