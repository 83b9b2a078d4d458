//! A stand-in for a model, so that the studio runs with no key.

use hames::{
    Message,
    protocol::{Request, Role},
};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;

/// A model that paints the same lighthouse whatever it is asked: two variants, then two edits of the second.
pub fn scripted() -> FauxAdapter {
    FauxAdapter::new(Script::from_fn(reply)).keep_requests(1)
}

fn reply(request: &Request) -> Turn {
    let since_reply = request.messages.iter().rev().take_while(|it| it.role() == Role::User);
    let last_result =
        since_reply.flat_map(Message::tool_results).next().map(|it| (it.text(), it.is_error));
    match last_result {
        None => Turn::from("I am a scripted model, and I only know lighthouses.")
            .call("draw", json!({"svg": sea("#7ec8f2", "#eaf6ff", "#2a7ab0"), "size": 512}))
            .call("explain", json!({"plan": "The same coast at noon and at dusk."}))
            .call("draw", json!({"svg": sea("#2b2463", "#ff9a62", "#1c2450")})),
        Some((fault, true)) => format!("That did not work: {fault}").into(),
        Some((text, false)) => match text.strip_prefix("Image ").map(str::parse::<i64>) {
            Some(Ok(dusk)) => Turn::new()
                .call("explain", json!({"plan": "Dusk suits it. First the tower, then its light."}))
                .call("edit", json!({"image": dusk, "svg": svg(TOWER)}))
                .call("edit", json!({"image": 0, "svg": svg(LIGHT)}))
                .call("accept", json!({"image": 0})),
            _ => "Here is your lighthouse.".into(),
        },
    }
}

fn svg(shapes: &str) -> String {
    format!("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 160 100'>{shapes}</svg>")
}

fn sea(zenith: &str, horizon: &str, water: &str) -> String {
    svg(&format!(
        "<linearGradient id='sky' x2='0' y2='1'>
           <stop stop-color='{zenith}'/><stop offset='1' stop-color='{horizon}'/>
         </linearGradient>
         <rect width='160' height='73' fill='url(#sky)'/><circle cx='42' cy='68' r='11' fill='#ffe9b0'/>
         <rect y='72' width='160' height='28' fill='{water}'/>
         <path d='M30 76h24M34 81h16M38 86h8' stroke='{horizon}' stroke-linecap='round'/>
         <path d='M78 100q14-22 32-23h22q18 2 28 12v11z' fill='#12142b'/>"
    ))
}

const TOWER: &str = "<path d='M112 78l4-44h10l4 44z' fill='#f4efe6'/>
    <path d='M115.2 43h11.6l.8 9h-13.2zM113.6 61h14.8l.8 9h-16.4z' fill='#d1403a'/>
    <path d='M114 32h14v2.5h-14zM115 25l6-6 6 6z' fill='#12142b'/>";

const LIGHT: &str = "<path d='M121 28.5L0 8v36zM121 28.5L160 22v12z' fill='#fff3b8' opacity='.3'/>
    <rect x='117' y='25' width='8' height='7' fill='#fff3b8'/>";
