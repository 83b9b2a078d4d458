//! A mode that the user chose stays in force.

use hames::Session;
use serde_json::{Value, json};

use crate::support::{Site, field, model, says, with};

async fn choose_plan(site: &Site) {
    let order = json!({"type": "mode", "mode": "plan"});
    assert_eq!(site.status("POST /threads/t/commands", &order).await, 202);
}

async fn session(site: &Site) -> Session {
    Session::open(site.client.store().clone(), "ada/t").await.unwrap()
}

async fn enforced(site: &Site) -> String {
    session(site).await.identity().modes.pop().unwrap()
}

fn in_act(text: &str) -> Value {
    with(says(&[text]), "state", json!({"mode": "act"}))
}

#[tokio::test]
async fn an_ag_ui_client_with_a_stale_mode_is_corrected_and_can_then_choose() {
    let site = Site::of(&model([])).await;
    site.run(&in_act("one")).await;
    choose_plan(&site).await;
    let told = json!([{"mode": "plan"}]);
    assert_eq!(field(&site.run(&in_act("two")).await, "snapshot"), told);
    assert_eq!(enforced(&site).await, "plan");
    assert_eq!(field(&site.run(&says(&[])).await, "snapshot"), told);

    site.run(&in_act("three")).await;
    assert_eq!(enforced(&site).await, "act");
}

#[tokio::test]
async fn use_chat_chooses_a_mode_only_by_changing_it() {
    let site = Site::of(&model([])).await;
    let steps =
        [("act", "act"), ("act", "plan"), ("act", "plan"), ("plan", "plan"), ("act", "act")];
    for (n, (sent, expected)) in steps.into_iter().enumerate() {
        let message =
            json!({"id": n.to_string(), "role": "user", "parts": [{"type": "text", "text": "Hi"}]});
        let body = json!({"id": "t", "messages": [message], "state": {"mode": sent}});
        site.request("POST /chat", &body).send().await.unwrap().text().await.unwrap();
        assert_eq!(enforced(&site).await, expected, "message {n}");
        if n == 0 {
            choose_plan(&site).await;
        }
    }
}

#[tokio::test]
async fn a_client_that_missed_anothers_prompt_cannot_undo_its_mode() {
    let site = Site::of(&model([])).await;
    let in_mode = |mode: &str, texts| with(says(texts), "state", json!({ "mode": mode }));
    site.run(&in_mode("act", &["one"])).await;
    site.run(&in_mode("plan", &["one", "two"])).await;

    assert_eq!(site.status("POST /agui", &in_mode("act", &["one", "three"])).await, 409);
    assert_eq!(enforced(&site).await, "plan");
    site.run(&in_mode("act", &["one", "two", "three"])).await;
    assert_eq!(enforced(&site).await, "act");
}
