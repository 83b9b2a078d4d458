//! Real processes on real databases, against the strict server.
//!
//! These tests block on their workers' pipes, so the server needs a thread of its own.

use std::{collections::HashMap, time::Duration};

use hames::{Awaiting, RunEvent, RunStop, Session};
use hames_eval::{FauxServer, Turn};
use hames_store::SqlStore;

use crate::{
    shop::{Shop, calls, pending, plan, results},
    worker::{Job, Setup, Worker, serve_if_asked},
};

#[derive(Clone, Copy)]
enum On {
    Sqlite,
    Postgres,
}

struct Site {
    shop: Shop,
    server: FauxServer,
    setup: Setup,
}

impl Site {
    async fn new(on: On, lease_ms: u64, turns: impl IntoIterator<Item = Turn>) -> Self {
        let (shop, server) = (Shop::new(), FauxServer::start(plan(turns)).await.unwrap());
        let store = match on {
            On::Sqlite => shop.folder().join("db").display().to_string(),
            On::Postgres => std::env::var("HAMES_TEST_POSTGRES").expect("use .ci/postgres"),
        };
        let (lease, folder) = (Duration::from_millis(lease_ms), shop.folder().into());
        Self { setup: Setup { store, lease, server: server.url(), folder }, shop, server }
    }

    /// A job on a session that no other test has.
    fn job(&self, number: usize) -> Job {
        Job { key: format!("{}/{number}", self.shop.folder().display()), ..Job::default() }
    }

    async fn store(&self) -> SqlStore {
        SqlStore::open(&self.setup.store).await.unwrap()
    }

    async fn session(&self, job: &Job) -> Session {
        Session::open(self.store().await, &job.key).await.unwrap()
    }

    /// How many calls of tools other than the idempotent ones ran, having checked that none ran twice.
    fn single_effects(&self) -> usize {
        assert_eq!(self.server.rejections(), []);
        let mut runs = HashMap::new();
        for effect in self.shop.effects() {
            if !["look", "save"].contains(&&*effect.tool) {
                assert_eq!(runs.insert(effect.key.clone(), effect), None, "it ran twice");
            }
        }
        runs.len()
    }
}

