//! A `Session` value that is stale, shared or dropped at a bad moment.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use hames::{
    hooks::Stopped,
    journal::JournalError,
    prelude::*,
    seams::ops::{SessionRef, SessionStore, StoreError},
    session::SessionError,
};
use hames_eval::{FauxAdapter, Turn, store::MemoryStore};
use hames_store::SqlStore;
use serde_json::json;

use crate::shop::{Shop, builder, calls, pending, plan, results};

async fn sqlite(shop: &Shop) -> SqlStore {
    SqlStore::open(shop.folder().join("sessions.db")).await.unwrap()
}

#[tokio::test]
async fn a_handle_to_a_deleted_or_replaced_session_fails_and_changes_nothing() {
    // The key is left empty, or is used for a journal that is as long as the old one, or longer.
    for new_prompts in 0..3 {
        let shop = Shop::new();
        let (store, model) = (sqlite(&shop).await, FauxAdapter::new(plan([calls(["pay"])])));
        let agent = builder(model.clone(), shop.folder()).build().unwrap();
        let old = Session::open(store.clone(), "s").await.unwrap();
        assert_eq!(agent.run(&old, "My secret").await.stop, RunStop::Paused);
        let [pay] = pending(&old);
        store.delete("s").await.unwrap();
        let new = Session::open(store.clone(), "s").await.unwrap();
        for _ in 0..new_prompts {
            _ = agent.run(&new, "Another's words").await;
        }
        let (stored, requests) =
            (store.load(&"s".into(), 0, 99).await.unwrap(), model.request_count());

        for input in [Input::resume().approve(pay), Input::new("More")] {
            let stop = agent.run(&old, input).await.stop;
            assert!(stop.to_string().contains("deleted or replaced"), "{stop}");
        }
        assert!(matches!(
            old.edit(|it| it.record_decision("x")).await,
            Err(SessionError::Replaced)
        ));
        assert!(matches!(old.export().await, Err(SessionError::Replaced)));
        assert!(matches!(old.fork(2).await, Err(SessionError::Replaced)));

        assert_eq!((shop.effects(), model.request_count()), (vec![], requests));
        assert_eq!(store.load(&"s".into(), 0, 99).await.unwrap(), stored);
        assert!(!agent.run(&new, "Go on").await.stop.is_failure());
    }
}

#[tokio::test]
async fn a_handle_fails_once_a_fork_of_its_session_has_taken_its_key() {
    let shop = Shop::new();
    let (store, agent) = (sqlite(&shop).await, shop.agent([]));
    let old = Session::open(store.clone(), "s").await.unwrap();
    agent.run(&old, "Go").await.answer().unwrap();
    let fork = old.fork(2).await.unwrap();
    agent.run(&fork, "Otherwise").await.answer().unwrap();
    store.delete("s").await.unwrap();
    fork.save_to(store, "s").await.unwrap();

    assert!(matches!(old.edit(|_| ()).await, Err(SessionError::Replaced)));
}

#[tokio::test(start_paused = true)]
async fn on_stop_can_edit_its_session_and_cannot_hang_by_running_it() {
    struct Note(Session);
    impl Hook for Note {
        async fn on_stop(&self, end: Stopped<'_>) -> HookResult<()> {
            assert_eq!(end.run.agent().run(&self.0, "Again").await.stop, RunStop::Busy);
            Ok(self.0.edit(|notes| notes.record_decision("Noted.")).await?)
        }
    }
    let (store, start) = (MemoryStore::new(), tokio::time::Instant::now());
    for session in [Session::new(), Session::open(store.clone(), "s").await.unwrap()] {
        let input = Input::new("Go").hook(Note(session.clone()));

        let result = Shop::new().agent([]).run(&session, input).await;

        assert_eq!((result.stop, start.elapsed()), (RunStop::Completed, Duration::ZERO));
        assert_eq!(session.identity().decisions, ["Noted."]);
    }
    assert_eq!(Session::open(store, "s").await.unwrap().identity().decisions, ["Noted."]);
}

/// A store whose every answer takes 10 ms to come back.
#[derive(Clone)]
struct Distant(MemoryStore);

async fn later<T>(answer: T) -> T {
    tokio::time::sleep(Duration::from_millis(10)).await;
    answer
}

