//! A store that fails stops the run before its next side effect, and the session can be resumed.

use hames::{Input, RunStop, Session};
use hames_eval::store::MemoryStore;

use crate::{
    shop::{Shop, calls, pending, results},
    stores::{Fate, Fickle},
};

const STARTS_SAVE: &[&str] = &[r#""tool":"save""#];

#[tokio::test(start_paused = true)]
async fn a_call_whose_start_was_not_saved_runs_only_on_resume() {
    for (fate, said) in [
        (Fate::Refused, "the disk is full"),
        (Fate::Hung, "no answer within 60s"),
        (Fate::Panicked, "the driver broke"),
    ] {
        let (shop, store) = (Shop::new(), MemoryStore::new());
        let agent = shop.agent([calls(["note", "save", "note"])]);
        let session = Session::open(Fickle::once(&store, STARTS_SAVE, fate), "s").await.unwrap();

        let stop = agent.run(&session, "Go").await.stop;
        assert!(matches!(&stop, RunStop::StoreFailed { message } if message.contains(said)));
        assert_eq!(shop.tools_run(), ["note"]);

        let session = Session::open(store, "s").await.unwrap();
        assert_eq!(agent.run(&session, Input::resume()).await.stop, RunStop::Completed);
        assert_eq!(shop.tools_run(), ["note", "save", "note"]);
    }
}

#[tokio::test]
async fn a_write_that_landed_despite_its_error_costs_nothing() {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    let agent = shop.agent([calls(["note"])]);
    let fickle = Fickle::once(&store, &[r#""tool":"note""#], Fate::KeptButReportedFailed);
    let session = Session::open(fickle, "s").await.unwrap();
    assert!(matches!(agent.run(&session, "Go").await.stop, RunStop::StoreFailed { .. }));

    let session = Session::open(store, "s").await.unwrap();
    assert_eq!(agent.run(&session, Input::resume()).await.stop, RunStop::Completed);

    assert_eq!(results(&session), ["note done"]);
    assert_eq!(shop.tools_run(), ["note"]);
}

#[tokio::test]
async fn a_result_that_could_not_be_saved_is_saved_by_the_next_run() {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    let agent = shop.agent([calls(["note"])]);
    let mut refusals = 0..3;
    let fickle = Fickle::new(&store, move |_, text| {
        if text.contains("note done") && refusals.next().is_some() {
            Fate::Refused
        } else {
            Fate::Kept
        }
    });
    let session = Session::open(fickle, "s").await.unwrap();
    assert!(matches!(agent.run(&session, "Go").await.stop, RunStop::StoreFailed { .. }));
    assert!(!store.records("s").concat().contains("note done"));

    assert_eq!(agent.run(&session, Input::resume()).await.stop, RunStop::Completed);

    assert_eq!(results(&Session::open(store, "s").await.unwrap()), ["note done"]);
}

#[tokio::test]
async fn a_child_goes_on_after_the_store_failed_under_it() {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    let agent = shop.agent([calls(["delegate"])]);
    let session = Session::open(Fickle::once(&store, &["note done"], Fate::Refused), "s");
    let session = session.await.unwrap();
    assert!(matches!(agent.run(&session, "Go").await.stop, RunStop::StoreFailed { .. }));

    assert_eq!(agent.run(&session, Input::resume()).await.stop, RunStop::Paused);
    let [pay] = pending(&session);
    assert_eq!(agent.run(&session, Input::resume().approve(pay)).await.stop, RunStop::Completed);

    assert_eq!(results(&session), ["Done."]);
    assert_eq!(shop.tools_run(), ["delegate", "note", "delegate", "delegate", "pay"]);
}
