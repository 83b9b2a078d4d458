use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use hames::{prelude::*, session::SessionStatus};
use hames_eval::{Gate, Turn};
use hames_store::queue::{Filter, Queue};
use hames_worker::{Advanced, Client, Command, Error, Event, Job, Worker};
use parking_lot::Mutex;
use serde_json::json;
use tracing_subscriber::util::SubscriberInitExt;

use crate::{
    place::Place,
    support::{
        Log, Running, World, ask, call, connect, expire_leases, said, soon, start, until_status,
    },
};

on_both! {
    a_reply_that_a_crash_cut_off_is_made_again_by_another_worker,
    a_result_and_its_event_are_stored_together,
    a_lease_is_renewed_and_a_worker_that_lost_it_does_no_more,
    a_shutdown_finishes_the_running_call_and_leaves_the_next,
    a_call_that_outlasts_the_grace_period_is_recovered_as_after_a_crash,
    a_session_that_keeps_crashing_its_workers_is_parked_until_it_is_stopped,
    a_failing_factory_backs_off_and_parks_until_a_resume,
    a_back_off_holds_and_no_prompt_overtakes_a_change_of_mode,
    a_change_of_mode_is_not_repeated_after_a_crash,
    a_crashed_session_that_no_worker_ran_is_adopted_by_a_resume,
}

async fn a_reply_that_a_crash_cut_off_is_made_again_by_another_worker(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let (first, mut log) =
        (start(&place, world.agent([Turn::new().text("Hel").stall()])).await, Log::new(&client));
    client.send("s", "Hi.").await.unwrap();
    log.until("text").await;

    first.crash(&place).await;
    let _second = start(&place, world.agent(["Hello.".into()])).await;

    assert_eq!(log.end().await.text(), "Hello.");
    assert_eq!(log.outline(), "started message resumed end");
    assert_eq!(said(&client, "s").await.iter().filter(|it| *it == "Hi.").count(), 1);
}

