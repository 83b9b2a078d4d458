//! Two workers on one session, on a simulated clock.

use std::time::Duration;

use hames::{Agent, Input, RunResult, RunStop, Session, session::SessionError};
use hames_eval::store::MemoryStore;
use tokio::task::JoinHandle;

use crate::shop::{Shop, calls, results};

struct Rivals {
    shop: Shop,
    store: MemoryStore,
    agent: Agent,
    first: Session,
    second: Session,
}

/// The first worker is in the middle of `hold`. The second loaded the session before that.
async fn rivals() -> (Rivals, JoinHandle<RunResult>) {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    let agent = shop.agent([calls(["hold", "note"])]);
    let first = Session::open(store.clone(), "s").await.unwrap();
    let second = Session::open(store.clone(), "s").await.unwrap();
    let running = agent.run(&first, "Go").detach();
    shop.until_run("hold").await;
    (Rivals { shop, store, agent, first, second }, running)
}

#[tokio::test(start_paused = true)]
async fn a_live_worker_keeps_its_lease_and_the_next_sees_its_work() {
    let (Rivals { shop, agent, first, second, .. }, running) = rivals().await;
    tokio::time::sleep(Duration::from_secs(40)).await;

    let refused = agent.run(&second, "Me too").await;
    assert_eq!((refused.stop, refused.undelivered), (RunStop::Busy, vec!["Me too".into()]));
    assert!(matches!(second.edit(|_| ()).await, Err(SessionError::Busy)));

    shop.let_go();
    assert_eq!(running.await.unwrap().stop, RunStop::Completed);
    for (session, prompt) in [(&second, "Me too"), (&first, "And me")] {
        assert_eq!(agent.run(session, prompt).await.stop, RunStop::Completed);
    }
    assert_eq!(first.identity().user_words, ["Go", "Me too", "And me"]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_was_replaced_starts_nothing_more() {
    // After 6 s it has also renewed the lease that the other gave back.
    for absence in [0, 6] {
        let (Rivals { shop, store, agent, first, second }, running) = rivals().await;
        store.expire("s");
        assert_eq!(agent.run(&second, Input::resume()).await.stop, RunStop::Completed);
        let saved = store.records("s");

        tokio::time::sleep(Duration::from_secs(absence)).await;
        shop.let_go();

        assert!(matches!(running.await.unwrap().stop, RunStop::StoreFailed { .. }));
        assert_eq!(store.records("s"), saved);
        assert_eq!(agent.run(&first, Input::resume()).await.stop, RunStop::Completed);
        assert_eq!(results(&first), results(&second));
        assert_eq!(shop.tools_run(), ["hold", "note"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_finds_its_lease_taken_cancels_its_tools() {
    use hames::seams::ops::SessionStore;
    let (Rivals { shop, store, .. }, running) = rivals().await;
    store.expire("s");
    store.lease(&"s".into(), "another").await.unwrap();

    let stop = tokio::time::timeout(Duration::from_secs(10), running).await.unwrap().unwrap().stop;

    assert!(matches!(stop, RunStop::StoreFailed { message } if message.contains("lease")));
    assert_eq!(shop.tools_run(), ["hold"]);
}
