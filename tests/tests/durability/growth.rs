//! A long session costs no more for each turn, and reloading it changes no request.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use hames::{MicroCompactPolicy, RunStop, Session, protocol::Dialect, seams::ops::SessionRef};
use hames_eval::{FauxAdapter, FauxServer, Script, Turn, store::MemoryStore};
use serde_json::json;

use crate::{
    shop::{Shop, builder, calls, plan},
    stores::{Fate, Fickle},
};

#[tokio::test]
async fn bytes_per_turn_stay_level_and_cleared_bodies_stay_in_the_store() {
    const TURNS: usize = 1000;
    let (shop, store, asked) = (Shop::new(), MemoryStore::new(), AtomicUsize::new(0));
    let script = Script::from_fn(move |_| match asked.fetch_add(1, Relaxed) {
        TURNS => "Done.".into(),
        n => Turn::new().call("look", json!({ "fill": format!("body{n:04}") })),
    });
    let model = FauxAdapter::new(script).capabilities(|it| it.context_window = 16_000);
    let agent = builder(model.keep_requests(1), shop.folder()).max_turns(2000).build().unwrap();
    let written = Arc::new(std::sync::Mutex::new(vec![0]));
    let tally = written.clone();
    let counted = Fickle::new(&store, move |_, text| {
        let mut turns = tally.lock().unwrap();
        *turns.last_mut().unwrap() += text.len();
        turns.extend(text.contains(r#""finished""#).then_some(0));
        Fate::Kept
    });
    let live = Session::open(counted, "s").await.unwrap();
    assert_eq!(agent.run(&live, "Go").await.stop, RunStop::Completed);

    let mean = |from: usize| written.lock().unwrap()[from..][..100].iter().sum::<usize>() / 100;
    let (early, late) = (mean(100), mean(TURNS - 100));
    println!("bytes per turn: {early} in turns 100-200, {late} in turns 900-1000");
    assert!(late <= early + early / 50, "{early} grew to {late}");

    // `Debug` prints all that a session holds.
    let reloaded = Session::open(store, "s").await.unwrap();
    for session in [&live, &reloaded] {
        let held = format!("{session:?}").matches(" doneBODY").count();
        assert!((1..40).contains(&held), "{held} bodies are in memory");
    }
    assert_eq!(reloaded.messages(), live.messages());
    assert_eq!(reloaded.export().await.unwrap().matches(" doneBODY").count(), TURNS);
}

#[tokio::test]
async fn a_reloaded_session_sends_the_same_bytes() {
    let look = |fill: &str| Turn::new().thinking("Hm.").call("look", json!({ "fill": fill }));
    let odd = r#"{ "z": 1e2,  "a": 0.1234567890123456789, "é": "\u00e9\u0000" }"#;
    for dialect in
        [Dialect::Anthropic, Dialect::OpenAiChat, Dialect::OpenAiResponses, Dialect::Gemini]
    {
        let turns = [look("a"), look("b"), look("c"), look("").raw_call("note", odd)];
        let (shop, server) = (Shop::new(), FauxServer::start(plan(turns)).await.unwrap());
        let policy = MicroCompactPolicy { every_turn: true, keep_recent: 3, ..Default::default() };
        let agent = || builder(server.model(dialect).unwrap(), shop.folder()).compaction(policy);
        let (first, store) = (agent().build().unwrap(), MemoryStore::new());
        let live = Session::open(store.clone(), "s").await.unwrap();
        assert_eq!(first.run(&live, "Go").await.stop, RunStop::Completed);
        let copy = Session::import(&store.records("s").join("\n")).unwrap();
        copy.save_to(store.clone(), "copy").await.unwrap();

        assert_eq!(first.run(&live, "More").await.stop, RunStop::Completed);
        let reloaded = Session::open(store, "copy").await.unwrap();
        let second = agent().build().unwrap();
        assert_eq!(second.run(&reloaded, "More").await.stop, RunStop::Completed);

        let [.., from_live, from_reloaded] = &server.received()[..] else { panic!() };
        assert!(from_live.body.contains("[cleared: "), "{dialect:?}");
        assert_eq!(from_live.body, from_reloaded.body, "{dialect:?}");
        assert_eq!(server.rejections(), []);
    }
}

#[tokio::test]
async fn the_affinity_reaches_the_store_and_the_provider() {
    let (shop, server) = (Shop::new(), FauxServer::start(plan([calls(["note"])])).await.unwrap());
    let agent = builder(server.model(Dialect::OpenAiResponses).unwrap(), shop.folder());
    let at = SessionRef::new("s").with_affinity("team-7");
    let store = Fickle::new(&MemoryStore::new(), |at, _| match at.affinity.as_deref() {
        Some("team-7") => Fate::Kept,
        _ => Fate::Refused,
    });

    let result = agent.build().unwrap().run(&Session::open(store, at).await.unwrap(), "Go").await;

    assert_eq!((result.stop, server.request_count()), (RunStop::Completed, 2));
    assert!(server.received().iter().all(|it| it.body.contains(r#""prompt_cache_key":"team-7""#)));
}