async fn a_result_and_its_event_are_stored_together(place: Place) {
    /// Crashes its worker before the second turn, which is as soon as the result is saved.
    struct Crash(Arc<Mutex<Option<Running>>>);
    impl Hook for Crash {
        async fn on_pre_llm(&self, turn: hames::PreLlm<'_>) -> HookResult<hames::TurnPlan> {
            if turn.turn == 2 {
                self.0.lock().take();
                std::future::pending::<()>().await;
            }
            Ok(hames::TurnPlan::default())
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
    log.until("result").await;
    soon(async {
        while slot.lock().is_some() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;

    expire_leases(&place).await;
    let _second = start(&place, world.agent(turns())).await;

    log.end().await.answer().unwrap();
    assert_eq!(log.outline(), "started message call result resumed end");
    assert_eq!(world.worked.load(SeqCst), 1);
}

async fn a_lease_is_renewed_and_a_worker_that_lost_it_does_no_more(place: Place) {
    let (client, stale) = (connect(&place).await, World::default());
    let turns = || [call("work"), call("work"), "Done.".into()];
    let brief = Client::new(place.open().await.with_lease(Duration::from_millis(300)));
    let (first, mut log) = (Worker::new(brief, stale.agent(turns())), Log::new(&client));
    client.send("s", "Go.").await.unwrap();
    let first = tokio::spawn(async move { first.advance("s").await });
    log.until("call").await;
    expire_leases(&place).await;
    soon(async { while !client.store().info("s").await.unwrap().unwrap().leased {} }).await;

    place.sql("UPDATE hames_sessions SET holder = 'another', expires_ms = 0").await;
    stale.may_finish.cancel();

    assert_eq!(soon(first).await.unwrap().unwrap(), Advanced::Busy);
    assert_eq!(stale.worked.load(SeqCst), 1);
    let _second = start(&place, stale.agent(turns())).await;
    log.end().await.answer().unwrap();
    assert_eq!(log.outline(), "started message call resumed result call result end");
}

async fn a_shutdown_finishes_the_running_call_and_leaves_the_next(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let agent = world.agent([call("work").call("work", json!({})), "Done.".into()]);
    let (first, mut log) = (start(&place, agent.clone()).await, Log::new(&client));
    client.send("s", "Go.").await.unwrap();
    log.until("call").await;

    first.begin_shutdown();
    tokio::time::sleep(Duration::from_millis(100)).await;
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

#[tokio::test]
async fn a_claim_that_comes_after_the_shutdown_began_starts_no_run() {
    struct Late;
    impl hames_worker::Engine for Late {
        async fn serve(self, worker: Worker) -> Result<(), hames_worker::Error> {
            worker.stopping().await;
            assert!(matches!(worker.advance("s").await?, Advanced::Due(_)));
            Ok(())
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let store = hames_store::SqlStore::open(folder.path().join("sessions.db")).await.unwrap();
    let client = Client::new(store);
    client.send("s", "Go.").await.unwrap();

    let worker = Worker::new(client.clone(), World::default().agent(["Done.".into()]));
    worker.run_until(Late, std::future::ready(())).await.unwrap();

    assert_eq!(client.cursor("s").await.unwrap(), 0);
    assert_eq!(client.queued("s").await.unwrap().len(), 1);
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
        let worker = start(Turn::new().text("Hel").stall()).await;
        log.until("text").await;
        worker.crash(&place).await;
    }

    let _worker = start("Hello.".into()).await;

    assert!(matches!(soon(client.wait(&sent)).await, Err(Error::Parked(_))));
    client.send("s", "Anyone?").await.unwrap();
    let session = Session::open(client.store().clone(), "s").await.unwrap();
    let erased = session.erase(session.conversation(None, 1).await.unwrap()[0].id).await;
    assert!(erased.unwrap_err().to_string().contains("stop it before erasing"));
    session.edit(|notes| notes.record_decision("Look into it.")).await.unwrap();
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

async fn a_back_off_holds_and_no_prompt_overtakes_a_change_of_mode(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let failing = Worker::new(client.clone(), |_: Job| async { Err("not now".into()) });
    client.send("s", Command::set_mode("plan")).await.unwrap();
    client.send("s", "Go.").await.unwrap();
    failing.backoff(Duration::from_hours(1)).advance("s").await.unwrap();
    client.send("s", "And again.").await.unwrap();
    let (queue, all) =
        (Queue::new(client.store().clone()), Filter { prefix: "", crashes: 0..9, limit: 9 });
    assert!(queue.claim_due(all).await.unwrap().is_empty());

    world.may_finish.cancel();
    let agent =
        world.builder([call("work"), "Done.".into()]).mode(ModeProfile::new("plan").tools(["job"]));
    Worker::new(client.clone(), agent.build().unwrap()).advance("s").await.unwrap();

    assert_eq!((world.worked.load(SeqCst), client.queued("s").await.unwrap()), (0, Vec::new()));
}

async fn a_change_of_mode_is_not_repeated_after_a_crash(place: Place) {
    let (client, world) = (connect(&place).await, World::default());
    let agent = |turn| world.builder([turn]).mode(ModeProfile::new("plan")).build().unwrap();
    let (first, mut log) =
        (start(&place, agent(Turn::new().text("Hel").stall())).await, Log::new(&client));
    client.send("s", "Hi.").await.unwrap();
    log.until("text").await;
    client.send("s", Command::set_mode("plan")).await.unwrap();
    log.until("mode").await;

    first.crash(&place).await;
    let _second = start(&place, agent("Hello.".into())).await;

    log.end().await.answer().unwrap();
    assert_eq!(log.outline(), "started message mode resumed end");
    assert_eq!(
        Session::open(client.store().clone(), "s").await.unwrap().identity().modes,
        ["plan"]
    );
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
    let _tracing = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_writer(Arc::new(file.reopen().unwrap()))
        .set_default();
    let client = connect(&place).await;
    let agent = world.agent([Turn::new().text("Hel").wait(&gate).text("lo.")]);
    let (first, mut log) = (start(&place, agent.clone()).await, Log::new(&client));
    client.send("s", "Hi.").await.unwrap();
    log.until("text").await;
    first.crash(&place).await;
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
