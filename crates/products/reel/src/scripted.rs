//! A stand-in for a model, so that the pipeline runs with no key.

use std::time::Duration;

use hames::protocol::Request;
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

const BEAT: Duration = Duration::from_millis(400);
const COLOURS: [&str; 4] = ["navy", "teal", "plum", "rust"];

/// Plays the director and the designers. It makes four cards, of which only the first depends on the brief.
///
/// Each reply follows from its request alone, so it carries on after a restart as a real model would.
pub fn scripted() -> FauxAdapter {
    FauxAdapter::new(Script::from_fn(reply))
}

fn reply(request: &Request) -> Turn {
    let prompt = request.messages.first().map(|message| message.text()).unwrap_or_default();
    let has_called = |tool: &str| {
        request.messages.iter().flat_map(|message| message.tool_calls()).any(|it| it.name == tool)
    };
    let shots = [
        (&*prompt, 3),
        ("This script came from a scripted model", 2),
        ("A designer made each card, all at once", 2),
        ("Set HAMES_MODEL for a real director", 3),
    ];
    let turn = Turn::new().delay(BEAT);
    match request.tools.first().map(|tool| tool.name()) {
        Some("write_script") => {
            let shots =
                shots.map(|(idea, seconds)| json!({"idea": short(idea), "seconds": seconds}));
            turn.call("write_script", json!({"shots": shots}))
        }
        Some("lock_storyboard") if !has_called("designer") => {
            let tasks =
                (1..).zip(shots).map(|(n, (idea, _))| json!({"task": format!("{n}: {idea}")}));
            tasks
                .fold(turn, |turn, task| turn.call("designer", task))
                .call("wait_agents", json!({}))
        }
        Some("set_card") if !has_called("set_card") => {
            let (number, idea) = prompt.split_once(": ").unwrap_or_default();
            let shot: u32 = number.parse().unwrap_or(1);
            let card =
                json!({"text": short(idea), "colour": COLOURS[shot as usize % COLOURS.len()]});
            turn.delay(BEAT * shot).call("set_card", json!({"shot": shot, "card": card}))
        }
        Some(tool @ ("lock_storyboard" | "render")) => turn.call(tool, json!({})),
        _ => turn.text("Done."),
    }
}

fn short(text: &str) -> String {
    text.trim().chars().take(100).collect()
}
