//! With many tools, the model searches for those that it needs.

use hames::{
    AgentBuilder, AnyTool, Child, DeferredTools, ToolShelf, prelude::*, protocol::Request,
    sub_agent_tool,
};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

use crate::support::{complete, sent};

const SERVERS: [&str; 10] =
    ["github", "jira", "slack", "stripe", "drive", "notion", "linear", "sentry", "zoom", "figma"];
const VERBS: [&str; 10] =
    ["create", "get", "list", "update", "delete", "archive", "export", "share", "watch", "copy"];
const NOUNS: [&str; 10] =
    ["issue", "comment", "user", "project", "file", "label", "invoice", "branch", "policy", "team"];

fn tool_named(name: &str, description: String) -> AnyTool {
    let field = |about| json!({"type": "string", "description": about});
    let properties = json!({
        "id": field("The identifier, as an earlier call gave it."),
        "workspace": field("The workspace to act in. Defaults to that of the signed-in account."),
        "fields": field("Which fields to return, separated by commas. Defaults to all of them."),
    });
    let schema = json!({"type": "object", "properties": properties});
    AnyTool::new(FnTool::with_schema(name, description, schema, async |_, context| {
        Ok(format!("{} ran", context.current().name))
    }))
}

/// A thousand tools, each with a query for it in other words than its name.
fn catalogue() -> impl Iterator<Item = (AnyTool, String)> {
    (0..1_000).map(|n| {
        let (server, verb, noun) = (SERVERS[n / 100], VERBS[n / 10 % 10], NOUNS[n % 10]);
        let plural = noun.replace("policy", "policie").replace("branch", "branche") + "s";
        let tool = tool_named(
            &format!("{server}__{verb}_{noun}"),
            format!("Lets you {verb} a {noun} for a user."),
        );
        (tool, format!("{verb} my {plural} in {}", server.to_uppercase()))
    })
}

fn roomy(script: impl Into<Script>) -> FauxAdapter {
    FauxAdapter::new(script).capabilities(|it| it.context_window = 200_000)
}

fn agent(script: impl IntoIterator<Item = Turn>) -> (AgentBuilder, FauxAdapter) {
    let model = roomy(script.into_iter().collect::<Script>().then_always(|_| "Done.".into()));
    (catalogue().fold(Agent::builder(model.clone()), |agent, (tool, _)| agent.tool(tool)), model)
}

fn find(query: &str) -> Turn {
    Turn::new().call(DeferredTools::FIND, json!({"query": query}))
}

fn call(name: &str) -> Turn {
    Turn::new().call(name, json!({}))
}

fn offered(request: &Request) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name()).collect()
}

#[tokio::test]
async fn the_first_request_is_under_a_twentieth_of_one_with_every_tool() {
    let mut bytes = Vec::new();
    for settings in [None, Some(DeferredTools::never()), Some(DeferredTools::new().above(0.9))] {
        let (agent, model) = agent([]);
        complete(settings.into_iter().fold(agent, AgentBuilder::with)).await;
        let request = &model.requests()[0];
        bytes.push(
            json!([request.system, request.tools, Vec::from_iter(request.messages.iter())])
                .to_string()
                .len(),
        );
    }
    println!("{} bytes deferred, {} with every tool", bytes[0], bytes[1]);
    assert!(bytes[0] * 20 < bytes[1] && bytes[1] == bytes[2], "{bytes:?}");
}

async fn reach(step: usize) {
    let tools: Vec<_> = catalogue().map(|(tool, _)| tool).collect();
    for (tool, words) in catalogue().step_by(step) {
        let model = roomy([find(&words), call(tool.name()), find(tool.name()), "Done.".into()]);
        complete(tools.iter().cloned().fold(Agent::builder(model.clone()), AgentBuilder::tool))
            .await;

        let results = sent(&model);
        assert!(offered(&model.requests()[1]).contains(&tool.name()), "{words}: {results:?}");
        assert_eq!(results[1], format!("{} ran", tool.name()));
        assert_eq!(
            results[2],
            format!("Loaded:\n- {}: {}", tool.name(), tool.spec().description())
        );
    }
}

#[tokio::test]
async fn a_tool_is_one_search_away_by_words_or_by_name() {
    reach(97).await;
}

#[tokio::test]
#[ignore = "slow: a run for each of the thousand"]
async fn every_tool_is_one_search_away() {
    reach(1).await;
}

