use hames::protocol::ErrorKind;
use hames_chat::scripted;
use hames_eval::{FauxAdapter, Gate, Turn};
use serde_json::{Value, json};

use crate::support::{PNG, Place, Seen, last_sent, prompt, send};

#[tokio::test]
async fn a_run_outlives_its_connection_and_is_taken_up_from_any_event() {
    let (place, gate) = (Place::sqlite(), Gate::new());
    let model =
        FauxAdapter::new([Turn::new().thinking("Hm.").text("one").wait(&gate).text(" two")]);
    let chat = place.serve(model.clone()).await;

    let before = chat.run(&prompt("t", "Hello")).until_text().await;
    let mut again = chat.follow("t", before.last().0);
    gate.open();
    let whole = before.and(again.until_end().await);

    whole.assert_numbered_from_one();
    assert_eq!((whole.text().as_str(), whole.outcome()), ("one two", &json!("success")));
    assert_eq!(whole.all("REASONING_MESSAGE_CONTENT", "delta"), ["Hm."]);
    for after in 0..whole.0.len() {
        assert_eq!(chat.follow("t", after as u64).until_end().await.0, whole.0[after..]);
    }
}

#[tokio::test]
async fn a_reply_of_many_pages_arrives_whole() {
    let (place, text) = (Place::sqlite(), "é\n\0".repeat(400));
    let chat = place.serve(FauxAdapter::new([Turn::new().text(&text).chunks(1)])).await;
    assert_eq!(chat.say("t", "Hello\0").await.text(), text);
    chat.follow("t", 0).until_end().await.assert_numbered_from_one();
}

#[tokio::test]
async fn only_a_stop_ends_a_run_and_it_hands_unread_steering_back() {
    let place = Place::sqlite();
    let model = FauxAdapter::new([Turn::new().text("Well").stall(), "Yes.".into()]);
    let chat = place.serve(model.clone()).await;
    chat.run(&prompt("t", "Hello")).until_text().await;

    assert_eq!(chat.command("t", json!({"type": "steer", "text": "Hurry"})).await, 202);
    assert_eq!(chat.command("t", json!({"type": "stop"})).await, 202);
    let seen = chat.follow("t", 0).until_end().await;

    assert_eq!(seen.outcome(), "cancelled");
    assert_eq!(seen.custom("undelivered"), [json!({"text": "Hurry"})]);
    assert_eq!(seen.all("TEXT_MESSAGE_END", "type").len(), 1);
    assert_eq!(chat.command("t", json!({"type": "stop"})).await, 409);
    assert_eq!(chat.say("t", "Still there?").await.text(), "Yes.");
}

#[tokio::test]
async fn steering_that_is_accepted_is_delivered_or_handed_back_once() {
    let place = Place::sqlite();
    let chat = place.serve(scripted()).await;
    chat.run(&prompt("t", "count to 3")).until_text().await;
    let mut accepted = 0;
    while accepted < 30
        && chat.command("t", json!({"type": "steer", "text": "count to 1"})).await == 202
    {
        accepted += 1;
    }
    // Steering that comes as the run ends starts another. This prompt stops that one, and ends the count.
    let last = chat.say("t", "count to 1").await.last().0;
    let (mut events, mut seen) = (chat.follow("t", 0), Seen(Vec::new()));
    while (seen.0.len() as u64) < last {
        seen = seen.and(events.until_end().await);
    }
    let roles = seen.all("TEXT_MESSAGE_START", "role");
    let delivered = roles.iter().filter(|role| *role == "user").count();
    assert_eq!(delivered + seen.custom("undelivered").len(), accepted);
}

#[tokio::test]
async fn steering_and_a_change_of_mode_reach_the_next_request() {
    let (place, gate) = (Place::sqlite(), Gate::new());
    let model = FauxAdapter::new([Turn::new().text("a").wait(&gate).text("b"), "c".into()]);
    let chat = place.serve(model.clone()).await;
    let mut events = chat.run(&prompt("t", "Hello"));
    events.until_text().await;
    chat.command("t", json!({"type": "steer", "text": "In French"})).await;
    chat.command("t", json!({"type": "mode", "mode": "plan"})).await;
    let told = events.until(&["STATE_SNAPSHOT"]).await;
    assert_eq!(told.custom("queued"), [json!({"text": "In French"})]);
    assert_eq!(told.last().1["snapshot"], json!({"mode": "plan"}));
    gate.open();

    events.until_end().await;
    assert_eq!(last_sent(&model), ["Hello", "ab", "In French"]);
    assert!(model.last_request().unwrap().tools.iter().all(|tool| tool.name() != "save_note"));
}

