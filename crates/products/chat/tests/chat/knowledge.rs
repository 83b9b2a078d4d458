use std::fs;

use hames_chat::scripted;
use hames_eval::{FauxAdapter, Turn};
use serde_json::json;

use crate::support::{PNG, Place, last_sent, prompt};

async fn notes_are_kept_found_and_recalled(place: Place) {
    let chat = place.serve(scripted()).await;
    let source = json!({"type": "data", "value": PNG, "mimeType": "image/png"});
    let image = json!({"type": "image", "source": source});
    let words = json!({"type": "text", "text": "remember Bike: ÖSTER's 100% lock is 4711"});
    let saved = chat.run(&prompt("a", json!([image, words]))).until_end().await;
    assert_eq!(saved.custom("progress")[0]["message"], "Writing the note");
    chat.say("a", "remember Door: the lock sticks").await;
    let again = chat.say("a", "remember Door: gone").await;
    assert_eq!(again.all("TOOL_CALL_RESULT", "metadata"), [json!({"failed": true})]);

    let found = json!([
        {"type": "text", "text": "Bike: ÖSTER's 100% lock is 4711"},
        {"type": "image", "source": source, "metadata": {"filename": "Bike"}},
        {"type": "text", "text": "Door: the lock sticks"},
    ]);
    assert_eq!(chat.say("b", "find öster lock").await.results(), [found]);
    assert_eq!(chat.say("b", "find _x%'").await.results(), ["No notes were found."]);

    chat.shut_down();
    let model = FauxAdapter::new(["Oil it."]);
    place.serve(model.clone()).await.say("c", "Why is the DOOR so stiff?").await;
    assert_eq!(
        last_sent(&model)[1..],
        ["<context about=\"note: Door\">\nthe lock sticks\n</context>"]
    );
}

#[tokio::test]
async fn notes_are_kept_found_and_recalled_on_sqlite() {
    notes_are_kept_found_and_recalled(Place::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn notes_are_kept_found_and_recalled_on_postgres() {
    notes_are_kept_found_and_recalled(Place::postgres().await).await;
}

const SKILL: &str =
    "---\nname: haiku\ndescription: >-\n  Writes\n  verse: café.\n---\n\nFive.\n---\nSeven.\n";

fn write(place: &Place, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(place.skills().join("haiku")).unwrap();
    fs::write(place.skills().join("haiku/SKILL.md"), bytes).unwrap();
}

#[tokio::test]
async fn a_skill_that_is_added_while_serving_is_listed_and_loaded() {
    let place = Place::sqlite();
    let load = Turn::new().call("load_skill", json!({"name": "haiku"}));
    let model = FauxAdapter::new([load, "Done.".into()]);
    let chat = place.serve(model.clone()).await;
    write(&place, SKILL);
    assert_eq!(chat.say("t", "Hello").await.results(), ["Skill `haiku`:\nFive.\n---\nSeven."]);
    assert!(last_sent(&model)[1].contains("- haiku: Writes verse: café."));
}

#[tokio::test]
async fn a_broken_skill_stops_no_conversation_and_a_sloppy_one_is_offered() {
    let (place, model) = (Place::sqlite(), FauxAdapter::new(["One.", "Two."]));
    write(&place, "");
    let chat = place.serve(model.clone()).await;
    chat.say("t", "Hello").await;
    write(&place, "---\ndescription: Plans trips. Use when: asked\n---\n");
    chat.say("u", "Hello").await;

    assert_eq!(model.requests().len(), 2);
    assert!(last_sent(&model)[1].contains("- haiku: Plans trips. Use when: asked"));
}
