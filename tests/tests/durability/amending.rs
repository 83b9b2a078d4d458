//! Importing, listing, rewinding and erasing.

use base64::prelude::{BASE64_STANDARD, Engine};
use hames::{
    Child, RunContext, Speaker,
    compaction::READ_BACK,
    prelude::*,
    protocol::{ErrorKind, Part, Role, ToolCall, ToolResult},
    seams::{
        knowledge::Injection,
        ops::SessionStore,
        surface::{Approver, Decision},
    },
    session::SessionError,
    sub_agent_tool,
};
use hames_eval::{FauxAdapter, FauxServer, Script, Turn, store::MemoryStore};
use hames_store::{SqlStore, on_pool, sqlx};
use serde_json::json;

use crate::{
    fixture::Till,
    shop::{Shop, builder, calls, pending, plan, results},
    stores::{Fate, Fickle},
};

async fn texts(session: &Session) -> Vec<String> {
    session.conversation(None, 999).await.unwrap().iter().map(|it| it.message.text()).collect()
}

async fn id_of(session: &Session, text: &str) -> u64 {
    let all = session.conversation(None, 999).await.unwrap();
    all.iter().find(|it| format!("{:?}", it.message).contains(text)).unwrap().id
}

fn asks(ids: &[&str]) -> Message {
    Message::new(
        Role::Assistant,
        ids.iter().map(|id| Part::ToolCall(ToolCall::new(*id, "look", "{}"))),
    )
}

#[tokio::test]
async fn an_imported_history_is_sent_as_it_was_and_an_unanswered_call_is_closed() {
    let result = |id| Message::from(ToolResult::new(id, "Tea."));
    let history = [
        "Look".into(),
        asks(&["a", "b"]),
        result("a"),
        result("b"),
        Message::assistant("Tea."),
        "Again".into(),
        asks(&["c"]),
    ];
    for dialect in hames::protocol::Dialect::ALL {
        let (shop, server) = (Shop::new(), FauxServer::start(["Done."]).await.unwrap());
        let session = Session::from_messages(history.clone()).unwrap();
        assert_eq!(session.messages()[..7], history);

        builder(server.model(dialect).unwrap(), shop.folder())
            .build()
            .unwrap()
            .run(&session, "Go on")
            .await
            .answer()
            .unwrap();

        assert_eq!(results(&session)[2], "Not run: the imported history has no result for it.");
        assert_eq!((server.rejections(), shop.effects()), (vec![], vec![]));
    }
    for (history, at) in
        [(vec!["Hi".into(), result("a")], 1), (vec![asks(&["a"]), result("a"), result("a")], 2)]
    {
        assert!(
            matches!(Session::from_messages(history), Err(SessionError::InvalidHistory { index, .. }) if index == at)
        );
    }
}

#[tokio::test]
async fn the_conversation_is_what_a_person_saw_in_pages_of_any_size() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["nest"])]);
    let before = std::time::SystemTime::now() - std::time::Duration::from_secs(1);
    agent
        .run(&session, Input::new("Go").context(Injection::new("time", "noon")))
        .await
        .answer()
        .unwrap();
    agent.run(&session, Input::signal("timer", "Ding")).await.answer().unwrap();
    session.clear_where(|_| true).await.unwrap();

    let all = session.conversation(None, 99).await.unwrap();

    let call = hames::tools::CallId { entry: all[1].id, index: 0 };
    let speakers = [
        Speaker::User,
        Speaker::Model,
        Speaker::Tool(call, false),
        Speaker::Model,
        Speaker::Signal("timer".into()),
        Speaker::Model,
    ];
    assert_eq!(all.iter().map(|it| it.speaker.clone()).collect::<Vec<_>>(), speakers);
    assert_eq!(texts(&session).await, ["Go", "", "nest done", "Done.", "Ding", "Done."]);
    assert!(all.iter().all(|it| it.at > before));
    for size in 1..4 {
        let mut paged: Vec<hames::session::Said> = Vec::new();
        for _ in 0..all.len() {
            paged.extend(session.conversation(paged.last().map(|it| it.id), size).await.unwrap());
        }
        assert_eq!(paged, all);
    }
}

