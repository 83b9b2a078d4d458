//! `chat-1.db` was written by the first release, whose server was then killed in mid-reply. Never edit it.

use hames_chat::scripted;
use hames_eval::FauxAdapter;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use crate::support::{PNG, Place, last_sent, prompt, resume, send};

fn released() -> Place {
    let place = Place::sqlite();
    std::fs::write(&place.database, include_bytes!("chat-1.db")).unwrap();
    place
}

async fn stored_events(place: &Place, thread: &str) -> Vec<Value> {
    let mut database = SqliteConnection::connect(&place.database).await.unwrap();
    let read =
        sqlx::query_scalar("SELECT event FROM chat_events WHERE thread = $1 ORDER BY number");
    let lines: Vec<String> = read.bind(thread).fetch_all(&mut database).await.unwrap();
    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn conversations_keep_their_order_their_events_and_their_numbers() {
    let place = released();
    let stored = stored_events(&place, "notes").await;
    let (chat, _other) = tokio::join!(place.serve(scripted()), place.serve(scripted()));
    let listed: Value = serde_json::from_str(&send(chat.get("/threads")).await.1).unwrap();
    let ids: Vec<_> = listed["threads"].as_array().unwrap().iter().map(|it| &it["id"]).collect();
    assert_eq!(ids, ["crashed", "paused", "planning", "trusting", "notes"]);
    assert!(send(chat.get("/threads?search=litres")).await.1.contains("remember Bike"));

    let mut events = chat.follow("notes", 0);
    let mut seen =
        events.until_end().await.and(events.until_end().await).and(events.until_end().await);
    seen.0.iter_mut().for_each(|(_, it)| _ = it.as_object_mut().unwrap().remove("protocolVersion"));
    assert_eq!(Vec::from_iter(seen.0.iter().map(|(_, event)| event.clone())), stored);
    let found = chat.say("notes", "find lock").await;
    assert_eq!(found.results()[0][1]["source"]["value"], PNG);
    assert_eq!(events.until_end().await, found);
    seen.and(found).assert_numbered_from_one();
}

#[tokio::test]
async fn an_approval_a_trusted_tool_a_mode_and_a_crashed_run_are_taken_up() {
    let place = released();
    let chat = place.serve(scripted()).await;
    let asked = chat.follow("paused", 0).until_end().await;
    let approved =
        chat.run(&resume("paused", asked.interrupt(), json!({"approved": true}))).until_end().await;
    assert_eq!(approved.results(), ["Deleted “Milk”."]);
    asked.and(approved).assert_numbered_from_one();

    assert!(chat.say("planning", "forget Bike").await.text().contains("plan mode"));
    assert_eq!(chat.say("trusting", "forget Bike").await.results(), ["Deleted “Bike”."]);
    assert_eq!(chat.follow("crashed", 0).until_end().await.last().1["type"], "RUN_ERROR");
    assert_eq!(chat.say("crashed", "count to 2").await.text(), "1 2");
}

#[tokio::test]
async fn a_message_of_that_time_can_be_edited() {
    let (place, model) =
        (released(), FauxAdapter::new(hames_eval::Script::from_fn(|_| "Yes.".into())));
    let chat = place.serve(model.clone()).await;
    chat.say("crashed", "Hi").await;
    let mut edit = prompt("notes", "Hi");
    edit["forwardedProps"] = json!({"rewind": "m2"});
    chat.run(&edit).until_end().await;
    let sent = last_sent(&model).join("\n");
    assert!(sent.contains("remember Bike") && !sent.contains("remember Milk"), "{sent}");
}
