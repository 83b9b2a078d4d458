//! Elicitation, roots, resources, prompts and instructions.

use std::time::Duration;

use hames_kernel::{BoxError, ModeProfile, ToolContext};
use hames_mcp::{ElicitAnswer, Elicitation, Elicitor, McpError};
use hames_protocol::Message;
use serde_json::{Value, json};

use crate::{raw::*, server::*, support::*};

/// Takes longer than the tests' time limit on a call, and gives the name of the tool that asked.
struct SlowUser;

impl Elicitor for SlowUser {
    async fn elicit(
        &self,
        question: &Elicitation,
        call: Option<&ToolContext>,
    ) -> Result<ElicitAnswer, BoxError> {
        assert_eq!((&*question.server, &*question.message), ("mock", "Who?"));
        tokio::time::sleep(Duration::from_secs(3)).await;
        Ok(ElicitAnswer::Accept(
            [("name".into(), call.unwrap().current().name.clone().into())].into_iter().collect(),
        ))
    }
}

struct BrokenUser;

impl Elicitor for BrokenUser {
    async fn elicit(
        &self,
        _: &Elicitation,
        _: Option<&ToolContext>,
    ) -> Result<ElicitAnswer, BoxError> {
        Err("the window was closed".into())
    }
}

/// Asks as protocol 2026-07-28 does: first for time, then for `request`, and returns the answer.
async fn asking_in_results(request: Value) -> Web {
    Web::start(move |seen| {
        let params = &seen.json()["params"];
        let mut table = modern();
        table["tools/list"] = json!({"tools": [{"name": "ask"}]});
        table["ask"] = match params["requestState"].as_str() {
            None => json!({"resultType": "input_required", "requestState": "waited"}),
            Some("waited") => json!({"resultType": "input_required", "requestState": "asked", "inputRequests": {"q": request}}),
            Some(_) => json!({"resultType": "complete", "structuredContent": params["inputResponses"]["q"]}),
        };
        answer(&table, seen)
    })
    .await
}

#[tokio::test]
async fn a_question_reaches_the_product_with_its_call_and_is_declined_with_nobody_to_ask() {
    let form = json!({"type": "object", "properties": {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}}});
    let request = json!({"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": form}});
    let (site, web) =
        (Site::start(Mock::with([tool("ask")])).await, asking_in_results(request.clone()).await);
    let cases = [site.server(), web.at("/")].into_iter().flat_map(|server| {
        let server = server.timeout(Duration::from_secs(2));
        [
            (
                server.clone().elicitor(SlowUser),
                json!({"action": "accept", "content": {"name": "mock__ask", "age": 30}}),
            ),
            (server.clone().elicitor(BrokenUser), json!({"action": "cancel"})),
            (server, json!({"action": "decline"})),
        ]
    });
    let tries = cases.map(async |(server, expected)| {
        let played = play(&connect(server).await, [call("ask", request.clone())]).await;
        assert_eq!(played.outputs[0].details, expected, "{:?}", played.texts());
        let told: Vec<Elicitation> = played.notices.iter().filter_map(|it| it.get()).collect();
        assert_eq!(Vec::from_iter(told.into_iter().map(|it| it.form)), [Some(form.clone())]);
    });
    futures_util::future::join_all(tries).await;
}