#[tokio::test]
async fn a_rewind_undoes_all_but_usage_in_every_handle_by_appending() {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    for session in [Session::new(), Session::open(store.clone(), "s").await.unwrap()] {
        let agent = shop.agent(["First.".into(), calls(["note"])]);
        agent.run(&session, "One").await.answer().unwrap();
        let before = (session.messages(), session.identity(), texts(&session).await);
        agent.run(&session, "Two").await.answer().unwrap();
        session
            .edit(|it| (it.record_decision("Tea."), it.update_state(|till: &mut Till| till.0 = 5)))
            .await
            .unwrap()
            .1
            .unwrap();
        let (two, usage, journal) =
            (id_of(&session, "Two").await, session.usage(), session.export().await.unwrap());
        let other = Session::open(store.clone(), "s").await.unwrap();

        session.rewind(two).await.unwrap();

        other.edit(|_| ()).await.unwrap();
        let stored = [other, Session::open(store.clone(), "s").await.unwrap()]
            .into_iter()
            .filter(|it| it.record_count() > 1);
        for session in stored
            .chain([Session::import(&session.export().await.unwrap()).unwrap(), session.clone()])
        {
            assert_eq!((session.messages(), session.identity(), texts(&session).await), before);
            assert_eq!(
                (session.usage(), session.state(), session.last_stop()),
                (usage, Ok(Till(0)), Some(RunStop::Completed))
            );
            assert!(session.export().await.unwrap().starts_with(&journal));
        }
        for wrong in [two, two - 1, 999] {
            assert!(matches!(session.rewind(wrong).await, Err(SessionError::NoSuchMessage { .. })));
        }
        assert_eq!(agent.run(&session, "Three").await.answer(), Ok("Done.".into()));
        session.rewind(id_of(&session, "One").await).await.unwrap();
        assert_eq!(session.messages(), []);
    }
}

