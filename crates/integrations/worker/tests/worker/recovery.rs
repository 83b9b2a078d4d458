use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use hames::{prelude::*, session::SessionStatus};
use hames_eval::{Gate, Turn};
use hames_worker::{Command, Error, Event, Job, Worker};
use parking_lot::Mutex;
use serde_json::json;
use tracing_subscriber::util::SubscriberInitExt;

use crate::{
    place::Place,
    support::{Log, Running, World, ask, call, connect, said, soon, start, until_status},
};

on_both! {
    a_reply_that_a_crash_cut_off_is_made_again_by_another_worker,
    a_result_that_was_saved_and_not_announced_is_announced_once,
    a_shutdown_finishes_the_running_call_and_leaves_the_next,
    a_call_that_outlasts_the_grace_period_is_recovered_as_after_a_crash,
    a_session_that_keeps_crashing_its_workers_is_parked_until_it_is_stopped,
    a_failing_factory_backs_off_and_parks_until_a_resume,
    a_crashed_session_that_no_worker_ran_is_adopted_by_a_resume,
}

async fn a_reply_that_a_crash_cut_off_is_made_again_by_another_worker(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let (first, mut log) =
        (start(&place, world.agent([Turn::new().text("Hel").stall()])).await, Log::new(&client));
    client.send("s", "Hi.").await.unwrap();
    log.until("text").await;

    drop(first);
    let _second = start(&place, world.agent(["Hello.".into()])).await;

    assert_eq!(log.end().await.text(), "Hello.");
    assert_eq!(log.outline(), "started message resumed end");
    assert_eq!(said(&client, "s").await.iter().filter(|it| *it == "Hi.").count(), 1);
}

async fn a_result_that_was_saved_and_not_announced_is_announced_once(place: Place) {
    /// Never lets the next turn begin, so that no write follows the result.
    struct Crash(Arc<Mutex<Option<Running>>>);
    impl Hook for Crash {
        async fn on_pre_llm(&self, _: hames::PreLlm<'_>) -> HookResult<hames::TurnPlan> {
            if self.0.lock().is_none() {
                std::future::pending::<()>().await;
            }
            Ok(hames::TurnPlan::default())
        }

        fn on_event(&self, event: &RunEvent, _: &hames::RunContext) {
            if matches!(event, RunEvent::ToolResult { .. }) {
                self.0.lock().take();
            }
        }
    }
    let (client, world, slot) =
        (connect(&place).await, World::default(), Arc::new(Mutex::new(None)));
    let turns = || [call("work"), "Done.".into()];
    world.may_finish.cancel();
    *slot.lock() = Some(
        start(&place, world.builder(turns()).hook(Crash(slot.clone())).build().unwrap()).await,
    );
    let mut log = Log::new(&client);
    client.send("s", "Go.").await.unwrap();
    log.until("call").await;

    let _second = start(&place, world.agent(turns())).await;

    log.end().await.answer().unwrap();
    assert_eq!(log.outline(), "started message call resumed result end");
    assert_eq!(world.worked.load(SeqCst), 1);
}

async fn a_shutdown_finishes_the_running_call_and_leaves_the_next(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let agent = world.agent([call("work").call("work", json!({})), "Done.".into()]);
    let (first, mut log) = (start(&place, agent.clone()).await, Log::new(&client));
    client.send("s", "Go.").await.unwrap();
    log.until("call").await;

    first.begin_shutdown();
    // Longer than the lease, which must still be renewed.
    tokio::time::sleep(Duration::from_secs(1)).await;
    world.may_finish.cancel();
    first.shut_down().await;
    let info = client.store().info("s").await.unwrap().unwrap();
    assert_eq!(
        (info.status, info.leased, world.worked.load(SeqCst)),
        (SessionStatus::Due, false, 1)
    );
    let _second = start(&place, agent).await;

    log.end().await.answer().unwrap();
    assert_eq!(log.outline(), "started message call result resumed call result end");
    assert_eq!(said(&client, "s").await, ["Go.", "", "worked", "worked", "Done."]);
}

async fn a_call_that_outlasts_the_grace_period_is_recovered_as_after_a_crash(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let agent = world.agent([call("work"), "Done.".into()]);
    let first = Running::new(Worker::new(client.clone(), agent.clone()).grace(Duration::ZERO));
    let mut log = Log::new(&client);
    client.send("s", "Go.").await.unwrap();
    log.until("call").await;

    first.shut_down().await;
    let info = client.store().info("s").await.unwrap().unwrap();
    assert_eq!((info.status, info.leased), (SessionStatus::Running, false));
    let _second = start(&place, agent).await;

    assert_eq!(log.end().await.text(), "Done.");
    assert!(said(&client, "s").await[2].starts_with("Outcome unknown"));
    assert_eq!(world.worked.load(SeqCst), 1);
}

