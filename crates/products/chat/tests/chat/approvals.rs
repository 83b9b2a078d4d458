use hames::protocol::Dialect;
use hames_chat::scripted;
use hames_eval::{FauxAdapter, FauxServer, Turn};
use serde_json::json;

use crate::support::{Place, prompt, resume, send};

#[tokio::test]
async fn calls_with_one_model_id_are_answered_apart_and_only_once() {
    let place = Place::sqlite();
    let notes = place.serve(scripted()).await;
    notes.say("n", "remember a").await;
    notes.say("n", "remember b").await;
    notes.shut_down();
    let delete =
        |turn: Turn, title| turn.call_with_id("same", "delete_note", json!({"title": title}));
    let model = FauxAdapter::new([delete(delete(Turn::new(), "a"), "b"), "Done.".into()]);
    let chat = place.serve(model).await;

    let first = chat.say("t", "Tidy").await;
    let deny = resume("t", first.interrupt(), json!({"approved": false, "always": true}));
    let second = chat.run(&deny).until_end().await;
    assert_eq!(second.all("TOOL_CALL_ARGS", "delta"), [r#"{"title":"b"}"#]);
    assert_eq!(send(chat.post("/agui", &deny)).await.0, 409);
    assert_eq!(send(chat.post("/agui", &resume("t", second.interrupt(), json!({})))).await.0, 422);
    let third =
        chat.run(&resume("t", second.interrupt(), json!({"approved": true}))).until_end().await;

    assert_eq!(third.results(), ["Deleted “b”."]);
    chat.shut_down();
    assert_eq!(place.serve(scripted()).await.say("n", "find").await.results(), ["a: a"]);
}

#[tokio::test]
async fn every_dialect_accepts_a_conversation_with_recall_and_a_cancelled_approval() {
    for dialect in Dialect::ALL {
        let save =
            Turn::new().thinking("Hm.").call("save_note", json!({"title": "milk", "text": "a"}));
        let delete = Turn::new().call("delete_note", json!({"title": "milk"}));
        let provider = FauxServer::start([save, delete, "Kept.".into()]).await.unwrap();
        let place = Place::sqlite();
        let chat = place.serve(provider.model(dialect).unwrap()).await;

        let asked = chat.say("t", "Note the milk").await;
        let mut cancel = resume("t", asked.interrupt(), json!({"approved": true}));
        cancel["resume"][0]["status"] = json!("cancelled");
        let seen = chat.run(&cancel).until_end().await;

        assert!(seen.results()[0].as_str().unwrap().contains("the user declined"), "{seen:?}");
        assert_eq!((seen.text().as_str(), provider.prefix_breaks()), ("Kept.", 0), "{dialect:?}");
    }
}

#[tokio::test]
async fn always_allow_holds_for_one_conversation() {
    let place = Place::sqlite();
    let chat = place.serve(scripted()).await;
    let asked = chat.say("t", "forget a").await;
    chat.run(&resume("t", asked.interrupt(), json!({"approved": true}))).until_end().await;
    let asked = chat.say("t", "forget a").await;
    let always = json!({"approved": true, "always": true});
    chat.run(&resume("t", asked.interrupt(), always)).until_end().await;

    chat.say("t", "remember b").await;
    assert_eq!(chat.say("other", "forget b").await.outcome(), "interrupt");
    assert_eq!(chat.say("t", "forget b").await.results(), ["Deleted “b”."]);
}

#[tokio::test]
async fn a_new_message_must_cancel_a_waiting_call_which_then_does_not_run() {
    let place = Place::sqlite();
    let chat = place.serve(scripted()).await;
    chat.say("t", "remember a").await;
    let asked = chat.say("t", "forget a").await;
    let mut next = prompt("t", "find");
    let (status, said) = send(chat.post("/agui", &next)).await;
    assert!(status == 409 && said.contains(asked.interrupt().as_str().unwrap()), "{said}");

    next["resume"] = json!([{"interruptId": asked.interrupt(), "status": "cancelled"}]);
    let seen = chat.run(&next).until_end().await;
    assert_eq!(&seen.all("TOOL_CALL_RESULT", "toolCallId")[0], asked.interrupt());
    assert_eq!(
        seen.all("TOOL_CALL_RESULT", "metadata")[0],
        json!({"failed": true, "denied": true})
    );
    assert_eq!(seen.results()[1], "a: a");
}