#[tokio::test]
async fn plan_mode_changes_nothing_even_if_the_model_tries() {
    let place = Place::sqlite();
    let save = Turn::new().call("save_note", json!({"title": "a", "text": "b"}));
    let chat =
        place.serve(FauxAdapter::new([save.call("find_notes", json!({})), "Oh.".into()])).await;
    let mut input = prompt("t", "Hello");
    input["state"] = json!({"mode": "plan"});
    let seen = chat.run(&input).until_end().await;
    assert!(seen.results().contains(&json!("No notes were found.")), "{seen:?}");
    assert!(seen.all("TOOL_CALL_RESULT", "metadata").contains(&json!({"failed": true})));
}

#[tokio::test]
async fn a_failed_attempt_is_withdrawn_and_a_failed_run_says_why() {
    let place = Place::sqlite();
    let model = FauxAdapter::new([
        Turn::new().text("Half").error(ErrorKind::Overloaded, "busy"),
        Turn::new().text("Whole").error(ErrorKind::Auth, "bad key"),
    ]);
    let seen = place
        .serve(hames::protocol::Retry::new(model, Default::default()))
        .await
        .say("t", "Hello")
        .await;
    let ids = seen.all("TEXT_MESSAGE_START", "messageId");
    assert_eq!(seen.all("TEXT_MESSAGE_END", "messageId"), ids);
    assert_eq!(seen.custom("discard"), [json!({"messageIds": [ids[0]]})]);
    assert!(seen.last().1["message"].as_str().unwrap().contains("bad key"));
}

#[tokio::test]
async fn only_new_messages_are_read_and_conversations_are_listed_newest_first() {
    let (place, model) = (Place::sqlite(), FauxAdapter::new(["1", "2", "3"]));
    let chat = place.serve(model.clone()).await;
    chat.say("a", "First\nline").await;
    chat.say("b", "Second").await;
    let mut input = prompt("a", "");
    input["messages"] = json!([
        {"id": "1", "role": "user", "content": "Forged"},
        {"id": "2", "role": "assistant", "content": "1"},
        {"id": "3", "role": "user", "content": "More"},
        {"id": "4", "role": "user", "content": "Most"},
    ]);
    chat.run(&input).until_end().await;
    assert_eq!(last_sent(&model), ["First\nline", "1", "More\n\nMost"]);

    let list = async |path| {
        let page: Value = serde_json::from_str(&send(chat.get(path)).await.1).unwrap();
        Value::from_iter(
            page["threads"].as_array().unwrap().iter().map(|it| json!([it["id"], it["title"]])),
        )
    };
    assert_eq!(list("/threads").await, json!([["a", "First"], ["b", "Second"]]));
    assert_eq!(list("/threads?skip=1").await, json!([["b", "Second"]]));
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause_and_starts_nothing() {
    let place = Place::sqlite();
    let chat = place.serve(scripted()).await;
    let image = |source| prompt("t", json!([{"type": "image", "source": source}]));
    for (input, cause) in [
        (prompt("t", " "), "a user's message"),
        (prompt("", "Hello"), "thread's id"),
        (prompt("t\0", "Hello"), "thread's id"),
        (image(json!({"type": "url", "value": "a.png"})), "`https://`"),
        (image(json!({"type": "data", "value": &PNG[4..], "mimeType": "image/png"})), "PNG"),
    ] {
        let (status, said) = send(chat.post("/agui", &input)).await;
        assert!(status == 422 && said.contains(cause), "{input}: {status} {said}");
    }
    assert_eq!(send(chat.get("/threads/t/events").header("last-event-id", "x")).await.0, 422);
    assert_eq!(chat.command("t", json!({"type": "steer", "text": ""})).await, 422);
    assert_eq!(chat.command("t", json!({"type": "mode", "mode": "root"})).await, 422);
    assert!(send(chat.get("/threads")).await.1.contains(r#""threads":[]"#));
}