async fn a_session_that_keeps_crashing_its_workers_is_parked_until_it_is_stopped(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let start = async |turn| {
        Running::new(Worker::new(connect(&place).await, world.agent([turn])).max_attempts(3))
    };
    let mut log = Log::new(&client);
    let sent = client.send("s", "Go.").await.unwrap();
    for _ in 0..3 {
        let _crashes = start(Turn::new().text("Hel").stall()).await;
        log.until("text").await;
    }

    let _worker = start("Hello.".into()).await;

    assert!(matches!(soon(client.wait(&sent)).await, Err(Error::Parked(_))));
    client.send("s", "Anyone?").await.unwrap();
    until_status(&client, "s", SessionStatus::Parked).await;
    client.stop("s").await.unwrap();
    assert_eq!(log.end().await.stop, RunStop::Aborted);
    assert_eq!(log.end().await.undelivered, ["Anyone?".into()]);
    assert_eq!(ask(&client, "Again.").await.text(), "Hello.");
}

async fn a_failing_factory_backs_off_and_parks_until_a_resume(place: Place) {
    let (client, agent) = (connect(&place).await, World::default().agent(["Hello.".into()]));
    let is_mended = Arc::new(AtomicBool::new(false));
    let works = is_mended.clone();
    let factory = move |job: Job| {
        assert!(works.load(SeqCst), "the tenant is unknown");
        std::future::ready(Ok((agent.clone(), job.input)))
    };
    let _worker =
        Running::new(Worker::new(client.clone(), factory).backoff(Duration::from_millis(2)));
    let mut log = Log::new(&client);
    client.send("s", "Hi.").await.unwrap();

    let parked = log.until("parked").await;
    assert!(
        matches!(parked, Event::Parked { reason, .. } if reason.contains("the tenant is unknown"))
    );
    let delays = log.seen.iter().filter_map(|event| match event {
        Event::Retrying { delay, .. } => Some(delay.as_millis()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(delays), [2, 8, 32, 128]);

    is_mended.store(true, SeqCst);
    client.send("s", Command::resume()).await.unwrap();
    assert_eq!(log.end().await.text(), "Hello.");
    assert_eq!(log.outline().matches("started").count(), 1);
}

async fn a_crashed_session_that_no_worker_ran_is_adopted_by_a_resume(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let session = Session::new();
    world.agent(["Hello.".into()]).run(&session, "Hi.").await.answer().unwrap();
    session.fork(5).await.unwrap().save_to(client.store().clone(), "s").await.unwrap();
    let _worker = start(&place, world.agent(["Hello again.".into()])).await;

    let crashed = client.store().list_by_status(SessionStatus::Running, "", None, 9).await.unwrap();
    assert!(!crashed[0].leased);
    assert_eq!(ask(&client, Command::resume()).await.text(), "Hello again.");
}

#[tokio::test]
async fn metrics_count_the_queue_delay_runs_recoveries_and_parked_sessions() {
    let (place, world, gate) = (Place::sqlite(), World::default(), Gate::new());
    let file = tempfile::NamedTempFile::new().unwrap();
    // While there is only one subscriber, a test on another thread would turn these events off for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _tracing =
        tracing_subscriber::fmt().with_writer(Arc::new(file.reopen().unwrap())).set_default();
    let client = connect(&place).await;
    let agent = world.agent([Turn::new().text("Hel").wait(&gate).text("lo.")]);
    let (first, mut log) = (start(&place, agent.clone()).await, Log::new(&client));
    client.send("s", "Hi.").await.unwrap();
    log.until("text").await;
    drop(first);
    let second = start(&place, agent).await;
    log.until("resumed").await;
    gate.open();
    log.end().await.answer().unwrap();
    second.shut_down().await;
    let failing = |_: Job| async { Err("no agent".into()) };
    client.send("s", "Again.").await.unwrap();
    Worker::new(client, failing).max_attempts(1).advance("s").await.unwrap();

    let traced = std::fs::read_to_string(file.path()).unwrap();
    let names =
        ["histogram.hames.queue_delay=", "hames.runs=1", "hames.recoveries=1", "hames.parked=1"];
    assert_eq!(names.map(|name| traced.matches(name).count()), [2, 1, 1, 1], "{traced}");
}
