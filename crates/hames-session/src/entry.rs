use std::sync::Arc;

use hames_protocol::{
    Content, Error, Message, Part, RefusedSeals, StopReason, ToolSpec, Usage,
    run::{
        Answer, CallId, ChildId, ChildRef, Clearing, ModeChange, ModelUsage, Prepared, RunStop,
        Source, Spend, ToolOutput,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One thing that happened in a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Entry {
    /// The session, or a fork of it, began. Its random `id` makes idempotency keys unique.
    Created { id: String },
    /// A run began.
    RunStarted,
    /// The run's own ceiling, which the runs that resume it keep, is now this mode.
    CeilingSet { mode: Option<String> },
    /// A message for the model. It waits for any open model call or batch to end.
    Added { source: Source, message: Message },
    /// The input with this id was taken. If it had a message, that is the record before this one.
    Taken { id: String },
    /// The user's message in record `added` was handed back unanswered: the store or the provider refused it.
    Retracted { added: u64 },
    /// The context under `key` is no longer provided, and leaves the view: an edit.
    ContextWithdrawn { key: String },
    /// The product's `text` takes the place of these messages, and of their calls' results: an edit.
    Condensed { ids: Vec<u64>, text: String },
    /// The records from `to` up to this one are undone, but for their usage.
    Rewound { to: u64 },
    /// The content of record `id`, and its copies, were replaced in the journal: an edit.
    Erased { id: u64 },
    /// The agent with this name has the conversation from now on.
    HandedOff { agent: String },
    /// The system prompt or the tool list changed: an edit.
    Framed { system: Arc<str>, tools: Arc<[ToolSpec]> },
    /// A request of about this many tokens was sent to `model`.
    Requested { model: Arc<str>, tokens: u64 },
    /// A reply that is taking long has written `text`, from byte `start` of its text on.
    Streamed { start: usize, text: String },
    /// The model replied. Its calls at the `barred` places must never run. A known `cost` is in US dollars.
    Replied {
        message: Message,
        reason: StopReason,
        usage: Usage,
        prompt_tokens: Option<u64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        barred: Vec<usize>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        models: Vec<ModelUsage>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
    },
    /// The request failed, or was aborted if there is no `error`. It had written the `partial` text.
    Failed {
        usage: Usage,
        error: Option<Box<Error>>,
        partial: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        models: Vec<ModelUsage>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cost: Option<f64>,
    },
    /// The provider refused these seals, so the messages so far lose them: an edit.
    SealsRefused { seals: RefusedSeals },
    /// The tool of call `parent` called `tool`.
    Nested { parent: CallId, tool: String, arguments: Arc<str> },
    /// A call needs approval of exactly this input.
    Asked { call: CallId, prepared: Prepared, reason: String },
    /// A call waits for its answer only until this time, in milliseconds since 1970.
    DeadlineSet { call: CallId, at_ms: u64 },
    /// A pending call was answered, `by` this person or program.
    Answered {
        call: CallId,
        answer: Answer,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// The conversation goes on while this call waits. The model is told so, and its result comes as a signal.
    Detached { call: CallId },
    /// A call's tool is about to run. From here on it may have had its effect.
    Started { call: CallId, prepared: Prepared },
    /// The tool did not run after all.
    Withdrawn { call: CallId },
    /// The tool said that its result will come later.
    Deferred { call: CallId, ticket: Arc<Value> },
    /// The tool's child paused. The tool is called again to go on.
    Suspended { call: CallId },
    /// A page of the text of a result of more than 256 KiB, from byte `start`. Record `result` follows the last
    /// page, and holds the first.
    Continued { call: CallId, result: u64, start: usize, text: String },
    /// A call's one result, with any `Continued` pages. If `shown` is set, the model sees only that many bytes of its text.
    Finished {
        call: CallId,
        output: Arc<ToolOutput>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown: Option<usize>,
    },
    /// Bodies were cleared: an edit.
    Compacted { clearings: Arc<[Clearing]> },
    /// What is cleared from here on stands only if the model replies. It is read from stored journals, and never written.
    Suspected,
    /// No reply came, so the context is as it was at `Suspected`, with the messages since but no instruction: an edit.
    Restored,
    /// The stack of modes changed.
    ModeChanged { change: ModeChange },
    /// The session state with this tag was replaced.
    StateSet { tag: String, value: Arc<Value> },
    /// A child began. This record's number is its id.
    Spawned(Spawn),
    /// What the prompt has taken of its budgets so far. It is written only under a budget.
    Spent(Spend),
    /// `on_post_tool` ended the run. If that end is never saved, the run that resumes it ends the same way.
    Halted { stop: RunStop },
    /// A run ended.
    RunEnded { stop: RunStop },
}

/// How much of a long result's text one record holds.
pub(crate) const RESULT_PAGE: usize = 64 * 1024;

/// A result with the `rest` of its text, from its `Continued` pages.
pub(crate) fn joined(mut output: Arc<ToolOutput>, rest: &str) -> Arc<ToolOutput> {
    if !rest.is_empty()
        && let Some(Content::Text { text }) = Arc::make_mut(&mut output).content.first_mut()
    {
        text.push_str(rest);
    }
    output
}

impl Entry {
    /// For a rewind or an erasure at `seq`, the first record that it undoes. An erasure undoes none, and gives `seq`.
    pub(crate) fn voids_from(&self, seq: u64) -> Option<u64> {
        match self {
            Self::Rewound { to } => Some(seq.min(*to)),
            Self::Erased { .. } => Some(seq),
            _ => None,
        }
    }

    /// The message or result that this entry holds, as `read_back` shows it.
    pub(crate) fn content(&self) -> Option<Vec<Content>> {
        let message = match self {
            Self::Finished { output, .. } => return Some(output.content.clone()),
            Self::Added { message, .. } | Self::Replied { message, .. } => message,
            Self::Spawned(spawn) => &spawn.prompt,
            Self::Condensed { text, .. } => return Some(vec![Content::text(text)]),
            _ => return None,
        };
        let pieces = message.parts().iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(Content::text(text)),
            Part::Media(media) => Some(Content::Media(media.clone())),
            Part::ToolCall(call) => {
                Some(Content::text(format!("{}({})", call.name, call.arguments)))
            }
            _ => None,
        });
        Some(pieces.collect())
    }
}

/// How a child began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spawn {
    /// The call that started it.
    pub call: CallId,
    /// Its place among that call's children.
    pub ordinal: usize,
    /// That call's tool.
    pub tool: String,
    /// The name of its `Child`.
    pub name: Arc<str>,
    /// Whether it outlives the call.
    pub background: bool,
    /// Its task. It is part of this record so that no crash can leave a child without one.
    pub prompt: Message,
}

impl Spawn {
    pub(crate) fn child(&self, id: ChildId) -> ChildRef {
        ChildRef { id, name: self.name.clone() }
    }

    /// Whether the child ends with `call`.
    pub(crate) fn is_within(&self, call: CallId) -> bool {
        self.call == call && !self.background
    }
}
