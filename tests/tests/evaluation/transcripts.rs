use std::time::Duration;

use hames::{Child, prelude::*, sub_agent_tool};
use hames_eval::{FauxAdapter, RecordedRun, StepKind, Turn, timeline, transcript};
use serde_json::json;

use crate::runs::{agent, builder, call};

/// Two children race, and then a call is approved in a second run.
async fn race(delays: [u64; 2]) -> RecordedRun {
    let racer = |name: &str, ms| {
        let turn = Turn::new().delay(Duration::from_millis(ms)).call("wait", json!({"ms": 1}));
        let child = Child::new(name, agent([turn, format!("{name} is back.\nAll clear.").into()]));
        sub_agent_tool(child, "Looks around.").parallel(true)
    };
    let task = json!({"task": "Look"});
    let turns = [
        Turn::new().thinking("Two ways.").call("east", task.clone()).call("west", task),
        call("decide", json!({})).call("erase", json!({})).call("nothing", json!({})),
        "Go north.".into(),
    ];
    let agent = builder(FauxAdapter::new(turns)).tool(racer("east", delays[0]));
    let (agent, session) = (agent.tool(racer("west", delays[1])).build().unwrap(), Session::new());
    let paused = agent.run(&session, "Find the way.").await;
    let input = Input::resume().approve(paused.pending[0].call.id);
    RecordedRun::capture(&agent, &session, input).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_transcript_is_the_same_whoever_finishes_first() {
    let (one, other) = (race([10, 500]).await, race([500, 10]).await);
    let order = |run: &RecordedRun| run.journal.iter().map(|it| it.child).collect::<Vec<_>>();
    assert_ne!(order(&one), order(&other));
    assert_eq!(one.transcript(), other.transcript());
    insta::assert_snapshot!(one.transcript());
}

#[tokio::test(start_paused = true)]
async fn a_timeline_leaves_out_the_time_between_runs() {
    let run = race([1, 1]).await;
    let mut journal = run.journal.clone();
    for record in &mut journal {
        record.at_ms = record.seq + if record.seq < run.first_record { 0 } else { 86_400_000 };
    }
    let steps = timeline(&journal);
    let last = steps.last().unwrap();
    assert_eq!(last.kind, StepKind::End);
    assert!(
        last.start > Duration::from_millis(30) && last.start < Duration::from_millis(last.record)
    );
    assert_eq!(transcript(&journal), run.transcript());
}
