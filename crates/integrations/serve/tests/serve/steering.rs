//! Steering is taken once, however it is sent again.

use hames_eval::{Gate, Turn};
use serde_json::json;

use crate::support::{Site, asked, model, says, with};

#[tokio::test]
async fn steering_that_is_sent_again_after_its_run_is_not_taken_again() {
    let gate = Gate::new();
    let model = model([Turn::new().wait(&gate).text("Well.")]);
    let site = Site::of(&model).await;
    let steer = async |id: &str| {
        let order = json!({"type": "steer", "id": id, "text": "Be brief"});
        site.status("POST /threads/t/commands", &order).await
    };
    site.status("POST /agui", &says(&["Go"])).await;
    asked(&model, 1).await;
    let (queued, ended) = (site.follow("queued").await, site.follow("RUN_FINISHED").await);
    assert_eq!(steer("s").await, 202);
    queued.await;
    gate.open();
    ended.await;

    assert_eq!((steer("s").await, steer("other").await), (202, 409));
    let says =
        |text| with(says(&[]), "messages", json!([{"id": "s", "role": "user", "content": text}]));
    site.run(&says("Be brief")).await;
    assert_eq!(site.history().await, json!(["Go", "Well.", "Be brief", "Yes."]));
    site.run(&says("Another text")).await;
    assert_eq!(site.history().await[4], "Another text");
}