#[tokio::test]
async fn the_prefix_breaks_only_when_a_tool_is_loaded_and_what_was_loaded_survives_a_resume() {
    let (issue, team) = ("jira__get_issue", "zoom__get_team");
    let script = [
        find("xylophone"),
        find(issue),
        call(issue),
        find(issue),
        "Done.".into(),
        call(issue),
        find(team),
    ];
    let ((agent, model), shelf) = (agent(script), ToolShelf::new());
    let (agent, session) = (agent.tool_source(shelf.clone()).build().unwrap(), Session::new());

    agent.run(&session, "Go.").await.answer().unwrap();
    shelf.add(tool_named("jira__new", "New.".into()));
    let reopened = Session::import(&session.export().await.unwrap()).unwrap();
    agent.run(&reopened, "Again.").await.answer().unwrap();

    let requests = model.requests();
    let breaks = requests
        .windows(2)
        .map(|pair| pair[0].tools != pair[1].tools || pair[0].system != pair[1].system);
    assert_eq!(Vec::from_iter(breaks), [false, true, false, false, false, false, true]);
    assert_eq!(offered(&requests[7]), [DeferredTools::FIND, issue, team]);
}

#[tokio::test]
async fn a_mode_hides_a_deferred_tool_and_its_permission_holds() {
    let (hidden, asking) = ("jira__delete_issue", "jira__update_issue");
    let (agent, model) = agent([find(hidden), find(asking), call(asking)]);
    let shown = catalogue().map(|(tool, _)| tool.name().to_owned()).filter(|name| name != hidden);
    let mode = ModeProfile::new("careful").tools(shown).permission(Permission::Ask);

    let result =
        agent.mode(mode).initial_mode("careful").build().unwrap().run(&Session::new(), "Go.").await;

    assert_eq!((result.stop, &*result.pending[0].call.name), (RunStop::Paused, asking));
    assert!(!sent(&model)[0].contains(hidden) && !offered(&model.requests()[2]).contains(&hidden));
}

#[tokio::test]
async fn the_products_own_kept_and_forced_tools_are_sent_and_a_child_loads_its_own() {
    let (child, childs_model) = agent([find("zoom__get_team")]);
    let helper = sub_agent_tool(Child::new("helper", child.build().unwrap()), "Helps.");
    let (agent, model) = agent([call("slack__get_user").call("helper", json!({"task": "Go."}))]);
    let tool_choice = hames::protocol::ToolChoice::Tool("slack__get_user".into());
    let agent = agent.tool(helper).tool(tool_named(DeferredTools::FIND, "Mine.".into()));

    complete(
        agent
            .with(DeferredTools::new().keep(["jira__get_issue"]))
            .settings(hames::Settings { tool_choice, ..Default::default() }),
    )
    .await;

    let own = ["jira__get_issue", "helper", "find_tools", "find_tools_"];
    assert_eq!(offered(&model.requests()[0]), [&own[..], &["slack__get_user"]].concat());
    assert_eq!(offered(&model.requests()[1]), own);
    assert_eq!(
        offered(&childs_model.requests()[1]),
        ["jira__get_issue", "find_tools", "zoom__get_team"]
    );
}

#[tokio::test]
async fn the_oldest_loaded_tools_make_room_for_new_ones() {
    let names: Vec<_> = catalogue().take(40).map(|(tool, _)| tool.name().to_owned()).collect();
    let (agent, model) = agent(names.chunks(4).map(|names| find(&names.join(", "))));

    complete(agent.with(DeferredTools::new().above(0.01))).await;

    let last = model.last_request().unwrap();
    let loaded = &offered(&last)[1..];
    assert!((10..30).contains(&loaded.len()), "{loaded:?}");
    assert_eq!(loaded, &names[40 - loaded.len()..]);
    assert!(sent(&model)[9].contains("Unloaded to make room: "));
}

#[tokio::test]
async fn tools_within_a_tenth_of_the_window_or_few_in_number_are_all_sent() {
    for (count, bytes, expected) in [(50, 10, 50), (10, 10_000, 10), (11, 10_000, 1)] {
        let model = roomy(["Done."]);
        let tools = (0..count).map(|n| tool_named(&format!("t{n}"), "a".repeat(bytes)));
        complete(tools.fold(Agent::builder(model.clone()), AgentBuilder::tool)).await;
        assert_eq!(model.requests()[0].tools.len(), expected);
    }
}
