//! Which messages of a request are new, and what a new one does to the run and the history.

use futures_util::future::join_all;
use hames::protocol::ErrorKind;
use hames_eval::Turn;
use serde_json::json;

use crate::support::{Site, approves, asked, asks_to_pay, field, last_sent, model, says, with};

#[tokio::test]
async fn a_prompt_whose_run_failed_is_stored_once_however_the_client_goes_on() {
    let fails = || Turn::new().error(ErrorKind::Auth, "bad key");
    let model = model([fails(), fails()]);
    let site = Site::of(&model).await;
    assert_eq!(site.end_of(&says(&["one"])).await["code"], "auth");
    assert_eq!(site.end_of(&says(&["one"])).await["code"], "auth");
    assert_eq!(site.end_of(&says(&["one", "two"])).await["outcome"]["type"], "success");
    assert_eq!(last_sent(&model), ["one", "two"]);
    assert_eq!(site.history().await, json!(["one", "two", "Yes."]));
}

#[tokio::test]
async fn a_refused_prompt_is_sent_again_alone_but_never_with_the_next() {
    let refuses = || Turn::new().error(ErrorKind::InvalidRequest, "no");
    let model = model([refuses(), "Now.".into(), refuses()]);
    let site = Site::of(&model).await;
    let handed_back = field(&site.run(&says(&["one"])).await, "value");
    assert_eq!(handed_back, json!([{"text": "one", "messageId": "one"}]));
    site.run(&says(&["one"])).await;
    site.run(&says(&["rude"])).await;
    site.run(&says(&["rude", "polite"])).await;
    assert_eq!(last_sent(&model), ["one", "Now.", "polite"]);

    site.run(&with(says(&["kind"]), "forwardedProps", json!({"rewind": "rude"}))).await;
    assert_eq!(last_sent(&model), ["one", "Now.", "kind"]);
    assert_eq!(site.history().await, json!(["one", "Now.", "kind", "Yes."]));
}

#[tokio::test]
async fn nothing_before_a_known_message_is_new() {
    let site = Site::of(&model([])).await;
    site.run(&says(&["one"])).await;
    site.run(&says(&["long ago", "one", "two"])).await;
    assert_eq!(site.history().await, json!(["one", "Yes.", "two", "Yes."]));
}

#[tokio::test]
async fn requests_that_race_start_one_run() {
    let model = model([asks_to_pay()]);
    let site = Site::of(&model).await;
    let prompt = says(&["Pay"]);
    let ends = join_all((0..8).map(|_| site.end_of(&prompt))).await;
    assert!(ends.iter().all(|end| *end == ends[0]), "{ends:?}");

    let approval = approves(&ends[0]);
    let mut statuses = join_all((0..8).map(|_| site.status("POST /agui", &approval))).await;
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 409, 409, 409, 409, 409, 409, 409]);
    site.run(&prompt).await;
    assert_eq!((site.history().await, model.request_count()), (json!(["Pay", "Paid.", "Yes."]), 2));
}

#[tokio::test]
async fn a_client_that_gives_all_its_messages_one_id_is_still_heard() {
    let site = Site::of(&model([])).await;
    for text in ["one", "two"] {
        site.run(&with(
            says(&[]),
            "messages",
            json!([{"id": "u", "role": "user", "content": text}]),
        ))
        .await;
    }
    assert_eq!(site.history().await, json!(["one", "Yes.", "two", "Yes."]));
}

#[tokio::test]
async fn a_new_message_or_an_edit_stops_the_run_that_is_under_way() {
    let model = model([Turn::new().stall(), "Two.".into(), Turn::new().stall()]);
    let site = Site::of(&model).await;
    assert_eq!(site.status("POST /agui", &says(&["one"])).await, 200);
    asked(&model, 1).await;
    assert_eq!(field(&site.run(&says(&["one", "two"])).await, "delta"), json!(["Two."]));

    site.status(
        "POST /chat",
        &json!({"id": "t", "messages": [
            {"id": "three", "role": "user", "parts": [{"type": "text", "text": "three"}]},
        ]}),
    )
    .await;
    asked(&model, 3).await;
    site.run(&with(says(&["again"]), "forwardedProps", json!({"rewind": "two"}))).await;
    assert_eq!(last_sent(&model), ["one", "again"]);
    let unknown = with(says(&["more"]), "forwardedProps", json!({"rewind": "two"}));
    assert_eq!(site.status("POST /agui", &unknown).await, 422);
}

#[tokio::test]
async fn an_edit_closes_a_waiting_call_and_keeps_the_mode_that_was_chosen_since() {
    let model = model([asks_to_pay()]);
    let site = Site::of(&model).await;
    let approval = approves(&site.end_of(&says(&["Pay"])).await);
    site.status("POST /threads/t/commands", &json!({"type": "mode", "mode": "plan"})).await;
    site.run(&with(says(&["Wait"]), "forwardedProps", json!({"rewind": "Pay"}))).await;
    assert_eq!(site.status("POST /agui", &approval).await, 409);

    // Plan mode hides every tool but `pay`.
    site.run(&with(says(&["Look"]), "tools", json!([{"name": "look", "description": ""}]))).await;
    assert_eq!(last_sent(&model), ["Wait", "Yes.", "Look"]);
    assert!(model.last_request().unwrap().tools.iter().all(|tool| tool.name() != "look"));
    assert_eq!(site.get("/threads/t").await["mode"], "plan");
}

#[tokio::test]
async fn a_run_that_no_request_began_is_part_of_the_conversation() {
    let model = model([]);
    let site = Site::of(&model).await;
    site.run(&says(&["one"])).await;
    let sent = site.client.send("ada/t", "from a queue").await.unwrap();
    assert_eq!(site.client.wait(&sent).await.unwrap().text(), "Yes.");
    assert_eq!(site.history().await, json!(["one", "Yes.", "from a queue", "Yes."]));
    site.run(&with(says(&["anew"]), "forwardedProps", json!({"rewind": "one"}))).await;
    assert_eq!(last_sent(&model), ["anew"]);
}
