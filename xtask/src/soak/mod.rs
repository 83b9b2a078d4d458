//! `cargo xtask soak`: a long scripted session over real HTTP, and what compaction did to it.

mod chat;

use std::{
    collections::HashMap,
    num::NonZeroU32,
    process::ExitCode,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use anyhow::Context;
use hames::Tool;
use hames_eval::{FauxServer, Script, Turn};
use hames_kernel::{
    Agent, BodyKind, BoxError, Clearing, MicroCompactPolicy, Outcome, RunStop, Session,
    ToolContext, journal::Entry,
};
use hames_protocol::{Dialect, ErrorKind, Message, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json};

const PROMPT: &str = "Survey every page of the archive, and keep to the house style.";
const TOOL: &str = "fetch";
const RESULT_BYTES: usize = 4096;
/// How many decisions, and as many artifacts, are recorded at most, spread over the session.
const MILESTONES: u32 = 10;

/// Runs a long scripted session through the faux server and prints one JSON line of measured values.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many tool calls the model makes, one a round, each with a 4 KiB result; or how many turns a chat has.
    #[arg(long, value_name = "N", required_unless_present = "chat")]
    rounds: Option<NonZeroU32>,
    /// The model's context window. Defaults to 32,000; a chat is held in 4,096, 32,000 and 200,000.
    #[arg(long, value_name = "TOKENS")]
    window: Option<u64>,
    /// Hold a conversation, by default of 5,000 turns, with prompts of up to 1 MB.
    #[arg(long, conflicts_with_all = ["keep_recent", "every_turn"])]
    chat: bool,
    /// How many of the latest results compaction spares.
    #[arg(long, value_name = "K", default_value_t = MicroCompactPolicy::default().keep_recent)]
    keep_recent: usize,
    /// Compact after each round rather than between the marks.
    #[arg(long)]
    every_turn: bool,
}

#[derive(Debug, Serialize)]
struct Report {
    /// Results in the journal.
    rounds: usize,
    /// Content that the journal says was cleared. Stubs that move into the ledger do not count.
    cleared: usize,
    cleared_twice: usize,
    compactions: usize,
    prefix_breaks: usize,
    max_prompt_tokens: u64,
    identity_kept: bool,
    stop: Value,
}

/// Returns a page, and now and then records a decision and an artifact.
struct Fetch {
    milestone_every: u32,
}

impl Fetch {
    fn milestone(&self, page: u32) -> Option<[String; 2]> {
        (page - 1).is_multiple_of(self.milestone_every).then(|| {
            [format!("Page {page} is authoritative."), format!("The summary of page {page}.")]
        })
    }
}

impl Tool for Fetch {
    fn spec(&self) -> ToolSpec {
        let schema = json!({
            "type": "object",
            "properties": {"page": {"type": "integer", "minimum": 1}},
            "required": ["page"]
        });
        ToolSpec::new(TOOL, "Fetches one page of the archive.", schema)
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let page: u32 = serde_json::from_value(input["page"].clone())?;
        if let Some([decision, artifact]) = self.milestone(page) {
            context.record_decision(decision);
            context.accept_artifact(format!("summary-{page}"), artifact);
        }
        Ok(format!("{:.<RESULT_BYTES$}", format!("Page {page}")).into())
    }
}

/// Reasons before each call, so that the server can refuse reasoning that follows an edit.
fn script(rounds: u32) -> Script {
    let asked = AtomicU32::new(0);
    Script::from_fn(move |_| match asked.fetch_add(1, Relaxed) + 1 {
        page if page <= rounds => Turn::new().thinking("Next.").call(TOOL, json!({"page": page})),
        _ => "The survey is done.".into(),
    })
}

