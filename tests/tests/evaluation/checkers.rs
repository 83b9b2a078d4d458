//! What the kernel guarantees cannot be broken by a run, so those checkers get a real run with one thing spoiled.

use hames::{
    Event, PreLlm, TurnPlan, Usage,
    compaction::BodyKind,
    journal::Entry,
    prelude::*,
    protocol::{Adapter, ErrorKind, EventStream, Request},
};
use hames_eval::{
    Checker, Checks, FauxAdapter, Finding, Place, RecordedRun, Script, Turn,
    check::{
        ClearedOnce, EventGrammar, Forbidden, IdentityKept, Pairing, RepeatedCalls, StablePrefix,
        ToolSequence, UsageCloses,
    },
};
use serde_json::json;

use crate::runs::{agent, builder, call, capture, long_run};

fn found(checker: &impl Checker, run: &RecordedRun) -> Vec<String> {
    checker.check(run).into_iter().map(|finding| finding.message).collect()
}

/// Silent on `good`, and finds exactly one thing, which mentions `fault`, once it is spoiled.
#[track_caller]
fn fires(
    checker: impl Checker,
    good: &RecordedRun,
    fault: &str,
    spoil: impl FnOnce(&mut RecordedRun),
) {
    good.assert(&checker);
    let mut bad = good.clone();
    spoil(&mut bad);
    let found = found(&checker, &bad);
    assert!(matches!(&found[..], [only] if only.contains(fault)), "{fault}: {found:?}");
}

fn first(run: &RecordedRun, which: fn(&RunEvent) -> bool) -> usize {
    run.events.iter().position(which).unwrap()
}

fn without(which: fn(&RunEvent) -> bool) -> impl FnOnce(&mut RecordedRun) {
    move |run| drop(run.events.remove(first(run, which)))
}

fn is_stop(event: &RunEvent) -> bool {
    matches!(event, RunEvent::Model { event: Event::Stop(_) })
}

fn is_result(event: &RunEvent) -> bool {
    matches!(event, RunEvent::ToolResult { .. })
}

#[tokio::test]
async fn the_invariants_hold_through_a_child_compaction_and_folding() {
    let run = long_run().await;
    assert_eq!((&run.result.stop, run.requests.len()), (&RunStop::Completed, 82));
    assert!(run.journal.iter().any(|record| matches!(&record.entry,
        Entry::Compacted { clearings } if clearings.iter().any(|it| it.kind == BodyKind::Shell))));
    run.assert(&Checks::invariants());
}

#[tokio::test]
async fn the_invariants_hold_over_a_pause_a_failure_and_a_cut_call() {
    let failure = Turn::from("So").usage(Usage::new(5, 1)).error(ErrorKind::Server, "down");
    let turns =
        [call("erase", json!({})), failure, Turn::new().cut_call("read", "{"), "Ok.".into()];
    let (agent, session) = (agent(turns), Session::new());
    let checked = async |input: Input| {
        let run = RecordedRun::capture(&agent, &session, input).await.unwrap();
        run.assert(&Checks::invariants());
        run.result
    };
    let paused = checked("Erase it.".into()).await;
    let failed = checked(Input::resume().approve(paused.pending[0].call.id)).await;
    assert!(matches!(failed.stop, RunStop::ModelError { .. }));
    assert_eq!(checked("Again.".into()).await.stop, RunStop::Completed);
}

#[tokio::test]
async fn ill_formed_events_are_found() {
    let run = &long_run().await;
    let model =
        |which: fn(&RunEvent) -> bool, fault| fires(EventGrammar, run, fault, without(which));
    model(|it| matches!(it, RunEvent::Model { event: Event::TextStart { .. } }), "no open part");
    model(|it| matches!(it, RunEvent::Model { event: Event::TextEnd { .. } }), "open at `Stop`");
    model(|it| matches!(it, RunEvent::Model { event: Event::Usage(_) }), "follow `Usage`");
    model(is_stop, "a tool starts before");
    model(|it| matches!(it, RunEvent::TurnEnd { .. }), "turn starts out of order");
    model(|it| matches!(it, RunEvent::RunEnd { .. }), "the run has no `RunEnd`");
    model(
        |it| matches!(it, RunEvent::Child { event, .. } if matches!(**event, RunEvent::RunEnd { .. })),
        "has no `RunEnd`",
    );
    fires(EventGrammar, run, "follows `RunEnd`", |run| run.events.push(run.events[0].clone()));
}

