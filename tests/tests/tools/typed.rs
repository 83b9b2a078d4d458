//! A run that is asked for a Rust value.

use std::collections::BTreeMap;

use hames::{
    AgentBuilder, PreTool, Typed,
    prelude::*,
    protocol::{Dialect, StopReason, ToolChoice},
    typed::FINAL_ANSWER,
};
use hames_eval::{FauxAdapter, FauxServer, Script, Turn};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::support::{Log, sent};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Advice {
    coat: bool,
    degrees: i32,
}

const COLD: Advice = Advice { coat: true, degrees: 4 };

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Sum {
    Number(i32),
    Add(Vec<Sum>),
}

/// The temperature.
#[tool(read_only)]
async fn thermometer() -> i32 {
    4
}

/// Buys a coat.
#[tool(permission = ask)]
async fn buy(log: Dep<Log>) {
    log.push("bought");
}

fn answer(input: Value) -> Turn {
    Turn::new().call(FINAL_ANSWER, input)
}

fn cold() -> Turn {
    answer(json!({"coat": true, "degrees": 4}))
}

fn scripted(turns: impl IntoIterator<Item = Turn>) -> (AgentBuilder, FauxAdapter) {
    let model = FauxAdapter::new(Script::from_iter(turns));
    (Agent::builder(model.clone()), model)
}

#[tokio::test]
async fn a_typed_answer_follows_tools_and_a_retry_on_every_dialect_with_no_forced_choice() {
    for dialect in Dialect::ALL {
        let script = Script::new()
            .then(Turn::new().thinking("Look first.").call("thermometer", json!({})))
            .then(answer(json!({"coat": "maybe", "degrees": 4})))
            .then(answer(json!({"coat": "true", "degrees": 4})))
            .then("You are welcome.");
        let server = FauxServer::start(script).await.unwrap();
        let agent =
            Agent::builder(server.model(dialect).unwrap()).tool(thermometer).build().unwrap();
        let session = Session::new();

        let result = agent.run_typed::<Advice>(&session, "Do I need a coat?").await;

        assert_eq!((result.run.turns, result.answer()), (3, Ok(COLD)), "{dialect:?}");
        assert_eq!(server.prefix_breaks(), 0);
        assert!(server.requests().iter().all(|it| it.settings.tool_choice == ToolChoice::Auto));
        let told = format!("{:?}", server.last_request().unwrap().messages);
        assert!(told.contains("`coat`: expected a boolean"), "{told}");
        assert_eq!(agent.run(&session, "Thanks").await.answer(), Ok("You are welcome.".into()));
        assert_eq!(server.rejections(), []);
    }
}

async fn on_every_dialect<T>(value: Value, expected: T)
where
    T: JsonSchema + DeserializeOwned + PartialEq + std::fmt::Debug + Send + 'static,
{
    for dialect in Dialect::ALL {
        let server = FauxServer::start([answer(json!({"value": value}))]).await.unwrap();
        let agent = Agent::builder(server.model(dialect).unwrap()).build().unwrap();
        let result = agent.run_typed::<T>(&Session::new(), "Go").await;
        assert_eq!(result.answer().as_ref(), Ok(&expected), "{dialect:?}");
    }
}

#[tokio::test]
async fn an_answer_need_not_be_an_object() {
    on_every_dialect(json!(7), 7_u8).await;
    on_every_dialect(json!(null), None::<Advice>).await;
    on_every_dialect(json!([{"coat": true, "degrees": 4}]), vec![COLD]).await;
    on_every_dialect(json!({"a": 1}), BTreeMap::from([("a".to_owned(), 1)])).await;
    on_every_dialect(json!({"Add": [{"Number": 1}]}), Sum::Add(vec![Sum::Number(1)])).await;
}

#[tokio::test]
async fn invalid_and_missing_answers_are_sent_back_a_bounded_number_of_times() {
    let misses = [answer(json!({"coat": true})), "It is cold.".into(), Turn::new()];
    for miss in misses {
        for (typed, turns) in [(Typed::<Advice>::new(), 4), (Typed::new().retries(0), 1)] {
            let (agent, model) = scripted(vec![miss.clone(); turns]);

            let result = typed.run(&agent.build().unwrap(), &Session::new(), "Go").await;

            assert_eq!((result.run.stop, result.value), (RunStop::ResultUnavailable, None));
            assert_eq!(model.request_count(), turns);
        }
    }
}

#[tokio::test]
async fn a_model_that_answers_in_prose_is_asked_again_but_one_that_refuses_is_not() {
    let (agent, model) = scripted(["It is cold.".into(), cold()]);
    let result = agent.tool(thermometer).build().unwrap().run_typed(&Session::new(), "Go").await;
    assert_eq!(result.answer(), Ok(COLD));
    let reminder = model.last_request().unwrap().messages.last().unwrap().text();
    assert!(reminder.contains("Call `final_answer`"), "{reminder}");

    let (agent, _) = scripted([Turn::new().text("No.").stop(StopReason::Refusal)]);
    let result = agent.build().unwrap().run_typed::<Advice>(&Session::new(), "Go").await;
    assert_eq!(result.answer(), Err(RunStop::Refused));
}

#[tokio::test]
async fn a_typed_run_streams_and_is_then_awaited() {
    let (agent, _) = scripted([Turn::new().text("Hm.").call("thermometer", json!({})), cold()]);
    let mut run = agent.tool(thermometer).build().unwrap().run_typed(&Session::new(), "Go");

    let mut text = String::new();
    while let Some(event) = run.next().await {
        text.extend(event.text());
    }

    assert_eq!((text.as_str(), run.await.answer()), ("Hm.", Ok(COLD)));
}