async fn soak(args: &Args) -> anyhow::Result<(Report, RunStop)> {
    let Args { rounds, window, keep_recent, every_turn, .. } = *args;
    let (rounds, window) = (rounds.map_or(1, NonZeroU32::get), window.unwrap_or(32_000));
    let server = FauxServer::builder(script(rounds)).context_window(window).keep_requests(1);
    let server = server.start().await?;
    let fetch = Fetch { milestone_every: rounds.div_ceil(MILESTONES) };
    let mut identity: Vec<_> =
        (1..=rounds).filter_map(|it| fetch.milestone(it)).flatten().collect();
    identity.push(PROMPT.into());
    let agent = Agent::builder(server.model(Dialect::Anthropic)?)
        .tool(fetch)
        .compaction(MicroCompactPolicy { keep_recent, every_turn, ..Default::default() })
        .max_turns(u32::MAX)
        .build()?;
    let session = Session::new();

    let stop = agent.run(&session, PROMPT).await.stop;

    let (mut results, mut compactions) = (0, 0);
    let mut times_cleared = HashMap::<Clearing, usize>::new();
    for record in session.records().await? {
        match record.entry {
            Entry::Finished { output, .. } if !output.is_error => results += 1,
            Entry::Compacted { clearings } => {
                compactions += 1;
                for body in clearings.iter().filter(|it| it.kind != BodyKind::Shell) {
                    *times_cleared.entry(*body).or_default() += 1;
                }
            }
            _ => {}
        }
    }
    // The adapter recovers from a refused signature by itself, which would hide a bug in the kernel.
    if let Some(refusal) =
        server.rejections().iter().find(|it| it.kind == ErrorKind::InvalidRequest)
    {
        anyhow::bail!("the server refused a request: {refusal}");
    }
    let last = server.last_request().map(|request| request.messages).unwrap_or_default();
    let last: String = last.iter().map(Message::text).collect();
    let report = Report {
        rounds: results,
        cleared: times_cleared.values().sum(),
        cleared_twice: times_cleared.values().filter(|times| **times > 1).count(),
        compactions,
        prefix_breaks: server.prefix_breaks(),
        max_prompt_tokens: server.max_prompt_tokens(),
        identity_kept: identity.iter().all(|words| last.contains(words)),
        stop: serde_json::to_value(&stop)?.get("type").context("a stop has a type")?.clone(),
    };
    Ok((report, stop))
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.chat {
        let mut sound = true;
        for window in args.window.map_or(vec![4_096, 32_000, 200_000], |window| vec![window]) {
            let report = chat::soak(args.rounds.map_or(5_000, NonZeroU32::get), window).await?;
            println!("{}", serde_json::to_string(&report)?);
            sound &= report.is_sound();
        }
        return Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let (report, stop) = soak(&args).await?;
    println!("{}", serde_json::to_string(&report)?);
    if stop != RunStop::Completed {
        eprintln!("the run did not complete: {stop}");
    }
    let sound = stop == RunStop::Completed && report.identity_kept && report.cleared_twice == 0;
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn measure(rounds: u32, window: u64, every_turn: bool) -> Report {
        let (rounds, window) = (NonZeroU32::new(rounds), Some(window));
        soak(&Args { rounds, window, keep_recent: 4, every_turn, chat: false }).await.unwrap().0
    }

    #[tokio::test]
    async fn compacting_every_turn_clears_each_body_once() {
        let report = measure(50, 32_000, true).await;

        assert_eq!((report.rounds, report.cleared, report.cleared_twice), (50, 46, 0));
        assert_eq!((report.compactions, report.prefix_breaks), (46, 46));
    }

    #[tokio::test]
    async fn a_long_session_fits_its_window_and_rarely_breaks_the_prefix() {
        let report = measure(200, 32_000, false).await;

        assert_eq!((report.rounds, report.identity_kept), (200, true));
        assert_eq!(report.stop, "completed");
        assert_eq!(report.prefix_breaks, report.compactions);
        assert!((1..200 / 8).contains(&report.compactions), "{report:?}");
    }

    #[tokio::test]
    async fn a_window_too_small_for_the_identity_is_reported() {
        let report = measure(20, 200, false).await;

        assert_eq!((report.identity_kept, &report.stop), (false, &json!("overflow")));
    }
}
