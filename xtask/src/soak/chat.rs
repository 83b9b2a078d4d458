//! `cargo xtask soak --chat`: one conversation of thousands of turns, with prompts of every size.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use cpu_time::ProcessTime;
use hames::{Agent, RunStop, Session, journal::Entry, tool};
use hames_eval::{FauxServer, Script, Turn};
use hames_kernel::READ_BACK;
use hames_protocol::{Dialect, Message, Request};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

const FACT: &str = "The locker code is 7391-quince.";
const QUESTION: &str = "What was the locker code?";

#[derive(Debug, Default, Serialize)]
pub(super) struct Report {
    window: u64,
    turns: u32,
    completed: u32,
    requests: usize,
    /// Requests that lacked the first prompt's opening, the previous reply or the newest prompt's opening.
    blind_requests: usize,
    /// Results that were not in the request after their call.
    unseen_results: usize,
    /// Whether one `read_back` call at the end found what turn 5 said.
    fact_found: bool,
    compactions: usize,
    prefix_breaks: usize,
    /// Of this whole process, the server included, in the second and in the last tenth of the turns.
    cpu_us_a_turn: [u128; 2],
}

impl Report {
    pub(super) fn is_sound(&self) -> bool {
        (self.completed, self.blind_requests, self.unseen_results) == (self.turns, 0, 0)
            && self.fact_found
            && self.prefix_breaks == self.compactions
    }
}

/// What the model knows, apart from its requests.
#[derive(Default)]
struct Watch {
    turn: u32,
    has_called: bool,
    report: Report,
}

/// Looks an order up.
#[tool(read_only)]
async fn order(turn: u32) -> String {
    let bytes = if turn.is_multiple_of(50) { 60_000 } else { 1_600 };
    format!("Order {turn}: {}", "shipped, ".repeat(bytes / 9))
}

/// Every 250 turns have the same mix of sizes.
fn prompt(turn: u32) -> String {
    let bytes = match turn % 250 {
        125 => 1_000_000,
        place if place.is_multiple_of(25) => 20_000,
        place if place.is_multiple_of(4) => 2_000,
        _ => 0,
    };
    let fact = if turn == 5 { FACT } else { "" };
    format!("Prompt {turn}: {fact}{}", " Please go on.".repeat(1 + bytes / 14))
}

fn reply(watch: &mut Watch, request: &Request) -> Turn {
    let (turn, report) = (watch.turn, &mut watch.report);
    let texts: Vec<_> = request.messages.iter().map(Message::text).collect();
    let has = |opening: &str| texts.iter().any(|text| text.contains(opening));
    let is_last = turn == report.turns;
    let newest = if is_last { QUESTION.into() } else { format!("Prompt {turn}:") };
    let sees_all =
        has("Prompt 1:") && has(&newest) && (turn == 1 || has(&format!("Reply {}.", turn - 1)));
    report.requests += 1;
    report.blind_requests += usize::from(!sees_all);

    if watch.has_called {
        let result = request.messages.iter().flat_map(Message::tool_results).last();
        let result = result.map(|it| it.text()).unwrap_or_default();
        report.fact_found |= is_last && result.contains(FACT);
        report.unseen_results +=
            usize::from(!is_last && !result.starts_with(&format!("Order {turn}:")));
    } else if is_last || turn.is_multiple_of(5) {
        watch.has_called = true;
        return match is_last {
            true => Turn::new().call(READ_BACK, json!({ "query": QUESTION })),
            false => Turn::new().thinking("Look it up.").call("order", json!({ "turn": turn })),
        };
    }
    format!("Reply {turn}. {}", "That is noted. ".repeat(1 + turn as usize % 20)).into()
}

pub(super) async fn soak(turns: u32, window: u64) -> Result<Report> {
    let report = Report { window, turns, ..Report::default() };
    let watch = Arc::new(Mutex::new(Watch { report, ..Watch::default() }));
    let model = watch.clone();
    let script = Script::from_fn(move |request| reply(&mut model.lock(), request).chunks(1_000));
    let server =
        FauxServer::builder(script).context_window(window).keep_requests(1).start().await?;
    let agent = Agent::builder(server.model(Dialect::Anthropic)?).tool(order).build()?;

    let (session, mut spent) = (Session::new(), [Duration::ZERO; 10]);
    for turn in 1..=turns {
        {
            let mut watch = watch.lock();
            (watch.turn, watch.has_called) = (turn, false);
        }
        let (text, started) =
            (if turn == turns { QUESTION.into() } else { prompt(turn) }, ProcessTime::now());
        let stop = agent.run(&session, text).await.stop;
        // The last turn searches the whole journal, so it is not like the others.
        spent[((turn - 1) * 10 / turns) as usize] += started.elapsed() * u32::from(turn < turns);
        watch.lock().report.completed += u32::from(stop == RunStop::Completed);
    }

    // The passes of compaction before one request are one edit.
    let (mut compactions, mut has_compacted, mut has_asked) = (0, false, false);
    for record in session.records().await? {
        match record.entry {
            Entry::Compacted { .. } | Entry::Finished { shown: Some(_), .. } if !has_compacted => {
                has_compacted = matches!(record.entry, Entry::Compacted { .. }) || compactions == 0;
            }
            Entry::Requested { .. } => {
                compactions += usize::from(std::mem::take(&mut has_compacted) && has_asked);
                has_asked = true;
            }
            _ => {}
        }
    }
    let cpu_us_a_turn = [1, 9].map(|tenth| spent[tenth].as_micros() * 10 / u128::from(turns));
    let report = std::mem::take(&mut watch.lock().report);
    Ok(Report { compactions, prefix_breaks: server.prefix_breaks(), cpu_us_a_turn, ..report })
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_long_chat_is_never_blind_and_finds_what_left_its_view() {
        for window in [4_096, 32_000] {
            let report = super::soak(260, window).await.unwrap();

            assert!(report.is_sound() && report.compactions > 5, "{report:?}");
        }
    }
}
