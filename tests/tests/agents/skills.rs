use hames::{Skills, compaction::Size, prelude::*};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

use crate::support::*;

fn shelf() -> Shelf {
    Shelf::default().with("haiku", "Short\n  poems.", "Count syllables.").with(
        "tax",
        "Returns.",
        "Keep receipts.",
    )
}

fn load(name: &str) -> Turn {
    Turn::new().call("load_skill", json!({"name": name}))
}

#[tokio::test]
async fn the_index_is_sent_once_and_a_text_only_on_demand() {
    let (model, shelf) = (plays([load("tax")]), shelf());

    _ = go(on(&model).with(Skills::new(shelf.clone()))).await;

    let index = "Before a task that a skill covers, call `load_skill`.\n- haiku: Short poems.\n- tax: Returns.";
    assert_eq!(tagged(&model, "context"), [index]);
    assert_eq!(results(&model), ["Skill `tax`:\nKeep receipts."]);
    assert_eq!(*shelf.asked.lock().unwrap(), ["tax"]);
}

#[tokio::test]
async fn the_index_keeps_to_its_budget_and_the_rest_can_be_found() {
    let shelf = (0..5_000).fold(shelf(), |it, n| it.with(&format!("a{n}"), "Filler, é.", ""));
    for budget in [25, 100, 2_000] {
        let model = plays([Turn::new().call("find_skills", json!({"query": "POEMS"}))]);

        _ = go(on(&model).with(Skills::new(shelf.clone()).index_tokens(budget))).await;

        let index = &tagged(&model, "context")[0];
        let (tokens, listed) = (Size::text(index.len()).tokens, index.matches("\n- ").count());
        assert!(tokens <= budget && tokens + 10 > budget, "{tokens} of {budget}");
        assert!(index.ends_with(&format!("{} more: search with `find_skills`.", 5_002 - listed)));
        assert!(results(&model)[0].ends_with("`.\n- haiku: Short poems."));
    }
}

#[tokio::test]
async fn a_skill_added_in_mid_run_joins_the_index_and_loads() {
    let shelf = shelf();
    let adding = shelf.clone();
    let model = staged(move |_, turn| {
        adding.clone().with("new", "Fresh.", "Hot off the press.");
        if turn == 0 { load("new") } else { "Done.".into() }
    });

    _ = go(on(&model).with(Skills::new(shelf))).await;

    let has_it: Vec<_> = tagged(&model, "context").iter().map(|it| it.contains("- new")).collect();
    assert_eq!(has_it, [false, true]);
    assert_eq!(results(&model), ["Skill `new`:\nHot off the press."]);
}

#[tokio::test]
async fn a_loaded_skill_and_the_index_survive_compaction() {
    let text = "Keep receipts. ".repeat(100);
    let reads = (0..40).map(|_| call("read", &"x".repeat(2_000)));
    let script: Script = [load("tax")].into_iter().chain(reads).chain(["Done.".into()]).collect();
    let model = FauxAdapter::new(script).capabilities(|it| it.context_window = 8_000);
    let skills = Skills::new(shelf().with("tax", "Returns.", &text));

    let result = go(on(&model).with(skills).tool(Desk::default().read())).await;

    assert_eq!(result.stop, RunStop::Completed);
    assert_eq!(tagged(&model, "ledger").len(), 1);
    assert_eq!(results(&model)[0], format!("Skill `tax`:\n{text}"));
    assert_eq!(tagged(&model, "context").len(), 1);
}

#[tokio::test]
async fn a_skill_is_pinned_once_however_often_it_is_loaded() {
    let model = plays([load("tax").call("load_skill", json!({"name": "tax"})), load("tax")]);

    _ = go(on(&model).with(Skills::new(shelf()))).await;

    assert_eq!(results(&model)[1..], ["Skill `tax` is already loaded, above."; 2]);
}

#[tokio::test]
async fn the_loader_is_never_given_a_name_that_the_agent_was_not_offered() {
    let (model, shelf) = (plays([load("../tax"), load("haiku")]), shelf());

    _ = go(on(&model).with(Skills::new(shelf.clone()).only(["tax"]))).await;

    let refusals =
        ["../tax", "haiku"].map(|it| format!("unknown skill `{it}`; the nearest is `tax`"));
    assert_eq!(results(&model), refusals);
    assert!(shelf.asked.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_oversized_skill_is_refused_and_the_session_goes_on() {
    let model = plays([load("big")]);
    let shelf = shelf().with("big", "Huge.", &"x".repeat(Skills::MAX_BYTES + 1));

    let result = go(on(&model).with(Skills::new(shelf))).await;

    assert_eq!(result.stop, RunStop::Completed);
    assert_eq!(results(&model), ["skill `big` has 100001 bytes; the limit is 100000"]);
}

#[tokio::test]
async fn a_mode_that_hides_the_tool_gets_no_index() {
    let model = plays([]);
    let bare = ModeProfile::new("bare").tools(["find_skills"]);

    _ = go(on(&model).with(Skills::new(shelf())).mode(bare).initial_mode("bare")).await;

    assert!(tagged(&model, "context").is_empty());
}
