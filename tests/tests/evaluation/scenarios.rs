use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hames::{Child, prelude::*, sub_agent_tool};
use hames_eval::{
    Checker, FauxAdapter, Finding, RecordedRun, Scenario, Script, Suite, SuiteReport, Turn,
    check::Forbidden,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::runs::{agent, builder, call};

fn slow(seconds: u64) -> Scenario {
    let turn = Turn::new().delay(Duration::from_secs(seconds)).text("Done.");
    Scenario::new(format!("{seconds} s"), agent([turn]), "Go")
}

#[tokio::test(start_paused = true)]
async fn scenarios_overlap_up_to_the_limit_and_are_reported_in_their_own_order() {
    let (lines, started) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
    let shown = lines.clone();
    let suite = Suite::new("pace").scenarios([5, 1, 2, 3].map(slow)).concurrency(2);
    let suite = suite.on_progress(move |it| shown.lock().unwrap().push(it.to_string()));
    let report = tokio::spawn(suite.run()).await.unwrap();

    assert_eq!(started.elapsed(), Duration::from_secs(6));
    assert!(report.passed());
    assert!(report.scenarios.iter().map(|it| &it.name).eq(["5 s", "1 s", "2 s", "3 s"]));
    let expected = ["[1/4] pass 1 s", "[2/4] pass 2 s", "[3/4] pass 5 s", "[4/4] pass 3 s"];
    assert_eq!(*lines.lock().unwrap(), expected);
}

#[tokio::test(start_paused = true)]
async fn eight_scenarios_run_at_once_by_default_and_never_fewer_than_one() {
    let suite = || Suite::new("pace").scenarios([1; 9].map(slow));
    for (suite, seconds) in [(suite(), 2), (suite().concurrency(0), 9)] {
        let started = Instant::now();
        assert!(suite.run().await.passed());
        assert_eq!(started.elapsed(), Duration::from_secs(seconds));
    }
}

struct Broken;

impl Checker for Broken {
    fn check(&self, _: &RecordedRun) -> Vec<Finding> {
        panic!("<oops> & \"\u{1b}\"")
    }
}

async fn mixed() -> SuiteReport {
    let erase = || agent([call("erase", json!({}))]);
    let scenarios = [
        Scenario::new("pauses as expected", erase(), "Go").ends(RunStop::Paused),
        Scenario::new("pauses", erase(), "Go"),
        Scenario::new("decides", agent([call("decide", json!({})), "Done.".into()]), "Go"),
        Scenario::new("hangs", agent([Turn::new().stall()]), "Go"),
        Scenario::new("has a turn left", agent(["One.", "Two."]), "Go"),
        Scenario::new("is <badly> checked", agent(["Done."]), "Go").check(Broken),
    ];
    let suite = Suite::new("mixed").scenarios(scenarios).check(Forbidden::tools(["decide"]));
    suite.timeout(Duration::from_secs(3)).run().await
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_failure_fails_its_own_scenario_alone() {
    let report = mixed().await;
    assert!(!report.passed());
    insta::assert_snapshot!(report.to_string().replace('\u{1b}', "ESC"));
}

#[tokio::test(start_paused = true)]
async fn junit_and_json_hold_the_findings_as_text() {
    let report = mixed().await;
    insta::assert_snapshot!(report.to_junit());

    let json: Value = serde_json::from_str(&report.to_json()).unwrap();
    let decides = &json["scenarios"][2];
    assert_eq!(
        (&decides["stop"], &decides["tool_calls"]),
        (&json!({"type": "completed"}), &json!(1))
    );
    assert_eq!(decides["findings"][0]["checker"], "Forbidden");
    assert_eq!(decides["transcript"], report.scenarios[2].transcript);
}

#[tokio::test]
async fn a_scenario_can_go_on_from_a_session() {
    let session = Session::new();
    _ = agent(["Noted."]).run(&session, "I am in Oslo.").await;
    let scenario = Scenario::new("recalls", agent(["Oslo."]), "Where am I?").session(session);
    let report = Suite::new("memory").scenarios([scenario]).run().await;
    assert!(report.passed(), "{report}");
    assert!(report.scenarios[0].transcript.starts_with("user: I am in Oslo.\n"));
}

#[tokio::test(start_paused = true)]
async fn the_invariants_hold_wherever_a_run_is_cut_short() {
    let tick = Duration::from_millis(2);
    let turn = || Turn::new().delay(tick).text("So").delay(tick).call("wait", json!({"ms": 2}));
    let script = |first: Turn| Script::from([first.delay(tick), "Done.".into()]).lenient();
    for ms in (1..16).step_by(2) {
        let scout = sub_agent_tool(Child::new("scout", agent(script(turn()))), "Looks around.");
        let model = FauxAdapter::new(script(turn().call("scout", json!({"task": "Look"}))));
        let scenario = Scenario::new("cut", builder(model).tool(scout).build().unwrap(), "Go");
        let suite = Suite::new("cuts").scenarios([scenario]).timeout(Duration::from_millis(ms));
        let findings = &suite.run().await.scenarios[0].findings;
        let only_late = matches!(&findings[..], [only] if only.message.contains("did not end"));
        assert!(only_late, "at {ms} ms: {findings:?}");
    }
}

fn pause_then_approve() -> Scenario {
    Scenario::new("steps", agent([call("erase", json!({})), "Erased.".into(), "Bye.".into()]), "Go")
        .ends(RunStop::Paused)
        .check(Forbidden::tools(["erase"]))
        .then_with(|paused| Input::resume().approve(paused.pending[0].call.id))
}

#[tokio::test]
async fn steps_share_a_session_and_each_has_its_own_expectations() {
    let scenarios = [
        pause_then_approve().then("Thanks"),
        pause_then_approve().check(Forbidden::tools(["erase"])).then("Thanks"),
        pause_then_approve().ends(RunStop::Refused).then("Thanks"),
        pause_then_approve().then_with(|done| Input::resume().approve(done.pending[0].call.id)),
    ];

    let report = Suite::new("steps").scenarios(scenarios).run().await;

    let [passed, checked, stopped, panicked] = &report.scenarios[..] else { panic!() };
    assert_eq!((&passed.findings, passed.turns, passed.tool_calls), (&vec![], 3, 1));
    assert!(
        passed.transcript.contains("Bye.")
            && passed.usage.total_tokens() > stopped.usage.total_tokens()
    );
    assert!(
        checked.findings[0].to_string().starts_with("Forbidden: step 2: ") && checked.turns == 3
    );
    assert_eq!(
        stopped.findings[0].message,
        "step 2: expected `the model refused`, but got `completed`"
    );
    assert_eq!(stopped.turns, 2, "no step follows one that ended otherwise than expected");
    assert!(panicked.findings[0].message.starts_with("step 3: panicked"));
}

#[tokio::test(start_paused = true)]
async fn the_timeout_covers_all_steps_together() {
    let turn = Turn::new().delay(Duration::from_secs(4)).text("Done.");
    let scenario = Scenario::new("slow", agent([turn.clone(), turn]), "Go").then("Again");

    let report =
        Suite::new("pace").scenarios([scenario]).timeout(Duration::from_secs(6)).run().await;

    assert_eq!(report.scenarios[0].findings[0].message, "step 2: the run did not end within 6s");
}
