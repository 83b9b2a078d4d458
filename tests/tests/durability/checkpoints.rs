//! Opening costs the window and not the history, and a checkpoint is never more than a short cut.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use hames::{
    Media,
    compaction::READ_BACK,
    prelude::*,
    protocol::{Request, Role},
    seams::ops::{SessionRef, SessionStore, StoreError},
};
use hames_eval::{FauxAdapter, Script, Turn, store::MemoryStore};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use crate::{
    fixture::Till,
    shop::{Shop, builder, results},
};

/// Counts the bytes that are loaded.
#[derive(Clone, Default)]
struct Metered(MemoryStore, Arc<AtomicUsize>);

impl SessionStore for Metered {
    async fn load(
        &self,
        at: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        self.0
            .load(at, from, limit)
            .await
            .inspect(|lines| _ = self.1.fetch_add(lines.concat().len(), SeqCst))
    }

    async fn append(
        &self,
        at: &SessionRef,
        holder: &str,
        seq: u64,
        lines: &[String],
    ) -> Result<(), StoreError> {
        self.0.append(at, holder, seq, lines).await
    }

    async fn lease(&self, at: &SessionRef, holder: &str) -> Result<Duration, StoreError> {
        self.0.lease(at, holder).await
    }

    async fn release(&self, at: &SessionRef, holder: &str) -> Result<(), StoreError> {
        self.0.release(at, holder).await
    }

    async fn save_checkpoint(
        &self,
        at: &SessionRef,
        holder: &str,
        text: &str,
    ) -> Result<(), StoreError> {
        self.0.save_checkpoint(at, holder, text).await
    }

    async fn load_checkpoint(&self, at: &SessionRef) -> Result<Option<String>, StoreError> {
        self.0
            .load_checkpoint(at)
            .await
            .inspect(|text| _ = self.1.fetch_add(text.as_ref().map_or(0, String::len), SeqCst))
    }
}

/// Calls the tool that the prompt names, and then answers.
fn obedient() -> FauxAdapter {
    let script = Script::from_fn(|request: &Request| {
        let last = request.messages.last().unwrap();
        match last.text().split_once(' ') {
            Some(("call", tool)) if last.role() == Role::User => {
                Turn::new().thinking("Hm.").call(tool, json!({"fill": "0123456789"}))
            }
            _ => "Done.".into(),
        }
    });
    FauxAdapter::new(script).keep_requests(1).capabilities(|it| it.context_window = 8_000)
}

#[tokio::test]
async fn opening_loads_no_more_at_ten_times_the_history() {
    let (shop, store) = (Shop::new(), Metered::default());
    let agent = builder(obedient(), shop.folder()).build().unwrap();
    let mut most = [0, 0];
    for turn in 0..500 {
        let session = Session::open(store.clone(), "s").await.unwrap();
        let photo = Message::from(Media::new("image/png", vec![7; 5_000]));
        agent
            .run(&session, if turn % 2 == 0 { photo } else { "call look".into() })
            .await
            .answer()
            .unwrap();
        let part = &mut most[usize::from(turn >= 50)];
        *part = store.1.swap(0, SeqCst).max(*part);
    }

    assert!(
        most[1] < 2 * most[0] && most[1] < store.0.records("s").concat().len() / 20,
        "{most:?}"
    );
}