#[tokio::test]
async fn a_rewind_keeps_a_job_that_still_waits_and_reopens_no_call_that_ran() {
    let (shop, session) = (Shop::new(), Session::new());
    let agent = shop.agent([calls(["ship", "pay"])]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let [ship, pay] = pending(&session);
    agent.run(&session, Input::new("Wait").keep_approvals()).await.answer().unwrap();
    agent.run(&session, Input::resume().approve(pay)).await.answer().unwrap();

    session.rewind(id_of(&session, "Wait").await).await.unwrap();

    assert_eq!((pending(&session), shop.tools_run()), ([ship], vec!["ship".into(), "pay".into()]));
    assert!(session.messages().last().unwrap().text().contains("It may have taken effect."));
}

#[tokio::test]
async fn a_rewind_asks_no_second_approval_for_a_job_that_has_since_begun() {
    let shop = Shop::new();
    let agent = builder(FauxAdapter::new(plan([calls(["ship"])])), shop.folder());
    let (agent, session) = (agent.hook(AskAlways).build().unwrap(), Session::new());
    let ship = agent.run(&session, "Go").await.pending[0].call.id;
    agent.run(&session, Input::new("Wait").keep_approvals()).await.answer().unwrap();
    assert_eq!(agent.run(&session, Input::resume().approve(ship)).await.pending.len(), 1);

    session.rewind(id_of(&session, "Wait").await).await.unwrap();

    assert_eq!((session.pending(), shop.tools_run()), (vec![], vec!["ship".into()]));
}

struct AskAlways;

impl Hook for AskAlways {
    async fn on_pre_tool(&self, it: hames::PreTool<'_>) -> HookResult<Verdict> {
        Ok(Verdict::Ask(format!("May it take {}?", it.call.input)))
    }
}

#[tokio::test]
async fn edits_and_erasures_that_overlap_take_turns() {
    let shop = Shop::new();
    let store = SqlStore::open(shop.folder().join("sessions.db")).await.unwrap();
    let session = Session::open(store.clone(), "s").await.unwrap();
    shop.agent([]).run(&session, "One").await.answer().unwrap();
    let (one, done) = (id_of(&session, "One").await, id_of(&session, "Done.").await);
    let late = async {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        tokio::join!(session.erase(done), session.edit(|it| it.record_decision("Tea.")))
    };

    let (first, (second, third)) = tokio::join!(session.erase(one), late);

    [first, second, third].into_iter().for_each(Result::unwrap);
    let session = Session::open(store, "s").await.unwrap();
    assert_eq!(texts(&session).await, ["[erased]"; 2]);
    assert_eq!(session.identity().decisions, ["Tea."]);
}

#[tokio::test]
async fn a_rewind_or_an_erasure_that_the_store_refuses_changes_nothing() {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    let session =
        Session::open(Fickle::once(&store, &["rewound"], Fate::Refused), "s").await.unwrap();
    shop.agent([]).run(&session, "One").await.answer().unwrap();
    let (before, one) = ((session.messages(), store.records("s")), id_of(&session, "One").await);

    assert!(session.rewind(one).await.is_err());
    assert!(session.erase(one).await.unwrap_err().to_string().contains("cannot erase"));

    assert_eq!((session.messages(), store.records("s")), before);
}

/// Returns the text that it is given, and as much filler as it is asked for.
#[tool]
async fn echo(text: String, filler: usize) -> String {
    format!("{text}{} {text}", " and".repeat(filler / 4))
}

async fn tables(store: &SqlStore) -> String {
    let sql = "SELECT line FROM hames_records UNION ALL SELECT state FROM hames_checkpoints";
    let rows: Vec<String> =
        on_pool!(store.database(), |pool| sqlx::query_scalar(sql).fetch_all(pool).await.unwrap());
    let packed = rows.iter().filter_map(|row| row.split_once(r#""items":""#)?.1.split('"').next());
    let unpacked = packed.flat_map(|items| BASE64_STANDARD.decode(items).unwrap());
    rows.concat() + &String::from_utf8_lossy(&Vec::from_iter(unpacked))
}

async fn erasure_leaves_no_trace(store: SqlStore, key: &str) {
    for filler in [30_000, 400_000] {
        let key = &format!("{key}/{filler}");
        let read_all = || {
            (0..40).fold(Turn::new().call(READ_BACK, json!({"query": "secret"})), |turn, id| {
                turn.call(READ_BACK, json!({ "id": id }))
            })
        };
        let echoes = Turn::new()
            .thinking("secret-b")
            .text("secret-b")
            .call("echo", json!({"text": "secret-c", "filler": filler}));
        let model = FauxAdapter::new(Script::from([
            echoes,
            read_all(),
            "Done.".into(),
            read_all(),
            "Done.".into(),
        ]));
        let agent = Agent::builder(model.clone()).tool(echo).build().unwrap();
        let session = Session::open(store.clone(), key).await.unwrap();
        agent.run(&session, "My secret-a").await.answer().unwrap();
        let other = Session::open(store.clone(), key).await.unwrap();
        assert!(store.load_checkpoint(&key.into()).await.unwrap().is_some());
        assert!(tables(&store).await.contains("\u{b}My secret-a"), "the checkpoint's copy is read");
        let (secrets, requests) = (["secret-a", "secret-b", "secret-c"], model.request_count());

        for said in &session.conversation(None, 3).await.unwrap() {
            session.erase(said.id).await.unwrap();
        }
        other.clear_where(|text| text == "Done.").await.unwrap();
        agent.run(&other, "What was it?").await.answer().unwrap();

        let sent = format!("{:?}", &model.requests()[requests..]);
        for place in [
            sent,
            format!("{:?}", session.messages()),
            format!("{:?}", Session::open(store.clone(), key).await.unwrap().messages()),
            other.export().await.unwrap(),
            tables(&store).await,
        ] {
            assert_eq!(secrets.map(|it| place.contains(it)), [false; 3]);
        }
        assert_eq!(texts(&other).await[..3], ["[erased]"; 3]);
    }
}

#[tokio::test]
async fn what_is_erased_is_in_no_request_read_back_export_checkpoint_table_or_file() {
    let shop = Shop::new();
    let store = SqlStore::open(shop.folder().join("sessions.db")).await.unwrap();
    erasure_leaves_no_trace(store.clone(), "s").await;
    let is_on_disk = |text: &str| {
        ["sessions.db", "sessions.db-wal"].into_iter().any(|name| {
            String::from_utf8_lossy(&std::fs::read(shop.folder().join(name)).unwrap())
                .contains(text)
        })
    };
    assert_eq!(["secret-", "What was it?"].map(is_on_disk), [false, true]);
    for info in store.list("", None, 10).await.unwrap() {
        store.delete(&info.session.key).await.unwrap();
    }
    assert!(!is_on_disk("What was it?"));
}

#[tokio::test]
async fn a_reader_of_the_file_does_not_fail_a_deletion_and_the_next_clears_the_log() {
    let shop = Shop::new();
    let (path, log) = (shop.folder().join("sessions.db"), shop.folder().join("sessions.db-wal"));
    let (store, backup) =
        (SqlStore::open(&path).await.unwrap(), SqlStore::open(&path).await.unwrap());
    Session::from_messages(["Hello.".into()]).unwrap().save_to(store.clone(), "s").await.unwrap();
    let hames_store::Database::Sqlite(pool) = backup.database() else { unreachable!() };
    let mut reading = pool.begin().await.unwrap();
    sqlx::query("SELECT line FROM hames_records").fetch_all(&mut *reading).await.unwrap();

    store.delete("s").await.unwrap();
    assert_ne!(log.metadata().unwrap().len(), 0);
    reading.commit().await.unwrap();
    store.delete("s").await.unwrap();
    assert_eq!(log.metadata().unwrap().len(), 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_is_erased_leaves_no_trace_on_postgres() {
    let store = SqlStore::open(std::env::var("HAMES_TEST_POSTGRES").unwrap()).await.unwrap();
    erasure_leaves_no_trace(store, &format!("erase/{}", fastrand::u64(..))).await;
}

#[tokio::test(start_paused = true)]
async fn erasing_takes_streamed_text_and_a_childs_copy_and_waits_for_open_calls() {
    let (shop, session) = (Shop::new(), Session::new());
    let slow = Turn::new()
        .text("secret")
        .delay(std::time::Duration::from_secs(2))
        .text("!")
        .call("delegate", json!({}));
    let agent = shop.agent([slow, "Over.".into()]);
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    let (reply, [pay]) = (id_of(&session, "secret").await, pending(&session));
    assert!(matches!(session.erase(reply).await, Err(SessionError::OpenCalls)));
    agent.run(&session, Input::resume().approve(pay)).await.answer().unwrap();

    for id in [reply, id_of(&session, "Done.").await] {
        session.erase(id).await.unwrap();
    }

    let journal = session.export().await.unwrap();
    assert_eq!(
        ["streamed", "secret", "Done.", "Settle up."].map(|it| journal.contains(it)),
        [true, false, false, false]
    );
    assert!(matches!(session.erase(1).await, Err(SessionError::NoSuchMessage { id: 1 })));
}

/// Passes its text on to a nested call, and that to another.
#[tool]
async fn relay(text: String, depth: u8, context: &ToolContext) -> String {
    match depth {
        0 => text,
        _ => context.call("relay", json!({"text": text, "depth": depth - 1})).await.text(),
    }
}

#[tokio::test]
async fn erasing_takes_the_copies_in_nested_calls_sub_agents_approvals_and_errors() {
    struct Yes;
    impl Approver for Yes {
        async fn approve(&self, _: &hames::Pending, _: &RunContext) -> Result<Decision, BoxError> {
            Ok(Decision::Allow)
        }
    }
    let relays = || Turn::new().call("relay", json!({"text": "secret", "depth": 2}));
    let clerk = FauxAdapter::new(plan([relays(), "The secret.".into()]));
    let clerk = Child::new("clerk", Agent::builder(clerk).tool(relay).build().unwrap())
        .forward_approvals(true);
    let asks = relays().call("clerk", json!({"task": "Keep my secret."}));
    let fails = Turn::new().error(ErrorKind::InvalidRequest, "flagged: secret");
    let agent = Agent::builder(FauxAdapter::new([asks, fails])).hook(AskAlways).approver(Yes);
    let agent = agent.tool(relay).tool(sub_agent_tool(clerk, "Keeps.")).build().unwrap();
    let session = Session::new();
    _ = agent.run(&session, "Go").await;
    assert!(session.export().await.unwrap().matches("secret").count() > 30);

    for said in session.conversation(None, 9).await.unwrap().iter().skip(1) {
        session.erase(said.id).await.unwrap();
    }

    let journal = session.export().await.unwrap();
    assert_eq!(journal.lines().find(|line| line.contains("secret")), None);
    assert_eq!(
        texts(&Session::import(&journal).unwrap()).await,
        ["Go", "[erased]", "[erased]", "[erased]"]
    );
}
