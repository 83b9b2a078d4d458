//! After any rewind, front ends are shown what the model has, in the mode that is enforced.

use std::time::Duration;

use hames::{Session, prelude::*};
use hames_eval::FauxAdapter;
use hames_store::Sql;
use serde_json::{Value, json};

use crate::support::{Site, agent, last_sent, model, says, with};

fn edits(replaced: &str, text: &str) -> Value {
    with(says(&[text]), "forwardedProps", json!({"rewind": replaced}))
}

async fn session(site: &Site) -> Session {
    Session::open(site.client.store().clone(), "ada/t").await.unwrap()
}

async fn sql(site: &Site, sql: &'static str) {
    site.client.store().database().run(Sql::new(sql)).await.unwrap();
}

async fn until(is_so: impl AsyncFn() -> bool) {
    for _ in 0..6_000 {
        if is_so().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never happened");
}

fn in_plan(text: &str) -> Value {
    with(says(&[text]), "state", json!({"mode": "plan"}))
}

#[tokio::test]
async fn a_rewind_by_the_server_is_shown_and_a_later_edit_drops_no_more() {
    let model = model([]);
    let site = Site::of(&model).await;
    for input in [says(&["a"]), says(&["b"]), in_plan("c")] {
        site.run(&input).await;
    }
    let said = session(&site).await.conversation(None, 5).await.unwrap();
    site.client.rewind("ada/t", said[4].id).await.unwrap();
    assert_eq!(site.history().await, json!(["a", "Yes.", "b", "Yes."]));
    assert_eq!(
        site.get("/threads/t").await["mode"],
        json!(session(&site).await.identity().modes.pop())
    );

    site.run(&edits("b", "d")).await;
    assert_eq!(last_sent(&model)[..3], ["a", "Yes.", "d"]);
}

async fn what_bypasses_the_worker_is_shown_and_can_be_edited(site: Site, model: FauxAdapter) {
    for input in [says(&["a"]), says(&["b"]), in_plan("c")] {
        site.run(&input).await;
    }
    let (direct, followed) = (session(&site).await, site.follow("RUN_FINISHED").await);
    direct.rewind(direct.conversation(None, 5).await.unwrap()[4].id).await.unwrap();
    assert_eq!(followed.await[0]["name"], "rewound");
    assert_eq!(site.history().await, json!(["a", "Yes.", "b", "Yes."]));
    assert_eq!(site.get("/threads/t").await["mode"], json!(direct.identity().modes.pop()));

    // A client that still has the old ids is refused, and nothing is dropped or added.
    assert_eq!(site.status("POST /agui", &edits("b", "d")).await, 422);
    let message = json!({"id": "b", "role": "user", "parts": [{"type": "text", "text": "d"}]});
    let edit = json!({"id": "t", "messages": [message], "messageId": "b"});
    assert_eq!(site.status("POST /chat", &edit).await, 422);

    site.run(&says(&["e"])).await;
    agent(&model).build().unwrap().run(&session(&site).await, "f").await.answer().unwrap();
    assert_eq!(site.history().await, json!(["a", "Yes.", "b", "Yes.", "e", "Yes.", "f", "Yes."]));
    site.run(&edits(site.get("/threads/t/messages").await[2]["id"].as_str().unwrap(), "d")).await;
    assert_eq!(last_sent(&model), ["a", "Yes.", "d"]);
    assert_eq!(site.history().await, json!(["a", "Yes.", "d", "Yes."]));

    let (direct, followed) = (session(&site).await, site.follow("rewound").await);
    direct.rewind(direct.conversation(None, 1).await.unwrap()[0].id).await.unwrap();
    assert_eq!(
        (&followed.await[0]["value"], site.history().await),
        (&json!({"kept": 0}), json!([]))
    );
}

#[tokio::test]
async fn on_sqlite_what_bypasses_the_worker_is_shown_and_can_be_edited() {
    let model = model([]);
    what_bypasses_the_worker_is_shown_and_can_be_edited(Site::of(&model).await, model).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_what_bypasses_the_worker_is_shown_and_can_be_edited() {
    let model = model([]);
    what_bypasses_the_worker_is_shown_and_can_be_edited(Site::on_postgres(&model).await, model)
        .await;
}

#[tokio::test]
async fn an_edit_that_is_stopped_before_it_runs_has_still_rewound() {
    let site = Site::of(&model([])).await;
    site.run(&says(&["a"])).await;
    site.run(&says(&["b"])).await;
    // As if another worker held it.
    sql(&site, "UPDATE hames_sessions SET holder = 'other', expires_ms = 9000000000000").await;
    assert_eq!(site.status("POST /agui", &edits("b", "c")).await, 200);
    site.client.stop("ada/t").await.unwrap();
    sql(&site, "UPDATE hames_sessions SET holder = NULL, expires_ms = 0").await;
    until(async || site.client.queued("ada/t").await.unwrap().is_empty()).await;

    assert_eq!(site.history().await, json!(["a", "Yes.", "c"]));
    assert_eq!(
        Vec::from_iter(session(&site).await.messages().iter().map(Message::text)),
        ["a", "Yes."]
    );
}

#[tokio::test]
async fn an_edit_keeps_the_mode_though_its_worker_fails_just_after_the_rewind() {
    let site = Site::of(&model([])).await;
    site.run(&says(&["a"])).await;
    site.run(&in_plan("b")).await;
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON hames_records \
        WHEN NEW.line LIKE '%mode_changed%' BEGIN SELECT RAISE(ABORT, 'the disk is full'); END";
    sql(&site, refuse).await;
    assert_eq!(site.status("POST /agui", &edits("a", "c")).await, 200);
    until(async || session(&site).await.messages().is_empty()).await;
    assert_ne!(session(&site).await.identity().modes, ["plan"]);

    sql(&site, "UPDATE hames_sessions SET holder = 'dead'").await;
    sql(&site, "DROP TRIGGER refuse").await;
    sql(&site, "UPDATE hames_sessions SET expires_ms = 0").await;
    until(async || site.client.queued("ada/t").await.unwrap().is_empty()).await;
    assert_eq!(site.history().await, json!(["c", "Yes."]));
    assert_eq!(session(&site).await.identity().modes, ["plan"]);
}
