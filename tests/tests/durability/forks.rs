//! Forking and moving sessions.

use hames::{Input, RunStop, Session, seams::ops::SessionStore, session::SessionError};
use hames_eval::store::MemoryStore;

use crate::shop::{Shop, calls, pending, results};

#[tokio::test]
async fn a_fork_from_any_point_repeats_no_effect() {
    let (shop, session) = (Shop::new(), Session::open(MemoryStore::new(), "s").await.unwrap());
    let agent = shop.agent([calls(["save", "nest", "spawn", "delegate", "pay"])]);
    let mut result = agent.run(&session, "Go").await;
    let mut answered = Vec::new();
    while let Some(next) = result.pending.first().map(|pending| pending.call.id) {
        answered.push(next);
        result = agent.run(&session, Input::resume().approve(next)).await;
    }
    assert_eq!((result.stop, answered.len()), (RunStop::Completed, 3));

    let after = Shop::new();
    let agent = after.agent([]);
    for len in 0..=session.record_count() {
        let fork = session.fork(len).await.unwrap();
        assert_eq!(fork.pending(), [], "after {len} records");
        assert_ne!(fork.last_stop(), Some(RunStop::Paused), "after {len} records");
        let answers = answered.iter().fold(Input::resume(), |input, call| input.approve(*call));
        assert_eq!(agent.run(&fork, answers).await.unused_answers, answered);
        assert_eq!(agent.run(&fork, "And now?").await.stop, RunStop::Completed);
        assert_eq!(results(&fork).len(), fork.identity().tool_calls.len());
    }
    assert_eq!(after.effects(), []);
    let past = session.fork(session.record_count() + 1).await;
    assert!(matches!(past, Err(SessionError::PastEnd { .. })));
}

#[tokio::test]
async fn a_fork_has_its_own_idempotency_keys() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["save"])]);
    for fork in [session.fork(1).await.unwrap(), session.fork(1).await.unwrap()] {
        assert_eq!(agent.run(&fork, "Go").await.stop, RunStop::Completed);
    }
    assert_ne!(shop.effects()[0].key, shop.effects()[1].key);
}

#[tokio::test]
async fn a_paused_session_moves_to_an_empty_place_in_a_store() {
    let (shop, session, store) = (Shop::new(), Session::new(), MemoryStore::new());
    let agent = shop.agent([calls(["note", "pay"])]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let text = session.export().await.unwrap();
    let save = async |key| Session::import(&text).unwrap().save_to(store.clone(), key).await;

    save("s").await.unwrap();
    assert!(matches!(save("s").await, Err(SessionError::Exists)));
    store.lease(&"held".into(), "another").await.unwrap();
    assert!(matches!(save("held").await, Err(SessionError::Busy)));

    let moved = Session::open(store, "s").await.unwrap();
    assert_eq!(moved.export().await.unwrap(), text);
    let [pay] = pending(&moved);
    assert_eq!(agent.run(&moved, Input::resume().approve(pay)).await.stop, RunStop::Completed);
    assert_eq!(shop.tools_run(), ["note", "pay"]);
}
