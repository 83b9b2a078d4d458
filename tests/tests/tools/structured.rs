//! Typed answers by the provider's own structured output.

use std::collections::BTreeMap;

use hames::{
    Typed,
    prelude::*,
    protocol::{Dialect, ErrorKind, Request},
    typed::{AnswerBy, FINAL_ANSWER},
};
use hames_eval::{FauxAdapter, FauxServer, Turn};
use serde_json::json;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Person {
    /// In whole years.
    #[schemars(range(max = 150))]
    pub(crate) age: u8,
}

/// The time.
#[tool(read_only)]
async fn clock() -> u8 {
    12
}

/// Whether a request has an output schema, and its tools.
fn shape(request: &Request) -> (bool, Vec<&str>) {
    (request.settings.output_schema.is_some(), request.tools.iter().map(|it| it.name()).collect())
}

#[tokio::test]
async fn with_no_tools_every_dialect_gets_a_schema_and_an_invalid_answer_is_sent_back() {
    for dialect in Dialect::ALL {
        let wrong = Turn::new().thinking("Guess.").text(r#"{"age": 200}"#);
        let script = [wrong, "```json\n{\"age\": \"36\"}\n```".into(), "You are welcome.".into()];
        let server = FauxServer::start(script).await.unwrap();
        let agent = Agent::builder(server.model(dialect).unwrap()).instructions("Be exact.");
        let (agent, session) = (agent.build().unwrap(), Session::new());

        let result = agent.run_typed(&session, "Ada is 36.").await;

        assert_eq!(
            (result.rejection.clone(), result.answer()),
            (None, Ok(Person { age: 36 })),
            "{dialect}"
        );
        let sent = server.last_request().unwrap();
        assert_eq!((shape(&sent), server.prefix_breaks()), ((true, vec![]), 0));
        assert!(
            sent.system.starts_with("Be exact.\n\n") && sent.system.contains("In whole years.")
        );
        assert!(sent.messages.last().unwrap().text().contains("`age`"));

        assert_eq!(agent.run(&session, "Thanks").await.answer(), Ok("You are welcome.".into()));
        assert_eq!(shape(&server.last_request().unwrap()), (false, vec![]));
        assert_eq!(server.rejections(), []);
    }
}

#[tokio::test]
async fn the_way_of_answering_follows_the_tools_unless_it_is_chosen() {
    for (by, has_clock, expected) in [
        (AnswerBy::Auto, true, (false, vec!["clock", FINAL_ANSWER])),
        (AnswerBy::Schema, true, (true, vec!["clock"])),
        (AnswerBy::Tool, false, (false, vec![FINAL_ANSWER])),
    ] {
        let model = FauxAdapter::new([r#"{"age": 36}"#]);
        let agent = Agent::builder(model.clone());
        let agent = if has_clock { agent.tool(clock) } else { agent }.build().unwrap();

        let result =
            Typed::<Person>::new().by(by).retries(0).run(&agent, &Session::new(), "Go").await;

        assert_eq!(shape(&model.requests()[0]), expected);
        assert_eq!(result.value.is_some(), by == AnswerBy::Schema, "text is no answer by tool");
    }
}

#[tokio::test]
async fn a_model_that_refuses_the_schema_is_asked_by_tool_for_the_rest_of_the_run() {
    let refusal = || Turn::new().error(ErrorKind::InvalidRequest, "json_schema is not supported");
    let model = FauxAdapter::new([
        refusal(),
        "36".into(),
        Turn::new().call(FINAL_ANSWER, json!({"age": 36})),
    ]);

    assert_eq!(model.extract("Ada is 36.").await, Ok(Person { age: 36 }));
    let by_tool = (false, vec![FINAL_ANSWER]);
    assert!(model.requests().iter().map(shape).eq([(true, vec![]), by_tool.clone(), by_tool]));

    let agent = Agent::builder(FauxAdapter::new([refusal()])).build().unwrap();
    let result =
        Typed::<Person>::new().by(AnswerBy::Schema).run(&agent, &Session::new(), "Go").await;
    assert!(result.run.stop.to_string().contains("json_schema is not supported"));
}

#[tokio::test]
async fn a_schema_that_the_dialect_cannot_enforce_costs_no_request() {
    let server = FauxServer::start([Turn::new().call(FINAL_ANSWER, json!({"value": {"a": 1}}))])
        .await
        .unwrap();

    let counts = server.model(Dialect::Anthropic).unwrap().extract("Count.").await;

    assert_eq!(counts, Ok(BTreeMap::from([("a".to_owned(), 1)])));
    assert_eq!((server.requests().len(), server.rejections()), (1, vec![]));
}

#[tokio::test]
async fn an_answer_in_text_outlasts_a_crash() {
    let agent = Agent::builder(FauxAdapter::new([r#"{"age": 36}"#])).build().unwrap();
    let whole = Session::new();
    agent.run_typed::<Person>(&whole, "Go").await.answer().unwrap();
    let journal = whole.export().await.unwrap();
    let lines: Vec<_> = journal.lines().collect();
    let replied = lines.iter().position(|line| line.contains(r#""replied""#)).unwrap();

    for len in replied + 1..=lines.len() {
        let crashed = Session::import(&lines[..len].join("\n")).unwrap();
        assert_eq!(
            agent.run_typed(&crashed, Input::resume()).await.answer(),
            Ok(Person { age: 36 })
        );
    }
}

#[tokio::test]
async fn text_that_a_crash_left_is_no_answer_for_an_agent_with_tools() {
    let by_tool = || Turn::new().call(FINAL_ANSWER, json!({"age": 36}));
    let model = FauxAdapter::new([r#"{"age": 1}"#.into(), by_tool(), by_tool()]);
    let (agent, whole) = (Agent::builder(model).tool(clock).build().unwrap(), Session::new());
    agent.run_typed::<Person>(&whole, "Go").await.answer().unwrap();
    let journal = whole.export().await.unwrap();
    let lines: Vec<_> = journal.lines().collect();
    let replied = lines.iter().position(|line| line.contains(r#""replied""#)).unwrap();

    let crashed = Session::import(&lines[..=replied].join("\n")).unwrap();

    assert_eq!(agent.run_typed(&crashed, Input::resume()).await.answer(), Ok(Person { age: 36 }));
}
