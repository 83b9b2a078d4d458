//! What an agent makes of a provider's own tools, limits and media.

use hames::{
    Adapter, Child, Limits, Model,
    protocol::{
        Capabilities,
        ProviderTool::{self, CodeExecution, WebSearch},
    },
    sub_agent_tool,
    sub_agents::Narrowing,
};

use crate::support::*;

fn with_tools(agent: AgentBuilder) -> AgentBuilder {
    agent.settings(Settings {
        provider_tools: vec![WebSearch, CodeExecution],
        ..Settings::default()
    })
}

fn sent(model: &FauxAdapter) -> Vec<ProviderTool> {
    model.last_request().unwrap().settings.provider_tools
}

#[tokio::test]
async fn modes_and_ceilings_govern_provider_tools() {
    let mode = || ModeProfile::new("m");
    for (mode, expected) in [
        (mode(), &[WebSearch, CodeExecution][..]),
        (mode().tools(["code_execution"]), &[CodeExecution]),
        (mode().tools(NOTHING), &[]),
        (mode().permission(Permission::Ask), &[WebSearch]),
        (mode().permission(Permission::Deny), &[WebSearch]),
    ] {
        for is_ceiling in [false, true] {
            let (model, agent) = scripted(["Done."]);
            let agent = with_tools(agent).mode(mode.clone());
            let agent = if is_ceiling { agent.ceiling("m") } else { agent.initial_mode("m") };

            go(agent).await.1.answer().unwrap();

            assert_eq!(sent(&model), expected, "{mode:?}");
        }
    }
    let unset = scripted(Script::new()).1.mode(mode().tools(["web_search"]));
    assert!(unset.build().is_err());
}

#[tokio::test]
async fn a_parent_binds_its_childs_provider_tools() {
    let (mode, hidden) = (|| ModeProfile::new("m"), ["web_search".to_owned()].into());
    for (mode, narrowing, expected) in [
        (mode().permission(Permission::Deny), Narrowing::default(), WebSearch),
        (mode().tools(["worker", "web_search"]), Narrowing::default(), WebSearch),
        (mode(), Narrowing { hidden, ..Narrowing::default() }, CodeExecution),
        (mode(), Narrowing { permission: Permission::Ask, ..Narrowing::default() }, WebSearch),
    ] {
        let (model, child) = scripted(["Found."]);
        let child = Child::new("worker", with_tools(child).build().unwrap()).narrow(narrowing);
        let (_, parent) =
            scripted([Turn::new().call("worker", json!({"task": "Look."})), "Done.".into()]);
        let parent = with_tools(parent).tool(sub_agent_tool(child, "Works."));

        go(parent.mode(mode).ceiling("m")).await.1.answer().unwrap();

        assert_eq!(sent(&model), [expected]);
    }
}

#[tokio::test]
async fn the_turn_after_a_limit_runs_no_provider_tool() {
    let (model, agent) = scripted(["Done."]);
    let limits = Limits { max_turns: 0, last_turn: true, ..Limits::default() };

    _ = go(with_tools(agent).limits(limits)).await;

    assert_eq!(sent(&model), []);
}

#[tokio::test]
async fn searches_and_citations_are_journalled_and_sent_back() {
    for dialect in [Dialect::Anthropic, Dialect::OpenAiResponses] {
        let url = "https://example.com/";
        let found = Turn::new().search("rust", url).text("It is fast.").cite(url, "Example");
        let server = FauxServer::start([found, "Yes.".into()]).await.unwrap();
        let settings = Settings { provider_tools: vec![WebSearch], ..Settings::default() };
        let agent = || Agent::builder(server.model(dialect).unwrap()).settings(settings.clone());
        let journal = go(agent()).await.0.export().await.unwrap();

        let session = Session::import(&journal).unwrap();
        agent().build().unwrap().run(&session, "Sure?").await.answer().unwrap();

        let messages = session.messages();
        let has = |is: fn(&Part) -> bool| messages[1].parts().iter().any(is);
        assert!(has(|it| matches!(it, Part::Citation(_))), "{dialect}");
        assert!(has(|it| matches!(it, Part::ProviderCall(_))), "{dialect}");
    }
}

#[tokio::test]
async fn a_generated_image_is_an_answer() {
    for dialect in [Dialect::Gemini, Dialect::OpenAiResponses, Dialect::OpenAiChat] {
        let picture = Turn::new().image(Media::new("image/png", b"\x89PNG\r\n\x1a\n"));
        let server = FauxServer::start([picture]).await.unwrap();

        let (_, result) = go(Agent::builder(server.model(dialect).unwrap())).await;

        assert_eq!(result.stop, RunStop::Completed, "{dialect}");
        assert!(result.reply.unwrap().parts().iter().any(|it| matches!(it, Part::Media { .. })));
    }
}

#[tokio::test]
async fn each_session_has_a_cache_key_of_its_own() {
    let (model, agent) = scripted(Script::from_fn(|_| "Hi".into()));
    let (agent, one, other) = (agent.build().unwrap(), Session::new(), Session::new());

    for session in [&one, &one, &other] {
        agent.run(session, "Hi").await.answer().unwrap();
    }

    let keys = Vec::from_iter(model.requests().into_iter().map(|it| it.cache_key.unwrap()));
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[tokio::test]
async fn an_unknown_window_is_not_enforced_but_learned() {
    let server = FauxServer::builder(rounds("a", 30)).context_window(50_000).start().await.unwrap();
    let url = server.base_url(Dialect::OpenAiChat);
    let model =
        Model::builder("compatible/mystery").base_url(url).api_key("unused").build().unwrap();
    assert_eq!(model.info().capabilities.context_window, Capabilities::UNKNOWN_WINDOW);
    let agent = Agent::builder(model.clone()).tool(filler("a", 8_000)).build().unwrap();

    agent.run(&Session::new(), "x".repeat(130_000)).await.answer().unwrap();

    assert_eq!((server.rejections().len(), model.info().capabilities.context_window), (1, 50_000));
}

#[tokio::test]
async fn a_local_server_is_asked_for_its_window_before_the_first_turn_is_fitted() {
    for vendor in ["llamacpp", "ollama", "vllm"] {
        let server =
            FauxServer::builder(rounds("a", 20)).context_window(16_000).start().await.unwrap();
        let url = server.base_url(Dialect::OpenAiChat);
        let model = Model::builder(format!("{vendor}/scripted")).base_url(url).build().unwrap();
        let agent = Agent::builder(model).tool(filler("a", 4_000)).build().unwrap();

        agent.run(&Session::new(), "x".repeat(24_000)).await.answer().unwrap();

        assert_eq!(server.rejections(), [], "{vendor}");
    }
}
