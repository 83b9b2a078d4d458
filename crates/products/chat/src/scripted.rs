//! A stand-in for a model, so that the chat can be tried without a key.

use std::time::Duration;

use hames::{
    Media, Message, Skills,
    protocol::{Request, Role},
};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

const HELP: &str = "I am a scripted model: set `HAMES_MODEL` for a real one. I understand \
    `remember TITLE: TEXT`, `find WORDS`, `forget TITLE`, `review` and `count to N`.";

/// A model that follows a few commands, at a reader's pace, and says that it is scripted.
pub fn scripted() -> FauxAdapter {
    FauxAdapter::new(Script::from_fn(reply)).keep_requests(0)
}

fn reply(request: &Request) -> Turn {
    let news = request.messages.rsplit(|it| it.role() == Role::Assistant).next().unwrap_or(&[]);
    let is_users =
        |it: &&Message| it.tool_results().count() == 0 && !it.text().starts_with("<context");
    let Some(prompt) = news.iter().rfind(is_users) else {
        let failed = news.iter().flat_map(Message::tool_results).any(|result| result.is_error);
        return say(if failed { "That did not happen; the card says why." } else { "Done." });
    };
    let text = prompt.text();
    let (verb, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    let (tool, input) = match verb.to_lowercase().as_str() {
        "remember" => {
            let (title, text) = rest.split_once(": ").unwrap_or((rest, rest));
            let with_image = prompt.media().any(Media::is_image);
            ("save_note", json!({"title": title, "text": text, "with_image": with_image}))
        }
        "find" => ("find_notes", json!({"query": rest})),
        "forget" => ("delete_note", json!({"title": rest})),
        "review" => (Skills::LOAD, json!({"name": "weekly-review"})),
        "count" => {
            let end = rest.trim_start_matches("to ").parse().unwrap_or(100).min(10_000);
            return say(&(1..=end).map(|n: u32| n.to_string()).collect::<Vec<_>>().join(" "));
        }
        _ => {
            return say(&format!("You said: {}\n\n{HELP}", &text[..text.floor_char_boundary(200)]));
        }
    };
    if !request.tools.iter().any(|spec| spec.name() == tool) {
        return say(&format!("I would call `{tool}`, but plan mode does not offer it."));
    }
    Turn::new().thinking(format!("My script answers “{verb}” with {tool}.")).call(tool, input)
}

fn say(text: &str) -> Turn {
    let pause = Duration::from_millis(30);
    text.split_inclusive(' ').fold(Turn::new(), |turn, word| turn.text(word).delay(pause))
}