#[tokio::test]
async fn a_checkpoint_that_is_damaged_or_of_another_session_or_release_is_ignored() {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    let agent = builder(obedient(), shop.folder()).build().unwrap();
    let mut saved = Vec::new();
    for key in ["s", "other"] {
        let session = Session::open(store.clone(), key).await.unwrap();
        agent.run(&session, key.repeat(20_000 / key.len())).await.answer().unwrap();
        saved
            .push((session.messages(), store.load_checkpoint(&key.into()).await.unwrap().unwrap()));
    }
    let [(messages, own), (_, others)] = &saved[..] else { panic!() };
    let damaged = own.replace(r#""agent":null"#, r#""agent":"forged""#);
    let written_by = |release: &str| {
        let json = damaged.split_once(' ').unwrap().1;
        let sum = crc32fast::hash(release.as_bytes()) ^ crc32fast::hash(json.as_bytes());
        format!("{sum:08x} {json}")
    };
    let believed = written_by(env!("CARGO_PKG_VERSION"));
    let at = &"s".into();
    store.lease(at, "test").await.unwrap();

    for text in ["", "{}", &own[..own.len() / 2], others, &damaged, &written_by("9"), &believed] {
        store.save_checkpoint(at, "test", text).await.unwrap();

        let opened = Session::open(store.clone(), "s").await.unwrap();
        assert_eq!(opened.messages(), *messages);
        // Only the last is believed, which shows that checkpoints are read.
        assert_eq!(opened.agent().is_some(), text == believed);
    }
}

#[tokio::test]
async fn a_page_of_a_large_result_is_read_without_the_rest() {
    #[tool]
    async fn dump() -> String {
        (0..400_000).map(|number| format!("{number}é€ ")).collect()
    }
    let whole: String = (0..400_000).map(|number| format!("{number}é€ ")).collect();
    let (store, agent) = (Metered::default(), |turns: Vec<Turn>| {
        Agent::builder(FauxAdapter::new(turns.into_iter().collect::<Script>()))
            .tool(dump)
            .build()
            .unwrap()
    });
    let session = Session::open(store.clone(), "s").await.unwrap();
    agent(vec![Turn::new().call("dump", json!({})), "Done.".into()])
        .run(&session, "Go")
        .await
        .answer()
        .unwrap();
    let said = session.conversation(None, 3).await.unwrap().remove(2);
    assert!(
        said.message.text() == whole
            && results(&session)[0].contains(&format!("of {} bytes shown", whole.len()))
    );

    for offset in [0, 65_535, 65_540, 2_000_000, whole.len() - 50] {
        let offset = whole.floor_char_boundary(offset);
        let reads = Turn::new().call(READ_BACK, json!({"id": said.id, "offset": offset}));
        store.1.store(0, SeqCst);

        let session = Session::open(store.clone(), "s").await.unwrap();
        agent(vec![reads, "Done.".into()]).run(&session, "More").await.answer().unwrap();

        let page = results(&session).pop().unwrap();
        let text = page.rsplit_once('\n').unwrap().0;
        assert!(!text.is_empty() && whole[offset..].starts_with(text), "{offset}");
        assert!(store.1.load(SeqCst) < whole.len() / 8, "{offset}");
    }
    let finds = Turn::new().call(READ_BACK, json!({"query": "399998é"}));
    agent(vec![finds, "Done.".into()]).run(&session, "More").await.answer().unwrap();
    assert!(results(&session).pop().unwrap().starts_with(&format!("[id {} offset ", said.id)));
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Call(&'static str),
    Paste(usize),
    Answer,
    Signal,
    Note,
    Condense,
    Rewind(usize),
    Erase(usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => prop::sample::select(vec!["look", "note", "pay", "ship", "nest", "delegate", "spawn"]).prop_map(Step::Call),
        4 => (1..60_000_usize).prop_map(Step::Paste),
        4 => prop::sample::select(vec![Step::Answer, Step::Answer, Step::Signal, Step::Note, Step::Condense]),
        1 => (0..9_usize).prop_map(Step::Rewind),
        1 => (0..9_usize).prop_map(Step::Erase),
    ]
}

async fn take(step: Step, agent: &Agent, session: &Session) {
    let id = async |place: usize| {
        session.conversation(None, 999).await.unwrap().iter().rev().nth(place).map_or(0, |it| it.id)
    };
    let answer = |input: Input, it: &hames::Pending| {
        input.approve(it.call.id).deliver(it.call.id, "Arrived.")
    };
    let input = match step {
        Step::Call(tool) => Input::new(format!("call {tool}")),
        Step::Paste(bytes) => "p".repeat(bytes).into(),
        Step::Answer => session.pending().iter().fold(Input::resume(), answer),
        Step::Signal => Input::signal("timer", "Ding"),
        Step::Note => {
            return drop(
                session
                    .edit(|it| {
                        (it.record_decision("Tea."), it.update_state(|till: &mut Till| till.0 += 1))
                    })
                    .await,
            );
        }
        Step::Condense => return drop(session.edit(|it| it.condense(.., "So far.")).await),
        Step::Rewind(place) => return drop(session.rewind(id(place).await).await),
        Step::Erase(place) => return drop(session.erase(id(place).await).await),
    };
    _ = agent.run(session, input).await;
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn opening_from_a_checkpoint_equals_replaying_from_the_start(steps in prop::collection::vec(step(), 8..24)) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
            let (shop, store, model) = (Shop::new(), MemoryStore::new(), obedient());
            let agent = builder(model.clone(), shop.folder()).build().unwrap();
            let observe = |it: &Session| {
                (it.messages(), it.identity(), it.pending(), it.usage(), it.last_stop(), it.state::<Till>(), it.record_count())
            };
            let open = async || (Session::open(store.clone(), "s").await.unwrap(), Session::import(&store.records("s").join("\n")).unwrap());
            for step in [Step::Paste(20_000)].into_iter().chain(steps) {
                let (session, _) = open().await;
                take(step, &agent, &session).await;

                let (opened, replayed) = open().await;
                assert_eq!(observe(&opened), observe(&replayed));
                assert_eq!(observe(&opened), observe(&session));
            }
            assert!(store.load_checkpoint(&"s".into()).await.unwrap().is_some());
            let ((opened, replayed), mut requests) = (open().await, Vec::new());
            for session in [opened, replayed] {
                let stop = agent.run(&session, "Hello").await.stop;
                assert!(!stop.is_failure(), "{stop}");
                requests.push(model.last_request().unwrap().messages);
            }
            assert_eq!(requests[0], requests[1]);
        });
    }
}
