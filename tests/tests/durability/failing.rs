//! A store that fails stops the run before its next side effect, and the session can be resumed.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use hames::{Agent, Input, RunStop, Session};
use hames_eval::{FauxAdapter, store::MemoryStore};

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

/// A store that goes down at the first append with `word` in it, until the flag is set.
fn down_at(store: &MemoryStore, word: &'static str, first: Fate) -> (Fickle, Arc<AtomicBool>) {
    let (mended, mut first) = (Arc::new(AtomicBool::new(false)), Some(first));
    let is_mended = mended.clone();
    let fickle = Fickle::new(store, move |_, text| match first {
        _ if is_mended.load(Relaxed) => Fate::Kept,
        None => Fate::Refused,
        Some(_) => first.take_if(|_| text.contains(word)).unwrap_or(Fate::Kept),
    });
    (fickle, mended)
}

#[tokio::test]
async fn what_the_user_said_and_the_store_did_not_take_is_handed_back() {
    let said = ["Go", "Faster", "And then"];
    // Steering that is queued at the start is written with the prompt.
    for (word, kept) in [("Go", 0), ("And then", 2)] {
        for reopens in [true, false] {
            let (shop, store) = (Shop::new(), MemoryStore::new());
            let agent = shop.agent(["First.".into()]);
            let (fickle, mended) = down_at(&store, word, Fate::Refused);
            let mut session = Session::open(fickle, "s").await.unwrap();
            let run = agent.run(&session, said[0]);
            run.handle().steer(said[1]).unwrap();
            run.handle().follow_up(said[2]).unwrap();

            let result = run.await;

            assert!(matches!(result.stop, RunStop::StoreFailed { .. }));
            let back: Vec<_> = result.undelivered.iter().map(|it| it.text()).collect();
            assert_eq!(back, said[kept..]);
            assert_eq!(session.identity().user_words, said[..kept]);

            mended.store(true, Relaxed);
            if reopens {
                session = Session::open(store.clone(), "s").await.unwrap();
            }
            for message in result.undelivered {
                agent.run(&session, message).await.answer().unwrap();
            }
            let session = Session::open(store, "s").await.unwrap();
            let texts = session.messages().into_iter().map(|it| it.text());
            assert_eq!(texts.filter(|it| said.contains(&&**it)).collect::<Vec<_>>(), said);
            assert_eq!(session.identity().user_words, said);
        }
    }
}

#[tokio::test]
async fn a_prompt_that_was_handed_back_is_never_sent() {
    let (model, store) = (FauxAdapter::new(["Done."]), MemoryStore::new());
    let agent = Agent::builder(model.clone()).build().unwrap();
    let (fickle, mended) = down_at(&store, "Go", Fate::Refused);
    let session = Session::open(fickle, "s").await.unwrap();
    assert_eq!(agent.run(&session, "Go").await.undelivered, ["Go".into()]);
    mended.store(true, Relaxed);

    assert_eq!(agent.run(&session, Input::resume()).await.stop, RunStop::ResultUnavailable);
    agent.run(&session, "Stay").await.answer().unwrap();

    assert_eq!(model.last_request().unwrap().messages.to_vec(), ["Stay".into()]);
}

#[tokio::test]
async fn a_prompt_that_was_saved_despite_an_error_is_not_handed_back() {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    let (fickle, _) = down_at(&store, "Go", Fate::KeptButReportedFailed);
    let session = Session::open(fickle, "s").await.unwrap();

    assert_eq!(shop.agent([]).run(&session, "Go").await.undelivered, []);

    assert_eq!(Session::open(store, "s").await.unwrap().identity().user_words, ["Go"]);
    // Its request was never sent, so nothing is missing.
    assert!(!session.usage().unknown);
}