impl SessionStore for Distant {
    async fn load(
        &self,
        at: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        later(self.0.load(at, from, limit).await).await
    }

    async fn append(
        &self,
        at: &SessionRef,
        holder: &str,
        seq: u64,
        lines: &[String],
    ) -> Result<(), StoreError> {
        later(self.0.append(at, holder, seq, lines).await).await
    }

    async fn lease(&self, at: &SessionRef, holder: &str) -> Result<Duration, StoreError> {
        later(self.0.lease(at, holder).await).await
    }

    async fn release(&self, at: &SessionRef, holder: &str) -> Result<(), StoreError> {
        later(self.0.release(at, holder).await).await
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_is_dropped_at_any_point_gives_the_lease_back() {
    for ms in (5..80).step_by(10) {
        let store = Arc::new(Distant(MemoryStore::new()));
        let session = Session::open(store.clone(), "s").await.unwrap();
        let edit = session.edit(|notes| notes.record_decision("Noted."));

        _ = tokio::time::timeout(Duration::from_millis(ms), edit).await;
        tokio::time::sleep(Duration::from_millis(100)).await;

        let other = Session::open(store, "s").await.unwrap();
        assert_eq!(Shop::new().agent([]).run(&other, "Go").await.stop, RunStop::Completed, "{ms}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn an_async_tool_that_blocks_its_thread_keeps_the_lease_and_its_result() {
    const TERM: Duration = Duration::from_secs(2);
    let shop = Shop::new();
    let path = shop.folder().join("sessions.db");
    // It blocks for two terms, and then has another process's view of the lease taken on another runtime.
    let block = FnTool::with_schema("block", "", json!({"type": "object"}), move |_, _| {
        let path = path.clone();
        async move {
            std::thread::sleep(2 * TERM);
            let rival =
                async { SqlStore::open(path).await.unwrap().lease(&"s".into(), "rival").await };
            let runtime =
                || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let taken =
                std::thread::scope(|it| it.spawn(|| runtime().block_on(rival)).join().unwrap());
            Ok(format!("taken: {}", taken.is_ok()))
        }
    });
    let agent =
        Agent::builder(FauxAdapter::new(plan([calls(["block"])]))).tool(block).build().unwrap();
    let session = Session::open(sqlite(&shop).await.with_lease(TERM), "s").await.unwrap();

    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Completed);

    assert_eq!(results(&session), ["taken: false"]);
}

#[tokio::test]
async fn a_read_only_call_runs_again_after_a_crash_unless_it_had_started_a_write() {
    for (nested, runs) in [(None, 2), (Some("look"), 2), (Some("note"), 1)] {
        let (shop, count) = (Shop::new(), Arc::new(AtomicUsize::new(0)));
        let counter = count.clone();
        let read = FnTool::with_schema(
            "read",
            "",
            json!({"type": "object"}),
            move |_, context: ToolContext| {
                counter.fetch_add(1, SeqCst);
                async move {
                    if let Some(tool) = nested {
                        context.call(tool, json!({})).await;
                    }
                    Ok("was read")
                }
            },
        );
        let model = FauxAdapter::new(plan([Turn::new().call("read", json!({}))]));
        let (agent, whole) =
            (builder(model, shop.folder()).tool(read.read_only()).build().unwrap(), Session::new());
        agent.run(&whole, "Go").await.answer().unwrap();
        let journal = whole.export().await.unwrap();
        let kept: Vec<_> = journal.lines().take_while(|line| !line.contains("was read")).collect();
        let session = Session::import(&kept.join("\n")).unwrap();

        agent.run(&session, Input::resume()).await.answer().unwrap();

        assert_eq!((count.load(SeqCst), results(&session) == ["was read"]), (runs, runs == 2));
    }
}

#[tokio::test]
async fn an_entry_stop_source_or_part_of_a_newer_kind_reads_as_newer() {
    let session = Session::new();
    Shop::new().agent([]).run(&session, "Go").await.answer().unwrap();
    let journal = session.export().await.unwrap();

    for kind in ["\"run_started\"", "\"requested\"", "\"completed\"", "\"prompt\"", "\"text\","] {
        let newer = journal.replacen(kind, &kind.replacen('"', "\"future_", 1), 1);

        assert!(matches!(Session::import(&newer), Err(JournalError::Newer { .. })), "{kind}");
    }
}
