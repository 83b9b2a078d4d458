use hames::{Adapter, AgentProfile, Awaiting, RunResult, prelude::*, protocol::Dialect};
use hames_eval::{FauxAdapter, FauxServer, Script, Turn};
use hames_reel::{Job, PROFILE, director, scripted};
use serde_json::{Value, json};
use tokio::time::Instant;

async fn run(model: &(impl Adapter + Clone)) -> RunResult {
    let director = director(&AgentProfile::from_toml(PROFILE).unwrap(), model.clone()).await;
    director.unwrap().run(&Session::new(), "Tides").await
}

fn last_results(model: &FauxAdapter) -> Vec<String> {
    let messages = model.last_request().unwrap().messages;
    messages.iter().flat_map(Message::tool_results).map(|result| result.text()).collect()
}

#[tokio::test(start_paused = true)]
async fn designers_work_at_once_and_the_render_is_left_pending() {
    let (model, start) = (scripted(), Instant::now());

    let result = run(&model).await;

    let Awaiting::Result { ticket } = &result.pending[0].awaiting else { panic!("{result:?}") };
    let job: Job = serde_json::from_value(Value::clone(ticket)).unwrap();
    let seconds: Vec<_> = job.clips.iter().map(|clip| clip.seconds).collect();
    assert_eq!((&*job.clips[0].card.text, seconds), ("Tides", vec![3, 2, 2, 3]));
    // Four turns of the director, and the slowest designer alone.
    assert_eq!(start.elapsed().as_millis(), 4 * 400 + 2_400);
    let mut offered: Vec<_> = model.requests().iter().map(|it| it.tools.len()).collect();
    offered.dedup();
    assert_eq!(offered, [1, 4, 1, 4, 1]);
}

#[tokio::test]
async fn a_director_cannot_skip_a_stage_or_stop_early() {
    let script = |seconds| json!({"shots": [{"idea": "Moon", "seconds": seconds}]});
    let model = FauxAdapter::new([
        Turn::new().call("render", json!({})),
        Turn::new().call("write_script", script(0)).call("write_script", json!({"shots": []})),
        Turn::new().call("write_script", script(2)),
        Turn::new().call("lock_storyboard", json!({})),
        "Shall I go on?".into(),
        Turn::new().stop(hames::protocol::StopReason::Refusal),
    ]);

    assert_eq!(run(&model).await.stop, RunStop::Refused);

    let expected = [
        "no tool `render`",
        "invalid input",
        "invalid input",
        "has 1 shots",
        "shot 1 (Moon) has no card",
    ];
    let results = last_results(&model);
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(expected) {
        assert!(result.contains(expected), "{result}");
    }
}

#[tokio::test]
async fn a_card_that_cannot_be_drawn_goes_back_to_its_designer() {
    let card =
        |shot, text: &str, colour| json!({"shot": shot, "card": {"text": text, "colour": colour}});
    let bad = [
        (card(0, "Moon", "navy"), "there is no shot 0"),
        (card(2, "Moon", "navy"), "there is no shot 2"),
        (card(1, " \n", "navy"), "blank"),
        (card(1, &"o".repeat(101), "navy"), "invalid input"),
        (card(1, "Moon", "red,movie=x"), "invalid input"),
    ];
    let script = Script::new()
        .then(Turn::new().call("write_script", json!({"shots": [{"idea": "Moon", "seconds": 2}]})))
        .then(
            Turn::new().call("designer", json!({"task": "1: Moon"})).call("wait_agents", json!({})),
        )
        .then(bad.iter().fold(Turn::new(), |turn, (card, _)| turn.call("set_card", card.clone())))
        .then("I give up.")
        .then(Turn::new().stop(hames::protocol::StopReason::Refusal));
    let model = FauxAdapter::new(script);

    _ = run(&model).await;

    let seen = model.requests()[3].messages.clone();
    let results: Vec<_> = seen.iter().flat_map(Message::tool_results).collect();
    assert_eq!(results.len(), bad.len());
    for (result, (_, expected)) in results.iter().zip(bad) {
        assert!(result.is_error && result.text().contains(expected), "{result:?}");
    }
}

#[tokio::test]
async fn every_dialect_accepts_the_pipelines_requests() {
    for dialect in Dialect::ALL {
        let shots = json!({"shots": [{"idea": "Moon", "seconds": 2}]});
        let card = json!({"shot": 1, "card": {"text": "Moon", "colour": "navy"}});
        let think = || Turn::new().thinking("Hm.");
        let server = FauxServer::start([
            think().call("write_script", shots),
            think().call("designer", json!({"task": "1: Moon"})).call("wait_agents", json!({})),
            think().call("set_card", card),
            think().text("Set."),
            think().call("lock_storyboard", json!({})),
            think().call("render", json!({})),
        ]);
        let server = server.await.unwrap();

        let result = run(&server.model(dialect).unwrap()).await;

        assert_eq!((result.stop, server.rejections()), (RunStop::Paused, vec![]), "{dialect}");
    }
}