#[tokio::test]
async fn a_call_without_exactly_one_result_is_found() {
    let run = &long_run().await;
    fires(Pairing, run, "gave no result", without(is_result));
    fires(Pairing, run, "two results", |run| {
        let index = first(run, is_result);
        run.events.insert(index, run.events[index].clone());
    });
    let finished =
        run.journal.iter().position(|it| matches!(it.entry, Entry::Finished { .. })).unwrap();
    fires(Pairing, run, "to `decide` has no result", |run| drop(run.journal.remove(finished)));
    fires(Pairing, run, "awaited no", |run| run.journal.push(run.journal[finished].clone()));
    fires(Pairing, run, "out of place", |run| run.requests[1].messages.swap(2, 3));
    fires(Pairing, run, "not followed", |run| run.requests[1].messages.insert(2, "Hi".into()));
}

#[tokio::test]
async fn anything_lost_from_the_identity_is_found() {
    let run = &long_run().await;
    let lose = |text: &'static str| {
        move |run: &mut RecordedRun| {
            run.requests[81].messages.retain(|it| !it.text().contains(text))
        }
    };
    fires(IdentityKept, run, "the user's words", lose("Find the way."));
    fires(IdentityKept, run, "the decision", lose("north"));
    fires(IdentityKept, run, "the accepted artifact", lose("accepted_artifact"));
    fires(IdentityKept, run, "the calls", |run| drop(run.requests[2].messages.remove(1)));
}

#[tokio::test]
async fn a_body_that_is_cleared_twice_or_has_no_original_is_found() {
    let run = &long_run().await;
    let compacted = run.journal.iter().find_map(|record| match &record.entry {
        Entry::Compacted { clearings } => Some((record.clone(), clearings[0])),
        _ => None,
    });
    let (mut again, clearing) = compacted.unwrap();
    again.entry = Entry::Compacted { clearings: [clearing].into() };
    fires(ClearedOnce, run, "cleared again", |run| run.journal.push(again));
    fires(ClearedOnce, run, "no original", |run| {
        let later = |it: &hames::journal::Record| matches!(&it.entry, Entry::Compacted { clearings } if clearings[0] != clearing);
        run.journal.retain(|record| record.seq != clearing.id && !later(record));
    });
}

#[tokio::test]
async fn usage_that_does_not_add_up_is_found() {
    let run = &long_run().await;
    fires(UsageCloses, run, "the replies add up", |run| {
        run.events.retain(|event| !matches!(event, RunEvent::Child { .. }));
    });
    fires(UsageCloses, run, "the records add up", |run| {
        run.journal.retain(|it| it.child.is_none())
    });

    let absurd = Turn::from("Hi").usage(Usage { cache_read_tokens: 9, ..Usage::new(3, 1) });
    let found = found(&UsageCloses, &capture(agent([absurd])).await);
    assert!(matches!(&found[..], [only] if only.contains("larger than its whole")));
}

#[tokio::test]
async fn a_prefix_that_changes_is_found() {
    let run = &long_run().await;
    let stable = StablePrefix::default();
    fires(stable, run, "system prompt", |run| run.requests[0].system = "It is noon.".into());
    fires(stable, run, "the tools", |run| run.requests[0].tools = [].into());
    fires(stable, run, "message 0", |run| run.requests[0].messages[0] = "Other".into());

    assert!(found(&StablePrefix::max_edits(0), run)[0].starts_with("edits to the prefix"));
    capture(agent([call("read", json!({"page": 1})), "Ok".into()]))
        .await
        .assert(&StablePrefix::max_edits(0));
}

