use serde::{Deserialize, Serialize};

use super::{CallId, Pending, RunStop};
use crate::{message::Message, usage::Usage};

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use = "`stop` says whether the run completed"]
#[non_exhaustive]
pub struct RunResult {
    /// Why it ended.
    pub stop: RunStop,
    /// The model's last finished reply since the prompt.
    pub reply: Option<Message>,
    /// All that was reported, failed attempts and children included.
    pub usage: Usage,
    /// What it cost in US dollars, failed attempts and children included. `None` if any price in it is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// How many turns it took, not counting its children's.
    pub turns: u32,
    /// The calls that wait for an answer, children's included.
    pub pending: Vec<Pending>,
    /// Answers that changed nothing: the call is unknown, already answered or awaits the other kind, or the run
    /// ended before a result reached its child.
    pub unused_answers: Vec<CallId>,
    /// Messages that are not in the session: late steering and follow-ups, the prompt of a run that could not
    /// start, those that the store failed to save, and those that the provider refused before any reply.
    ///
    /// The model never sees them, not even through `read_back`. The last reply, a stop that was due and the ceiling
    /// are as they were before such a prompt; calls that it closed stay closed. If a store takes a write, fails to
    /// acknowledge it and then cannot be read, there is no way to tell: the message is here, and in the store too.
    pub undelivered: Vec<Message>,
}

impl RunResult {
    /// The result of a run that did nothing.
    pub fn new(stop: RunStop) -> Self {
        Self {
            stop,
            reply: None,
            usage: Usage::default(),
            cost: None,
            turns: 0,
            pending: Vec::new(),
            unused_answers: Vec::new(),
            undelivered: Vec::new(),
        }
    }

    /// The text of [`reply`](Self::reply), or nothing.
    pub fn text(&self) -> String {
        self.reply.as_ref().map(Message::text).unwrap_or_default()
    }

    /// The answer if the run completed; otherwise why it did not.
    pub fn answer(&self) -> Result<String, RunStop> {
        match &self.stop {
            RunStop::Completed => Ok(self.text()),
            stop => Err(stop.clone()),
        }
    }

    /// What a parent's model is told of this run: its answer, or why there is none and its last words.
    pub fn report(&self) -> String {
        self.answer().unwrap_or_else(|stop| match self.text() {
            text if text.is_empty() => format!("The sub-agent did not complete: {stop}."),
            text => format!("The sub-agent did not complete: {stop}. Its last words:\n{text}"),
        })
    }
}
