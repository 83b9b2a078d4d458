//! However a run ends, the session keeps all that was finished and can take another prompt.

use std::time::Duration;

use hames::{
    Adapter, Child,
    protocol::{CancellationToken, Error, EventStream},
    seams::ops::{SessionRef, SessionStore, StoreError},
};

use crate::support::*;

#[tokio::test]
async fn each_way_that_a_reply_ends_has_its_stop() {
    let error = Box::new(Error::new(ErrorKind::Auth, "bad key"));
    let endings = [
        (Turn::from("Done."), RunStop::Completed, "Done."),
        (Turn::from("Done").stop(StopReason::StopSequence), RunStop::Completed, "Done"),
        (Turn::from("Hal").stop(StopReason::MaxTokens), RunStop::Truncated, "Hal"),
        (Turn::from("No.").stop(StopReason::Refusal), RunStop::Refused, "No."),
        (calls(&["a"]).stop(StopReason::Refusal), RunStop::Refused, ""),
        (Turn::new(), RunStop::ResultUnavailable, ""),
        (Turn::from(" \n"), RunStop::ResultUnavailable, " \n"),
        (Turn::new().thinking("Hm."), RunStop::ResultUnavailable, ""),
        (calls(&["a"]).text("Hal").fail((*error).clone()), RunStop::ModelError { error }, "First."),
    ];
    for (turn, stop, text) in endings {
        let log: Log = Log::new();
        let agent = scripted([calls(&["a"]).text("First."), turn]).1.tool(logged("a", &log));

        let (session, result) = go(agent).await;

        assert_eq!((&result.stop, result.text().as_str(), log.take().len()), (&stop, text, 1));
        assert_eq!(session.last_stop(), Some(stop));
        assert_eq!(results(&assert_goes_on(&session).await)[0], "ok");
    }
}

#[tokio::test]
async fn a_provider_accepts_the_session_after_an_empty_reply() {
    for dialect in Dialect::ALL {
        let script = [Turn::new(), " ".into(), Turn::new().thinking("Hm."), "Done.".into()];
        let server = FauxServer::start(script).await.unwrap();
        let (agent, session) =
            (Agent::builder(server.model(dialect).unwrap()).build().unwrap(), Session::new());

        for _ in 0..3 {
            assert_eq!(
                agent.run(&session, "Go").await.stop,
                RunStop::ResultUnavailable,
                "{dialect}"
            );
        }

        assert_eq!(agent.run(&session, "Go").await.answer(), Ok("Done.".into()), "{dialect}");
    }
}

#[tokio::test]
async fn a_paused_reply_is_sent_back_for_the_model_to_go_on() {
    let (model, agent) =
        scripted([Turn::from("Searching").stop(StopReason::Pause), "Found.".into()]);

    let (_, result) = go(agent).await;

    assert_eq!((result.answer(), result.turns), (Ok("Found.".into()), 2));
    assert_eq!(model.requests()[1].messages, ["Go".into(), Message::assistant("Searching")]);
}