#[tokio::test]
async fn a_finding_says_who_found_it_and_where() {
    struct Named;
    impl Checker for Named {
        fn check(&self, _: &RecordedRun) -> Vec<Finding> {
            [Place::Request(1), Place::Record(2)].map(|at| Finding::new(self, "odd").at(at)).into()
        }

        fn name(&self) -> &str {
            "house rules"
        }
    }
    let findings = Checks::default().with(Named).check(&capture(agent(["Hi."])).await);
    let shown: Vec<_> = findings.iter().map(ToString::to_string).collect();
    assert_eq!(shown, ["house rules: odd (request 1)", "house rules: odd (record 2)"]);
}

#[tokio::test]
async fn a_forbidden_tool_is_found_in_a_child_too_but_not_if_it_was_refused() {
    let run = long_run().await;
    let findings = Forbidden::tools(["wait", "erase"]).check(&run);
    let Some(Place::Event(index)) = findings[0].place else { panic!("{findings:?}") };
    assert_eq!(findings.len(), 1);
    assert_eq!(
        findings[0].to_string(),
        format!("Forbidden: `wait` ran in `scout` (event {index})")
    );

    let held = capture(agent([call("erase", json!({}))])).await;
    held.assert(&Forbidden::tools(["erase"]));
}

#[tokio::test]
async fn identical_calls_past_the_limit_are_found_once() {
    let turns = [1, 2, 1, 1, 1].map(|page| call("read", json!({"page": page})));
    let run = capture(agent(Script::from(turns).then("Done."))).await;
    run.assert(&RepeatedCalls::at_most(4));
    let expected = "`read` was called 4 times with one input; the limit is 2";
    assert_eq!(found(&RepeatedCalls::at_most(2), &run), [expected]);
}

#[tokio::test]
async fn another_sequence_of_tools_is_found() {
    let turn =
        call("wait", json!({"ms": 5})).call("read", json!({"page": 1})).call("decide", json!({}));
    let run = capture(agent([turn, "Done.".into()])).await;
    run.assert(&ToolSequence::exactly(["wait", "read", "decide"]));
    run.assert(&ToolSequence::including(["wait", "decide"]));
    assert_eq!(
        found(&ToolSequence::exactly(["wait", "decide"]), &run),
        ["expected [wait, decide], but [wait, read, decide] ran"]
    );
    assert_eq!(found(&ToolSequence::including(["decide", "wait"]), &run).len(), 1);
}

#[tokio::test]
async fn the_requests_recorded_are_those_of_the_model_that_a_hook_chose() {
    struct Unused;
    impl Adapter for Unused {
        fn stream(&self, _: Request) -> EventStream {
            panic!("the hook chose another model")
        }
    }
    struct Router(FauxAdapter);
    impl Hook for Router {
        async fn on_pre_llm(&self, _: PreLlm<'_>) -> HookResult<TurnPlan> {
            Ok(TurnPlan::default().model(self.0.clone()))
        }
    }
    let chosen = FauxAdapter::new(["Here."]);
    let run = capture(Agent::builder(Unused).hook(Router(chosen.clone())).build().unwrap()).await;
    assert_eq!(run.result.text(), "Here.");
    assert_eq!(run.requests[0].messages, chosen.requests()[0].messages);
}

#[tokio::test]
#[should_panic(expected = "Forbidden: `decide` ran")]
async fn an_assertion_fails_with_the_findings() {
    let model = FauxAdapter::new([call("decide", json!({})), "Done.".into()]);
    capture(builder(model).build().unwrap()).await.assert(&Forbidden::tools(["decide"]));
}

#[tokio::test(flavor = "multi_thread")]
#[should_panic(expected = "the script ran out")]
async fn a_script_that_runs_out_under_an_agent_fails_the_test() {
    _ = agent([call("decide", json!({}))]).run(&Session::new(), "Go").await;
}
