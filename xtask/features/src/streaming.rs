//! What is done to a reply as it streams: guardrail filters, and partial typed answers.

use futures_util::stream;
use hames::{
    Adapter,
    prelude::*,
    protocol::{EventStream, Filtered, Request, StopReason},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    cases::HUGE,
    player::Player,
    prose::{deltas, prose},
    table::{Table, Timed, timed},
};

pub(crate) async fn rows(table: &Table) -> Result<(), BoxError> {
    table
        .row("bytes filtered, with a window of 64", 100_000, async |n| filter(n, 64).await)
        .await?;
    table
        .row("bytes of a filter's window, over 200 kB", 400, async |n| filter(200_000, n).await)
        .await?;
    let text = async |n| partial(Report { summary: prose(0, n), ..Report::of(0) }).await;
    table.row("bytes of one string in a partial answer", 100_000, text).await?;
    table.row("items in a partial answer", 1_000, async |n| partial(Report::of(n)).await).await?;
    let nest = |inner, _| Report { parts: vec![inner], ..Report::of(0) };
    let deep = async |n| partial((1..n).fold(Report::of(2_000), nest)).await;
    table.row("objects around 2,000 items in a partial answer", 4, deep).await
}

async fn filter(bytes: usize, window: usize) -> Timed {
    let (text, redact) = (prose(0, bytes), |text: &str| text.replace("Lisbon", "[place]"));
    let model = Player::new(HUGE)?.writing(deltas(&text));
    let agent = Agent::builder(Filtered::new(model, window, move |it| Some(redact(it)))).build()?;
    let expected = redact(&text);
    timed(true, async { Ok(agent.run(&Session::new(), "Go").await.answer()? == expected) }).await
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
struct Report {
    summary: String,
    findings: Vec<Finding>,
    parts: Vec<Report>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
struct Finding {
    line: usize,
    note: String,
    fixed: bool,
}

impl Report {
    fn of(findings: usize) -> Self {
        let finding = |line| Finding { line, note: prose(line, 60), fixed: line % 3 == 0 };
        Self {
            summary: prose(0, 60),
            findings: (0..findings).map(finding).collect(),
            parts: Vec::new(),
        }
    }
}

/// A model that gives these deltas for any schema. A [`Player`] refuses a recursive one, as Anthropic does.
struct Answering(Vec<String>);

impl Adapter for Answering {
    fn stream(&self, request: Request) -> EventStream {
        let deltas = stream::iter(self.0.clone().into_iter().map(Some).chain([None]));
        EventStream::new(&request.cancel, deltas, |delta, out| match delta {
            Some(text) => out.text(text),
            None => out.stop(StopReason::EndTurn),
        })
    }
}

/// Asks for the partial answer after every delta, and then for the validated one.
async fn partial(report: Report) -> Timed {
    let whole = json!(report);
    let pieces = deltas(&whole.to_string());
    let count = pieces.len();
    let agent = Agent::builder(Answering(pieces)).build()?;
    let follow = async {
        let (mut run, mut seen) = (agent.run_typed::<Report>(&Session::new(), "Go"), 0);
        while run.next_partial().await.is_some() {
            seen += 1;
        }
        Ok((seen, run.partial() == Some(&whole), run.await.answer()? == report))
    };
    timed((count, true, true), follow).await
}
