//! What `Session::erase` leaves of a served conversation.

use hames::{
    Session,
    protocol::{ErrorKind, Price},
};
use hames_eval::{FauxAdapter, Turn};
use hames_serve::{Caller, ThreadInfo, agui::Event};
use hames_store::{Database, Sql};
use serde_json::{Value, json};

use crate::support::{Site, agent, approves, asks_to_pay, last_sent, model, says, with};

const SECRET: &str = "my secret";

/// Erases the message at this place in the conversation.
async fn erase(site: &Site, place: usize) {
    let session = Session::open(site.client.store().clone(), "ada/t").await.unwrap();
    session.erase(session.conversation(None, place + 1).await.unwrap()[place].id).await.unwrap();
}

/// Every text column, of any table, that has the secret.
async fn copies(site: &Site) -> Vec<String> {
    let database = site.client.store().database();
    let columns = match database {
        Database::Sqlite(_) => {
            "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c \
             WHERE t.type = 'table' AND c.type = 'TEXT'"
        }
        _ => {
            "SELECT table_name::text, column_name::text FROM information_schema.columns \
             WHERE table_schema = current_schema AND data_type = 'text'"
        }
    };
    let mut found = Vec::new();
    for row in database.run(Sql::new(columns)).await.unwrap() {
        let (table, column): (String, String) = (row.get(0).unwrap(), row.get(1).unwrap());
        let search = format!("SELECT 1 FROM {table} WHERE {column} LIKE '%{SECRET}%'");
        if !database.run(Sql::new(search.leak())).await.unwrap().is_empty() {
            found.push(format!("{table}.{column}"));
        }
    }
    found
}

/// A request whose message's id does not repeat its text.
fn tells_secret(id: &str) -> Value {
    with(says(&[]), "messages", json!([{"id": id, "role": "user", "content": SECRET}]))
}

async fn no_table_keeps_the_text_and_the_rest_is_shown(site: Site, model: FauxAdapter) {
    site.run(&tells_secret("first")).await;
    site.run(&with(says(&["two"]), "state", json!({"mode": "plan"}))).await;
    site.run(&tells_secret("last")).await;
    assert!(copies(&site).await.contains(&"serve_threads.title".into()));
    let before = site.get("/threads/t").await["events"].as_u64();

    // A page that is open is told at once to drop what it shows. This rename changes nothing.
    assert_eq!(site.status("PATCH /threads/t", &json!({"title": SECRET})).await, 204);
    let followed = site.follow("RUN_FINISHED").await;
    erase(&site, 0).await;
    let followed = followed.await;
    assert_eq!(followed[0], json!({"type": "CUSTOM", "name": "rewound", "value": {"kept": 0}}));
    assert_eq!(followed[1]["input"]["messages"][0]["content"], "[erased]");
    assert_eq!(site.history().await, json!(["[erased]", "Yes.", "two", "Yes.", SECRET, "Yes."]));
    erase(&site, 4).await;
    assert_eq!(copies(&site).await, [""; 0]);

    assert_eq!(site.titles("?search=two").await, json!(["[erased]"]));
    let described = site.get("/threads/t").await;
    assert!(described["mode"] == "plan" && described["events"].as_u64() > before, "{described}");
    let shown = site.get("/threads/t/messages").await;
    site.run(&with(says(&["anew"]), "forwardedProps", json!({"rewind": shown[4]["id"]}))).await;
    assert_eq!(site.history().await, json!(["[erased]", "Yes.", "two", "Yes.", "anew", "Yes."]));
    assert_eq!(last_sent(&model).iter().filter(|it| it.contains("[erased]")).count(), 1);
    assert_eq!(copies(&site).await, [""; 0]);
}

#[tokio::test]
async fn on_sqlite_no_table_keeps_the_text_and_the_rest_is_shown() {
    let model = model([]);
    no_table_keeps_the_text_and_the_rest_is_shown(Site::of(&model).await, model).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn on_postgres_no_table_keeps_the_text_and_the_rest_is_shown() {
    let model = model([]);
    no_table_keeps_the_text_and_the_rest_is_shown(Site::on_postgres(&model).await, model).await;
}

#[tokio::test]
async fn an_imported_conversation_loses_the_text_too() {
    let model = model([]);
    let site = Site::of(&model).await;
    let session = Session::open(site.client.store().clone(), "ada/t").await.unwrap();
    agent(&model).build().unwrap().run(&session, SECRET).await.answer().unwrap();
    let messages = serde_json::from_value(tells_secret("m")["messages"].take()).unwrap();
    let thread = ThreadInfo { id: "t".into(), title: SECRET.into(), updated_ms: 1 };
    let events = [Event::run_started("t", "r", messages, None), Event::run_error("cut short")];
    site.api.import(&Caller::new("ada"), &thread, &events).await.unwrap();
    assert_eq!(site.history().await, json!([SECRET]));

    erase(&site, 0).await;
    assert_eq!(copies(&site).await, [""; 0]);
    assert_eq!(site.history().await, json!(["[erased]", "Yes."]));
}

#[tokio::test]
async fn a_call_that_waits_over_an_erasure_is_approved() {
    let site = Site::of(&model([asks_to_pay(), "Done.".into(), asks_to_pay()])).await;
    for text in ["one", "two"] {
        let approval = approves(&site.end_of(&says(&[text])).await);
        erase(&site, 0).await;
        assert_eq!(site.end_of(&approval).await["outcome"]["type"], "success");
    }
    assert_eq!(site.history().await, json!(["[erased]", "Paid.", "Done.", "two", "Paid.", "Yes."]));
}

#[tokio::test]
async fn a_title_that_the_user_chose_outlasts_an_erasure() {
    let site = Site::of(&model([])).await;
    site.run(&tells_secret("first")).await;
    assert_eq!(site.status("PATCH /threads/t", &json!({"title": "Taxes"})).await, 204);
    erase(&site, 0).await;
    assert_eq!(site.titles("?search=TAX").await, json!(["Taxes"]));
    assert_eq!(copies(&site).await, [""; 0]);
}

#[tokio::test]
async fn earlier_runs_keep_their_usage_cost_and_errors() {
    let model = model(["One.".into(), Turn::new().error(ErrorKind::Auth, "bad key")]);
    let site = Site::of(&model.capabilities(|it| it.price = Some(Price::new(1.0, 2.0)))).await;
    let shown =
        |end: &Value| ["type", "code", "message", "usage", "metadata"].map(|it| end[it].clone());
    let mut ends = Vec::new();
    for text in ["one", "two", "three"] {
        ends.push(shown(&site.end_of(&says(&[text])).await));
    }
    assert!(ends[0][4]["cost"].as_f64() > Some(0.0) && ends[1][1] == "auth", "{ends:?}");
    site.run(&with(says(&["four"]), "state", json!({"mode": "plan"}))).await;

    let followed = site.follow("STATE_SNAPSHOT").await;
    erase(&site, 0).await;
    let is_end = |it: &&Value| it["type"] == "RUN_FINISHED" || it["type"] == "RUN_ERROR";
    assert_eq!(Vec::from_iter(followed.await.iter().filter(is_end).take(3).map(shown)), ends);
}
