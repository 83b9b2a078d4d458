use hames_eval::Turn;
use hames_store::Sql;
use serde_json::{Value, json};

use crate::support::{Site, asked, model, says, with};

#[tokio::test]
async fn conversations_are_found_by_their_title_and_the_users_words() {
    let site = Site::of(&model([])).await;
    site.run(&says(&["Trains\0\nto Oslo"])).await;
    site.run(&says(&["ÖSTER is 100% shut"])).await;
    site.run(&with(says(&["1000 boats"]), "threadId", json!("u"))).await;
    assert_eq!(site.status("PATCH /threads/u", &json!({"title": " Fleet "})).await, 204);
    assert_eq!(site.status("PATCH /threads/u", &json!({"title": "a\nb"})).await, 422);

    assert_eq!(site.titles("").await, json!(["Fleet", "Trains"]));
    for (search, found) in [("öster+oslo", "Trains"), ("100%25", "Trains"), ("FLEET+boat", "Fleet")]
    {
        assert_eq!(site.titles(&format!("?search={search}")).await, json!([found]), "{search}");
    }
    assert_eq!(site.titles("?search=b_ats").await, json!([]));
}

#[tokio::test]
async fn deleting_stops_the_run_and_leaves_nothing_and_the_id_can_be_used_again() {
    let model = model(["One.".into(), Turn::new().stall()]);
    let site = Site::of(&model).await;
    site.run(&says(&["one"])).await;
    site.status("POST /agui", &says(&["two"])).await;
    asked(&model, 2).await;
    assert_eq!(site.get("/threads/t").await["running"], true);
    assert_eq!(site.status("DELETE /threads/t", &Value::Null).await, 204);

    assert_eq!((site.titles("").await, site.history().await), (json!([]), json!([])));
    assert_eq!(site.client.store().list("", None, 10).await.unwrap(), []);
    site.run(&says(&["one"])).await;
    assert_eq!(site.history().await, json!(["one", "Yes."]));
}

#[tokio::test]
async fn a_checkpoint_changes_nothing_but_where_reading_starts() {
    let site = Site::of(&model([])).await;
    for text in ["one", "two", "three"] {
        site.run(&says(&[text])).await;
    }
    let (described, database) = (site.get("/threads/t").await, site.client.store().database());
    let spoil =
        "UPDATE serve_threads SET checkpoint = '{' WHERE checkpoint IS NOT NULL RETURNING id";
    assert_eq!(database.run(Sql::new(spoil)).await.unwrap().len(), 1);
    assert_eq!(site.get("/threads/t").await, described);
}

#[tokio::test]
async fn a_conversation_begins_again_after_its_session_was_deleted_directly() {
    let site = Site::of(&model([])).await;
    let count = site.run(&says(&["one"])).await.len();
    site.run(&says(&["two"])).await;
    site.client.store().delete("ada/t").await.unwrap();
    assert_eq!(site.titles("").await, json!([]));
    site.run(&says(&["three"])).await;
    assert_eq!(site.get("/threads/t").await["events"], count);
}
