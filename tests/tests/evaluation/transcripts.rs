use std::time::Duration;

use hames::{Child, prelude::*, sub_agent_tool, sub_agents::ChildId};
use hames_eval::{FauxAdapter, RecordedRun, StepKind, Turn, prompt_tokens, timeline, transcript};
use serde_json::json;

use crate::runs::{agent, builder, call, long_run};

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

#[tokio::test(start_paused = true)]
async fn each_step_has_its_kind_its_agent_and_its_outcome() {
    let steps = timeline(&race([1, 1]).await.journal);
    let step = |label: &str| steps.iter().find(|step| step.label == label).unwrap();
    for (label, kind, failed, timed) in [
        ("user", StepKind::Message, false, false),
        ("tools", StepKind::Frame, false, false),
        ("thought", StepKind::Thinking, false, false),
        ("call decide", StepKind::Call, false, true),
        ("call nothing", StepKind::Call, true, false),
        ("error", StepKind::Result, true, false),
        ("child east", StepKind::Child, false, true),
        ("approved", StepKind::Decision, false, false),
    ] {
        let step = step(label);
        assert_eq!(
            (step.kind, step.failed, step.duration.is_some()),
            (kind, failed, timed),
            "{label}"
        );
    }
    let east = Some(ChildId(step("child east").record));
    assert_eq!([step("call east").child, step("child east").child], [None, east]);
    assert!(steps.iter().any(|step| step.label == "call wait" && step.child == east));
}

#[tokio::test]
async fn turns_are_numbered_and_measured_and_a_compaction_shrinks_the_next() {
    let run = long_run().await;
    let (mut turns, mut compacted, mut shrunk) = (Vec::new(), false, 0);
    for step in timeline(&run.journal).iter().filter(|step| step.child.is_none()) {
        compacted |= step.kind == StepKind::Compaction;
        let StepKind::Turn { number, context, usage } = step.kind else { continue };
        assert_eq!((number as usize, usage.input_tokens), (turns.len() + 1, context));
        let smaller = turns.last().is_some_and(|last| context < *last);
        assert!(std::mem::take(&mut compacted) || !smaller, "turn {number}");
        shrunk += usize::from(smaller);
        turns.push(context);
    }
    assert!(shrunk > 0);
    assert_eq!(turns, run.requests.iter().map(prompt_tokens).collect::<Vec<_>>());
}