async fn a_pause_outlives_its_process(on: On) {
    let site = Site::new(on, 15_000, [calls(["note", "ship", "pay", "pay"]).thinking("Hm.")]).await;
    let job = site.job(0);

    let paused = Worker::once(&site.setup, &job);
    assert_eq!(paused.stop, RunStop::Paused);
    assert_eq!(site.shop.tools_run(), ["note", "ship"]);
    let [ship, first, second] = &paused.pending[..] else { panic!("{:?}", paused.pending) };
    assert!(matches!(&ship.awaiting, Awaiting::Result { ticket } if ticket["parcel"] == 7));

    let mut worker = Worker::start(&site.setup);
    worker.give(&Job { deliver: vec![ship.call.id], approve: vec![first.call.id], ..job.clone() });
    let halfway = loop {
        match worker.event() {
            RunEvent::RunEnd { result } => break result,
            event => assert!(!matches!(event, RunEvent::ApprovalRequested { .. }), "asked again"),
        }
    };
    assert_eq!((halfway.stop, halfway.pending), (RunStop::Paused, vec![second.clone()]));
    worker.give(&Job { approve: vec![second.call.id], ..job.clone() });
    assert_eq!(worker.result().answer(), Ok("Done.".into()));

    assert_eq!(site.shop.tools_run(), ["note", "ship", "pay", "pay"]);
    let paid: Vec<_> = site.shop.effects().drain(2..).map(|effect| effect.input).collect();
    assert_eq!([&paid[0], &paid[1]], [&*first.call.input, &*second.call.input]);
    assert!(paid[0]["quote"].is_u64());
    assert_eq!(
        results(&site.session(&job).await),
        ["note done", "arrived", "pay done", "pay done"]
    );
    assert_eq!((site.server.request_count(), site.server.rejections()), (2, vec![]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_pause_outlives_its_process_on_sqlite() {
    serve_if_asked().await;
    a_pause_outlives_its_process(On::Sqlite).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_pause_outlives_its_process_on_postgres() {
    a_pause_outlives_its_process(On::Postgres).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_session_completes_through_a_hundred_kills() {
    let turn = || calls(["look", "look", "note", "save", "note"]);
    let site = Site::new(On::Sqlite, 20, [turn(), turn(), turn()]).await;
    let mut random = fastrand::Rng::with_seed(5);
    let (mut kills, mut sessions, mut unknown, mut known) = (0, 0, 0, 0);
    while kills < 100 {
        assert!(sessions < 200, "the kills come too late");
        let job = Job { patient: true, ..site.job(sessions) };
        for _ in 0..4 {
            let mut worker = Worker::start(&site.setup);
            worker.give(&job);
            let (events, micros) = (random.usize(1..30), random.u64(0..1500));
            _ = (0..events).any(|_| matches!(worker.event(), RunEvent::RunEnd { .. }));
            std::thread::sleep(Duration::from_micros(micros));
            drop(worker);
            // A kill after the run's end does not count.
            if site.session(&job).await.last_stop().is_some() {
                break;
            }
            kills += 1;
        }
        assert_eq!(Worker::once(&site.setup, &job).answer(), Ok("Done.".into()));
        let results = results(&site.session(&job).await);
        let count = |start| results.iter().filter(|result| result.starts_with(start)).count();
        assert_eq!((results.len(), count("look done"), count("save done")), (15, 6, 3));
        assert_eq!(count("note done") + count("Outcome unknown"), 6);
        known += count("note done");
        unknown += count("Outcome unknown");
        sessions += 1;
    }
    println!("{kills} kills in {sessions} sessions left {unknown} calls of unknown outcome");
    assert!((known..=known + unknown).contains(&site.single_effects()));
}

/// Two workers get the same approval at once. Returns how often one of them was turned away.
async fn race(site: &Site, rounds: usize) -> usize {
    // They also open the database at once.
    let mut workers = [Worker::start(&site.setup), Worker::start(&site.setup)];
    let (store, agent, mut contested) = (site.store().await, site.setup.agent(), 0);
    for round in 0..rounds {
        let job = site.job(round);
        let session = Session::open(store.clone(), &job.key).await.unwrap();
        assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
        let job = Job { approve: pending::<1>(&session).into(), ..job };

        workers.reverse();
        workers.iter_mut().for_each(|worker| worker.give(&job));
        let stops = workers.each_mut().map(|worker| worker.result().stop);

        contested += usize::from(stops.iter().any(|stop| *stop != RunStop::Completed));
        // With a very short lease, each can take it from the other.
        if !stops.contains(&RunStop::Completed) {
            assert!(site.setup.lease < Duration::from_secs(1), "{stops:?}");
            workers[0].give(&Job { patient: true, ..job.clone() });
            assert_eq!(workers[0].result().stop, RunStop::Completed);
        }
        assert_eq!(results(&Session::open(store.clone(), &job.key).await.unwrap()).len(), 2);
    }
    contested
}

async fn each_effect_of_a_race_happens_once(on: On, rounds: usize) {
    let site = Site::new(on, 30_000, [calls(["pay", "note"])]).await;
    let contested = race(&site, rounds).await;
    println!("in {contested} of {rounds} races a worker found the session busy");
    assert!(contested > 0);
    assert_eq!((site.single_effects(), site.server.request_count()), (2 * rounds, 2 * rounds));

    let site = Site::new(on, 1, [calls(["pay", "note"])]).await;
    race(&site, rounds / 4).await;
    assert!(site.single_effects() > 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn each_effect_of_a_race_happens_once_on_sqlite() {
    each_effect_of_a_race_happens_once(On::Sqlite, 40).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn each_effect_of_a_race_happens_once_on_postgres() {
    each_effect_of_a_race_happens_once(On::Postgres, 200).await;
}

/// A site, and a worker that is in the middle of `hold`.
async fn holding(on: On) -> (Site, Worker) {
    let site = Site::new(on, 500, [calls(["hold", "note"])]).await;
    let mut worker = Worker::start(&site.setup);
    worker.give(&site.job(0));
    site.shop.until_run("hold").await;
    (site, worker)
}

async fn take_over(site: &Site) {
    let job = Job { patient: true, ..site.job(0) };
    assert_eq!(Worker::once(&site.setup, &job).stop, RunStop::Completed);
    assert!(results(&site.session(&job).await)[0].starts_with("Outcome unknown"));
    assert_eq!(site.shop.tools_run(), ["hold", "note"]);
}

async fn a_dead_worker_is_replaced(on: On) {
    let (site, worker) = holding(on).await;
    drop(worker);
    take_over(&site).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_dead_worker_is_replaced_on_sqlite() {
    a_dead_worker_is_replaced(On::Sqlite).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_dead_worker_is_replaced_on_postgres() {
    a_dead_worker_is_replaced(On::Postgres).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_worker_that_was_replaced_starts_nothing_more_on_postgres() {
    let (site, mut frozen) = holding(On::Postgres).await;
    frozen.signal("STOP");
    take_over(&site).await;
    let journal = site.session(&site.job(0)).await.export().await.unwrap();

    site.shop.let_go();
    frozen.signal("CONT");

    assert!(matches!(frozen.result().stop, RunStop::StoreFailed { .. }));
    assert_eq!((site.single_effects(), site.server.request_count()), (2, 2));
    assert_eq!(site.session(&site.job(0)).await.export().await.unwrap(), journal);
}
