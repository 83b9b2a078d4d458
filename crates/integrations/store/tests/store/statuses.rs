use std::time::Duration;

use hames::{
    Outcome,
    prelude::*,
    seams::ops::{SessionRef, SessionStore},
    session::SessionStatus::{self, *},
};
use hames_eval::{FauxAdapter, Script, Turn};
use hames_protocol::ErrorKind;
use hames_store::{Sql, SqlStore, sqlx};
use serde_json::json;
use tracing_subscriber::filter::LevelFilter;

use crate::place::{Place, decide, decisions};

on_both! {
    each_write_keeps_the_status_and_one_query_lists_it,
    records_that_come_without_a_status_get_one_at_the_release,
    any_text_is_stored_as_it_is,
    it_works_on_a_pool_of_the_caller_s,
}

/// Pays a bill.
#[tool(permission = ask)]
async fn pay() {}

/// Starts a job.
#[tool]
async fn job() -> Outcome {
    Outcome::Pending(json!("ticket"))
}

pub(crate) fn agent(turn: Turn) -> Agent {
    let limits = Limits { max_wait: Some(Duration::from_hours(1)), ..Limits::default() };
    let model = FauxAdapter::new(Script::positional([turn, "Done.".into()]));
    Agent::builder(model).tool(pay).tool(job).limits(limits).build().unwrap()
}

async fn keys(store: &SqlStore, status: SessionStatus, after: Option<&str>) -> Vec<String> {
    let listed = store.list_by_status(status, "", after, 9).await.unwrap();
    listed.into_iter().map(|it| it.session.key).collect()
}

async fn each_write_keeps_the_status_and_one_query_lists_it(place: Place) {
    let (store, call) = (place.open().await, |tool| Turn::new().call(tool, json!({})));
    let open = async |key| Session::open(store.clone(), key).await.unwrap();
    let failure = Turn::new().error(ErrorKind::Auth, "no");
    for (key, turn) in [
        ("a", call("pay")),
        ("b", call("pay")),
        ("c", call("job")),
        ("d", failure),
        ("e", "Hi.".into()),
    ] {
        _ = agent(turn).run(&open(key).await, "Go.").await;
    }
    decide(&store, "f", "never run").await;
    let suspended = agent("Hi.".into()).run(&open("g").await, "Go.");
    suspended.handle().suspend();
    _ = suspended.await;
    let mut live = agent(Turn::new().text("Well").stall()).run(&open("h").await, "Go.");
    while live.next().await.unwrap().text().is_none() {}

    for (status, expected) in [
        (AwaitingApproval, "ab"),
        (AwaitingResult, "c"),
        (Failed, "d"),
        (Idle, "ef"),
        (Due, "g"),
        (Running, "h"),
    ] {
        assert_eq!(keys(&store, status, None).await.concat(), expected, "{status}");
    }
    assert_eq!(keys(&store, AwaitingApproval, Some("a")).await, ["b"]);
    let (info, paused) = (store.info("a").await.unwrap().unwrap(), open("a").await);
    assert_eq!((&info.pending, info.due), (&paused.pending(), paused.pending()[0].deadline));

    _ = agent(call("pay")).run(&paused, Input::resume().approve(info.pending[0].call.id)).await;
    let info = store.info("a").await.unwrap().unwrap();
    assert_eq!((info.status, info.due, info.pending), (Idle, None, Vec::new()));
}

async fn records_that_come_without_a_status_get_one_at_the_release(place: Place) {
    let (store, session) = (place.open().await, Session::new());
    _ = agent(Turn::new().call("pay", json!({}))).run(&session, "Go.").await;
    let lines: Vec<_> = session.export().await.unwrap().lines().map(String::from).collect();
    for (key, lines) in [("paused", lines), ("damaged", vec!["{".into()])] {
        let at = SessionRef::new(key);
        store.lease(&at, "me").await.unwrap();
        store.append(&at, "me", 0, &lines).await.unwrap();
        store.release(&at, "me").await.unwrap();
    }
    assert_eq!(keys(&store, AwaitingApproval, None).await, ["paused"]);
    assert_eq!(keys(&store, Failed, None).await, ["damaged"]);
}

async fn any_text_is_stored_as_it_is(place: Place) {
    let store = place.open().await;
    for text in [
        "it's",
        "\\",
        "\\'",
        "''",
        "'; SELECT 1; --",
        "$1 {now} $$",
        "a\nb\r\u{1}",
        "é🎉\\u0041",
        "",
    ] {
        decide(&store, text, text).await;
        assert_eq!(decisions(&store, text).await, [text]);
        let rows = store
            .database()
            .run(Sql::new("SELECT $1, 1-$2").bind(text).bind(-5_000_000_000))
            .await
            .unwrap();
        assert_eq!(
            (rows[0].get::<String>(0).unwrap(), rows[0].get::<i64>(1).unwrap()),
            (text.into(), 5_000_000_001)
        );
    }
    for (sql, cause) in [
        (Sql::new("SELECT $1").bind("\0"), "no NUL"),
        (Sql::new("SELECT $2").bind(1), "has no value"),
    ] {
        assert!(store.database().run(sql).await.unwrap_err().to_string().contains(cause));
    }
}

async fn it_works_on_a_pool_of_the_caller_s(place: Place) {
    let store = match place.url.starts_with("sqlite:") {
        true => {
            SqlStore::from_pool(
                sqlx::SqlitePool::connect(&format!("{}?mode=rwc", place.url)).await.unwrap(),
            )
            .await
        }
        false => SqlStore::from_pool(sqlx::PgPool::connect(&place.url).await.unwrap()).await,
    };
    let session = Session::open(store.unwrap(), "s").await.unwrap();
    // More records than a statement can bind values.
    session.edit(|notes| (0..33_000).for_each(|_| notes.hand_off("a secret"))).await.unwrap();

    assert_eq!(Session::open(place.open().await, "s").await.unwrap().record_count(), 33_001);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_pool_logs_a_conversation() {
    let (place, file) = (Place::postgres().await, tempfile::NamedTempFile::new().unwrap());
    let writer = std::sync::Arc::new(file.reopen().unwrap());
    tracing_subscriber::fmt().with_max_level(LevelFilter::DEBUG).with_writer(writer).init();

    decide(&place.open().await, "own", "a secret").await;
    decide(
        &SqlStore::from_pool(sqlx::PgPool::connect(&place.url).await.unwrap()).await.unwrap(),
        "given",
        "a secret",
    )
    .await;

    let logged = std::fs::read_to_string(file.path()).unwrap();
    assert!(logged.contains("INSERT INTO hames_records") && !logged.contains("a secret"));
}