#[tokio::test]
async fn a_server_that_never_stops_asking_for_time_or_input_costs_one_call() {
    let roots = json!({"q": {"method": "roots/list"}});
    let web = Web::of(json!({
        "wait": {"resultType": "input_required", "requestState": "s"},
        "nag": {"resultType": "input_required", "inputRequests": roots},
    }))
    .await;
    let mcp = connect(web.at("/").timeout(Duration::from_secs(1))).await;
    let played = play(&mcp, [bare("wait"), bare("nag")]).await;

    assert_fails(&played.outputs[0], "not done after 1s");
    assert_fails(&played.outputs[1], "more than 20 times");
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_is_told_its_roots() {
    let request = json!({"method": "roots/list"});
    let (site, web) =
        (Site::start(Mock::with([tool("ask")])).await, asking_in_results(request.clone()).await);
    for server in [site.server(), web.at("/")] {
        let played =
            play(&connect(server.roots(["/my project"])).await, [call("ask", request.clone())])
                .await;
        assert_eq!(
            played.outputs[0].details,
            json!({"roots": [{"uri": "file:///my%20project", "name": "my project"}]})
        );
    }
    assert_eq!(web.seen("initialize")[0].json()["params"]["capabilities"]["roots"], json!({}));
}

fn library() -> Value {
    let capabilities = json!({"tools": {}, "resources": {}, "prompts": {}});
    json!({
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": capabilities, "instructions": "Search first."},
        "tools/list": {"tools": []},
        "resources/list": {"resources": [{"uri": "a://1", "name": "one"}, {"name": "no URI"}], "nextCursor": "n"},
        "resources/list \"n\"": {"resources": [{"uri": "a://2", "description": "Two."}]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "a://{n}"}]},
        "prompts/list": {"prompts": [{"name": "review", "arguments": [{"name": "file", "required": true}]}, {}]},
        "review": {"messages": [{"role": "user", "content": {"type": "text", "text": "Review."}}, {"role": "assistant", "content": "Yes."}]},
    })
}

#[tokio::test]
async fn resources_and_prompts_are_listed_for_the_product_and_resources_for_the_model() {
    let web = Web::of(library()).await;
    let mcp = connect(web.at("/")).await;

    let resources = mcp.resources("mock").await.unwrap();
    let uris: Vec<_> = resources.iter().map(|it| (&*it.uri, it.is_template)).collect();
    assert_eq!(uris, [("a://1", false), ("a://2", false), ("a://{n}", true)]);
    assert_eq!(
        play(&mcp, [bare("read_resource")]).await.texts(),
        ["3 resources:\n- a://1 one\n- a://2  Two.\n- a://{n}"]
    );

    let prompts = mcp.prompts("mock").await.unwrap();
    let argument = &prompts[0].arguments[0];
    assert_eq!(
        (prompts.len(), &*prompts[0].name, &*argument.name, argument.required),
        (1, "review", "file", true)
    );
    let messages = mcp.prompt("mock", "review", &[("file", "a.rs")]).await.unwrap();
    assert_eq!(messages, [Message::user("Review."), Message::assistant("Yes.")]);
    assert_eq!(web.seen("prompts/get")[0].json()["params"]["arguments"], json!({"file": "a.rs"}));
    assert!(matches!(mcp.prompt("mock", "other", &[]).await, Err(McpError::Request { .. })));
    assert!(matches!(mcp.prompts("other").await, Err(McpError::UnknownServer { .. })));
}

#[tokio::test]
async fn only_a_trusted_server_with_a_tool_in_view_instructs_the_model_and_only_once() {
    let web = Web::of(library()).await;
    let (all, none) = (ModeProfile::new("mode"), ModeProfile::new("mode").tools([""; 0]));
    for (server, mode, times) in
        [(web.at("/").trust(), &all, 1), (web.at("/"), &all, 0), (web.at("/").trust(), &none, 0)]
    {
        let mcp = connect(server).await;
        let (agent, model) = agent(
            &mcp,
            if times == 1 { vec![bare("read_resource")] } else { vec![] }
                .into_iter()
                .collect::<hames_eval::Script>(),
        );
        finish(agent.mode(mode.clone()).initial_mode("mode")).await;

        let texts =
            Vec::from_iter(model.last_request().unwrap().messages.iter().map(Message::text));
        let instructions: Vec<_> =
            texts.iter().filter(|text| text.contains("Search first.")).collect();
        assert_eq!(instructions.len(), times);
        assert!(
            instructions.iter().all(|text| text.starts_with('<') && text.contains("mcp.mock")),
            "{instructions:?}"
        );
    }
}
