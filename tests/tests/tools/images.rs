//! One tool whose calls are safe or not by their input.

use std::time::Duration;

use hames::{RepairContext, prelude::*, schema::Repair};
use hames_eval::FauxAdapter;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::{agent_after, calls, complete, sent, streamed};

const STEP: Duration = Duration::from_secs(10);

/// An explicit source or a variant needs no other call; an edit without a source is of the last image.
fn is_independent(input: &Value) -> bool {
    input["source"].is_string() || input["variant"] == true
}

fn chain(input: &mut Value, context: &RepairContext<'_>) -> Result<(), BoxError> {
    if !is_independent(input) {
        let last = context.siblings().iter().rfind(|it| it.call.name == "image");
        input["source"] = last.ok_or("there is no image to edit")?.output.details["id"].clone();
    }
    Ok(())
}

/// Makes or edits an image.
#[tool(concurrency_safe = is_independent, repair = chain)]
async fn image(
    prompt: String,
    source: Option<String>,
    _variant: Option<bool>,
    context: &ToolContext,
) -> ToolOutput {
    // Longer prompts finish sooner, so that the order of finishing is not that of calling.
    sleep(STEP - Duration::from_millis(prompt.len() as u64)).await;
    let id = format!("{prompt}({})", source.unwrap_or_default());
    ToolOutput::new(format!("{id} saw {}", context.siblings().len()))
        .with_details(json!({"id": id}))
}

/// Sets the style.
#[tool(priority = 1)]
async fn style() -> &'static str {
    "style"
}

/// The events, the model, and how many steps the batch took.
async fn draw(batch: Vec<(&str, Value)>) -> (Vec<RunEvent>, FauxAdapter, u64) {
    let ((agent, model), start) = (agent_after(calls(batch)), Instant::now());
    let events = complete(agent.tool(image).tool(style)).await;
    (events, model, start.elapsed().div_duration_f64(STEP).round() as u64)
}

fn variant(prompt: &str) -> (&'static str, Value) {
    ("image", json!({"prompt": prompt, "variant": true}))
}

#[tokio::test(start_paused = true)]
async fn four_variants_take_the_time_of_one_and_none_sees_another() {
    let (events, model, steps) = draw(["a", "bb", "ccc", "dddd"].map(variant).into()).await;

    assert_eq!(steps, 1);
    let mut results = ["a() saw 0", "bb() saw 0", "ccc() saw 0", "dddd() saw 0"];
    assert_eq!(sent(&model), results);
    results.reverse();
    assert_eq!(streamed(&events), results);
}

#[tokio::test(start_paused = true)]
async fn a_chained_edit_waits_and_is_given_its_predecessor() {
    let (events, model, steps) = draw(vec![
        variant("a"),
        ("image", json!({"prompt": "bb", "source": "upload"})),
        ("image", json!({"prompt": "crop"})),
        ("image", json!({"prompt": "tint"})),
        variant("e"),
    ])
    .await;

    assert_eq!(steps, 4);
    let edits = ["crop(bb(upload)) saw 2", "tint(crop(bb(upload))) saw 3"];
    assert_eq!(sent(&model), ["a() saw 0", "bb(upload) saw 0", edits[0], edits[1], "e() saw 4"]);
    let repairs = events.iter().filter_map(|event| match event {
        RunEvent::ToolDispatched { repairs, .. } => Some(repairs.clone()),
        _ => None,
    });
    let repaired: Vec<_> = repairs.flatten().map(|Repair { path, .. }| path).collect();
    assert_eq!(repaired, ["source", "source"]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_with_no_predecessor_gets_the_repairs_error() {
    let (_, model, _) = draw(vec![("image", json!({"prompt": "crop"}))]).await;

    assert_eq!(sent(&model), ["! Not run: invalid input for `image`: there is no image to edit"]);
}

#[tokio::test(start_paused = true)]
async fn a_higher_priority_runs_first_and_history_keeps_call_order() {
    for name in ["style", "Style"] {
        let (events, model, _) = draw(vec![variant("a"), (name, json!({}))]).await;

        assert_eq!(streamed(&events), ["style", "a() saw 1"]);
        assert_eq!(sent(&model), ["a() saw 1", "style"]);
    }
}
