//! What a follower of a session sees, and how it is stored.

use std::time::Duration;

use hames_kernel::RunEvent;
use hames_protocol::{Event as ModelEvent, Message};
use hames_store::queue::Chunk;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;

/// One thing that happened to a session on a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Event {
    /// A run begins for the command with the id `input` and this `data`; with none, for a deadline. Exactly one
    /// [`RunEvent::RunEnd`] ends it, however many workers it takes.
    Started { input: Option<String>, data: Value },
    /// An event of the run. Neighbouring deltas of one part may be joined.
    Run(RunEvent),
    /// The same run goes on, after a crash, a shutdown or a hand-off. A reply that had no `Stop` is void, and is
    /// streamed again. Turns count from 1 again, and a call that may be repeated is dispatched again.
    Resumed,
    /// The steering command `input` was handed to the run. If a pause or a crash comes first, it is handed over again.
    Steered { input: String, message: Message },
    /// The run for `input` could not go on, and is tried again after `delay`.
    Retrying { input: Option<String>, error: String, delay: Duration },
    /// Workers have given up. Nothing more happens until the session is sent a resume or a stop.
    Parked { input: Option<String>, reason: String },
    /// The conversation went back to just before the prompt with this id. The first `kept` prompts remain.
    Rewound { prompt: u64, kept: usize },
    /// The session was erased from, rewound or run by a program that is not a worker. Earlier events may no longer
    /// hold: read [`Session::conversation`](hames_kernel::Session::conversation).
    Amended,
}

impl Event {
    /// The new text, if this is a piece of the model's answer.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Run(event) => event.text(),
            _ => None,
        }
    }

    /// Takes in the delta that follows this one. False if `next` is anything else.
    pub(crate) fn join(&mut self, next: &RunEvent) -> bool {
        use ModelEvent::{TextDelta, ThinkingDelta, ToolCallDelta};
        let (Self::Run(RunEvent::Model { event }), RunEvent::Model { event: next }) = (self, next)
        else {
            return false;
        };
        match (event, next) {
            (TextDelta { index, text }, TextDelta { index: part, text: more })
            | (ThinkingDelta { index, text }, ThinkingDelta { index: part, text: more })
            | (
                ToolCallDelta { index, arguments: text },
                ToolCallDelta { index: part, arguments: more },
            ) if index == part => {
                text.push_str(more);
                true
            }
            _ => false,
        }
    }
}

/// Consecutive events, each with its number.
pub(crate) type Numbered = Vec<(u64, Event)>;

/// The events of a stored chunk.
pub(crate) fn decode(chunk: &Chunk) -> Result<Numbered, Error> {
    let first = (chunk.last + 1).saturating_sub(chunk.lines.lines().count() as u64);
    (first..)
        .zip(chunk.lines.lines())
        .map(|(number, line)| Ok((number, serde_json::from_str(line)?)))
        .collect()
}

pub(crate) fn encode(events: &Numbered) -> serde_json::Result<String> {
    events.iter().map(|(_, event)| Ok(serde_json::to_string(event)? + "\n")).collect()
}