#[tokio::test]
async fn an_answer_waits_out_its_siblings_pause_and_arrives_in_another_process() {
    let log = Log::default();
    let build = |turns: Vec<Turn>| scripted(turns).0.tool(buy).dep(log.clone()).build().unwrap();
    let session = Session::new();

    let paused =
        build(vec![cold().call("buy", json!({}))]).run_typed::<Advice>(&session, "Go").await;
    assert_eq!((&paused.run.stop, &paused.value), (&RunStop::Paused, &None));

    let session = Session::import(&session.export().await.unwrap()).unwrap();
    let approval = Input::resume().approve(paused.run.pending[0].call.id);
    assert_eq!(build(Vec::new()).run_typed(&session, approval).await.answer(), Ok(COLD));
    assert_eq!(log.lines(), ["bought"]);
}

#[tokio::test]
async fn an_answer_written_beside_a_call_that_failed_is_not_accepted() {
    let guess = answer(json!({"coat": false, "degrees": 20})).call("barometer", json!({}));
    let (agent, model) = scripted([guess, cold()]);

    let result = agent.build().unwrap().run_typed(&Session::new(), "Go").await;

    assert_eq!(result.answer(), Ok(COLD));
    assert!(sent(&model)[0].starts_with("! Not accepted: your call to `barometer` failed"));
}

#[tokio::test]
async fn of_two_answers_in_one_reply_the_first_stands() {
    let (agent, _) = scripted([cold().call(FINAL_ANSWER, json!({"coat": false, "degrees": 20}))]);

    let result = Typed::new().retries(0).run(&agent.build().unwrap(), &Session::new(), "Go").await;

    assert_eq!(result.answer(), Ok(COLD));
}

#[tokio::test]
async fn no_mode_hides_the_answer_but_a_hook_can_refuse_one() {
    struct Plausible;
    impl Hook for Plausible {
        async fn on_pre_tool(&self, seen: PreTool<'_>) -> HookResult<Verdict> {
            let is_absurd = seen.call.input["degrees"] == 400;
            Ok(if is_absurd { Verdict::Deny("too hot".into()) } else { Verdict::Allow })
        }
    }
    let (agent, model) = scripted([answer(json!({"coat": true, "degrees": 400})), cold()]);
    let locked = ModeProfile::new("locked").tools(["thermometer"]).permission(Permission::Deny);
    let agent = agent.tool(thermometer).mode(locked).initial_mode("locked").hook(Plausible);

    let result = agent.build().unwrap().run_typed(&Session::new(), "Go").await;

    assert_eq!(result.answer(), Ok(COLD));
    assert!(sent(&model)[0].contains("too hot"));
}

#[tokio::test(start_paused = true)]
async fn an_answer_does_not_cut_short_a_background_child() {
    let slow = Turn::new().delay(std::time::Duration::from_secs(60)).text("4 degrees");
    let scout = hames::Child::new("scout", scripted([slow]).0.build().unwrap());
    let start = FnTool::new("start", "", |(), context: ToolContext| async move {
        Ok(context.spawn_child("scout", "Go outside").map(drop)?)
    });
    let start = hames::AnyTool::new(start).configure(|it| it.children.push(scout));
    let guess = answer(json!({"coat": false, "degrees": 20}));
    let (agent, model) =
        scripted([Turn::new().call("start", json!({})), guess, "Waiting.".into(), cold()]);

    let result = agent.tool(start).build().unwrap().run_typed(&Session::new(), "Go").await;

    assert_eq!(result.answer(), Ok(COLD));
    assert!(model.last_request().unwrap().messages.last().unwrap().text().contains("4 degrees"));
}

#[tokio::test]
async fn an_accepted_answer_outlasts_a_crash() {
    let whole = Session::new();
    let agent =
        scripted([answer(json!({"coat": false, "degrees": 20})), cold()]).0.build().unwrap();
    agent.run_typed::<Advice>(&whole, "Today?").await.answer().unwrap();
    agent.run_typed::<Advice>(&whole, "Tomorrow?").await.answer().unwrap();
    let journal = whole.export().await.unwrap();
    let lines: Vec<_> = journal.lines().collect();
    let accepted = lines.iter().rposition(|line| line.contains(r#""halted""#)).unwrap();

    for len in accepted + 1..=lines.len() {
        let crashed = Session::import(&lines[..len].join("\n")).unwrap();
        assert_eq!(agent.run_typed(&crashed, Input::resume()).await.answer(), Ok(COLD));
    }
}

#[tokio::test]
async fn a_repeated_approval_gets_the_same_answer_and_a_new_prompt_does_not() {
    struct Enough;
    impl Hook for Enough {
        async fn on_pre_stop(
            &self,
            _: hames::hooks::PreStop<'_>,
        ) -> HookResult<hames::hooks::BeforeStop> {
            Ok(hames::hooks::BeforeStop::StopWith(RunStop::Completed))
        }
    }
    let (agent, _) = scripted([Turn::new().call("buy", json!({})), cold(), "No.".into()]);
    let agent = agent.tool(buy).dep(Log::default()).hook(Enough).build().unwrap();
    let session = Session::new();
    let call = agent.run_typed::<Advice>(&session, "Go").await.run.pending[0].call.id;

    for _ in 0..2 {
        let result = agent.run_typed(&session, Input::resume().approve(call)).await;
        assert_eq!(result.answer(), Ok(COLD));
    }
    assert_eq!(agent.run_typed::<Advice>(&session, "More").await.value, None);
}