#[tokio::test]
async fn a_cut_call_never_runs_and_three_in_a_row_end_the_run() {
    let log: Log = Log::new();
    let cut = || Turn::new().cut_call("cut", r#"{"path": "a""#);
    let script =
        [cut(), calls(&["whole"]).cut_call("cut", "{"), calls(&["whole"]), cut(), cut(), cut()];
    let agent = scripted(script).1.tool(logged("cut", &log)).tool(logged("whole", &log));

    let (session, result) = go(agent).await;

    assert_eq!((result.stop, log.take()), (RunStop::Truncated, vec!["whole".to_owned(); 2]));
    let told = results(&assert_goes_on(&session).await);
    assert_eq!(told.iter().filter(|text| text.contains("reached its output limit")).count(), 5);
}

#[tokio::test(start_paused = true)]
async fn aborting_or_dropping_at_any_event_leaves_each_call_one_result() {
    for (drops, events) in (0..40).flat_map(|events| [(false, events), (true, events)]) {
        let log: Log = Log::new();
        let finished = log.clone();
        let nap = slow_tool("nap", move |_, context| {
            let finished = finished.clone();
            async move {
                tokio::time::sleep(Duration::from_secs(1 + context.current().id.index as u64))
                    .await;
                finished.push("rested");
                "rested".into()
            }
        });
        let pause = Duration::from_secs(1);
        let first = Turn::from("Hm")
            .delay(pause)
            .call("nap", json!({}))
            .delay(pause)
            .call("nap", json!({}));
        let script =
            Script::from([first, calls(&["nap"]).delay(pause), Turn::from("Done.").delay(pause)]);
        let agent = scripted(script.lenient()).1.tool(read_only(nap)).build().unwrap();
        let session = Session::new();
        let mut run = agent.run(&session, "Go");
        for _ in 0..events {
            run.next().await;
        }

        if drops {
            drop(run);
        } else {
            run.handle().abort();
            assert!(matches!(run.await.stop, RunStop::Aborted | RunStop::Completed));
        }

        let mut kept = results(&assert_goes_on(&session).await);
        kept.retain(|text| text == "rested");
        assert_eq!(kept, log.take());
    }
}

#[tokio::test(start_paused = true)]
async fn an_adapter_that_ignores_cancellation_cannot_hold_the_run() {
    struct Deaf;
    impl Adapter for Deaf {
        fn stream(&self, _: Request) -> EventStream {
            EventStream::new(&CancellationToken::new(), futures_util::stream::pending(), |(), _| ())
        }
    }
    let limits = Limits { max_time: Some(Duration::from_secs(1)), ..Limits::default() };

    assert_eq!(go(Agent::builder(Deaf).limits(limits)).await.1.stop, Budget::Time.into());
}

#[tokio::test]
async fn a_panic_in_an_adapter_policy_or_predicate_ends_the_turn_and_the_run() {
    let agents = [
        scripted(Script::from_fn(|_| panic!("boom"))).1,
        scripted(Script::new()).1.compaction(policy(|_| panic!("boom"))),
        scripted(["Done."])
            .1
            .mode(ModeProfile::new("m").stop_when(|_| panic!("boom")))
            .initial_mode("m"),
    ];
    for agent in agents {
        let session = Session::new();

        let (events, result) = watch(agent.build().unwrap().run(&session, "Go")).await;

        assert_eq!(
            result.stop.to_string(),
            "an adapter, policy or predicate failed: panicked: boom"
        );
        assert_eq!(events.last(), Some(&RunEvent::TurnEnd { turn: 1 }));
        assert_goes_on(&session).await;
    }
}

#[tokio::test]
async fn a_session_has_one_run_at_a_time() {
    let gate = Gate::new();
    let agent = scripted([Turn::from("Done.").wait(&gate)]).1.build().unwrap();
    let session = Session::new();
    let first = agent.run(&session, "Go").detach();
    gate.reached().await;

    let second = agent.run(&session, "Me too").await;
    gate.open();

    assert_eq!((second.stop, second.undelivered), (RunStop::Busy, vec!["Me too".into()]));
    assert_eq!(first.await.unwrap().stop, RunStop::Completed);
    assert_eq!(session.identity().user_words, ["Go"]);
}

#[tokio::test]
async fn a_child_past_the_depth_limit_does_not_start() {
    let child = Child::new("child", scripted(Script::new()).1.build().unwrap()).max_depth(0);
    let delegate = slow_tool("delegate", move |_, context| {
        let child = child.clone();
        async move { context.child(&child, "Go").await.stop.to_string().into() }
    });

    let (session, _) = go(scripted(rounds("delegate", 1)).1.tool(delegate)).await;

    assert_eq!(results(&session.messages()), [RunStop::MaxDepth.to_string()]);
}

#[tokio::test]
async fn nothing_is_spent_when_the_store_cannot_be_written() {
    struct Full;
    impl SessionStore for Full {
        async fn load(&self, _: &SessionRef, _: u64, _: usize) -> Result<Vec<String>, StoreError> {
            Ok(Vec::new())
        }

        async fn append(
            &self,
            _: &SessionRef,
            _: &str,
            _: u64,
            _: &[String],
        ) -> Result<(), StoreError> {
            Err(StoreError::Failed("disk full".into()))
        }

        async fn lease(&self, _: &SessionRef, _: &str) -> Result<Duration, StoreError> {
            Ok(Duration::from_secs(60))
        }

        async fn release(&self, _: &SessionRef, _: &str) -> Result<(), StoreError> {
            Ok(())
        }
    }
    let session = Session::open(Full, "key").await.unwrap();

    let result = scripted(Script::new()).1.build().unwrap().run(&session, "Go").await;

    assert_eq!(
        result.stop,
        RunStop::StoreFailed { message: "the session store failed: disk full".into() }
    );
}

#[tokio::test(start_paused = true)]
async fn an_aborted_tool_that_watches_for_it_has_a_second_to_finish() {
    let unknown = "Outcome unknown: the call was cancelled. It may have taken effect.";
    for (millis, expected) in [(999, "rolled back"), (1_001, unknown)] {
        let careful = slow_tool("careful", move |_, context| async move {
            context.cancellation().cancelled().await;
            tokio::time::sleep(Duration::from_millis(millis)).await;
            "rolled back".into()
        });
        let limits = Limits { max_time: Some(Duration::from_secs(5)), ..Limits::default() };

        let (session, _) = go(scripted([calls(&["careful"])]).1.tool(careful).limits(limits)).await;

        assert_eq!(results(&session.messages()), [expected]);
    }
}

#[tokio::test]
async fn resuming_a_completed_session_asks_the_model_only_if_something_new_is_said() {
    let enough = || on_post_tool(|_| Ok(AfterTool::default().end_with(RunStop::Completed)));
    for first in [calls(&["a"]).text("First."), "First.".into()] {
        let (model, agent) = scripted([first, "Second.".into()]);
        let (agent, session) = (agent.tool(filler("a", 1)).build().unwrap(), Session::new());
        agent.run(&session, Input::new("Go").hook(enough())).await.answer().unwrap();

        let more = on_pre_stop(|_| Ok(BeforeStop::Continue("More".into())));
        let again = agent.run(&session, Input::resume().hook(more)).await;
        assert_eq!((again.answer(), model.request_count()), (Ok("First.".into()), 1));

        let run = agent.run(&session, Input::resume());
        run.handle().follow_up("And then?").unwrap();
        assert_eq!(run.await.answer(), Ok("Second.".into()));
    }
}

#[tokio::test]
async fn the_last_stop_is_the_one_that_the_closing_hooks_were_shown() {
    let (session, result) = go(scripted(["Done."]).1.hook(on_stop(|_| Err("down".into())))).await;

    assert!(matches!(result.stop, RunStop::HookFailed { .. }));
    assert_eq!(session.last_stop(), Some(RunStop::Completed));
}
