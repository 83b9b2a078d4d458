use std::sync::Arc;

use hames_protocol::{Error, Message, RefusedSeals, StopReason, ToolSpec, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallId, ChildRef, Clearing, ModeChange, RunStop, ToolOutput};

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
    /// The user's message in record `added` could not be saved in time. It was handed back, and never sent.
    Retracted { added: u64 },
    /// The system prompt or the tool list changed: an edit.
    Framed { system: Arc<str>, tools: Arc<[ToolSpec]> },
    /// A request of about this many tokens was sent to `model`.
    Requested { model: Arc<str>, tokens: u64 },
    /// The model replied. Its calls at the `barred` places must never run.
    Replied {
        message: Message,
        reason: StopReason,
        usage: Usage,
        prompt_tokens: Option<u64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        barred: Vec<usize>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        models: Vec<ModelUsage>,
    },
    /// The request failed, or was aborted if there is no `error`. Its `partial` text is never sent again.
    Failed {
        usage: Usage,
        error: Option<Box<Error>>,
        partial: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        models: Vec<ModelUsage>,
    },
    /// The provider refused these seals, so the messages so far lose them: an edit.
    SealsRefused { seals: RefusedSeals },
    /// The tool of call `parent` called `tool`.
    Nested { parent: CallId, tool: String, arguments: Arc<str> },
    /// A call needs approval of exactly this input.
    Asked { call: CallId, prepared: Prepared, reason: String },
    /// A pending call was answered.
    Answered { call: CallId, answer: Answer },
    /// A call's tool is about to run. From here on it may have had its effect.
    Started { call: CallId, prepared: Prepared },
    /// The tool did not run after all.
    Withdrawn { call: CallId },
    /// The tool said that its result will come later.
    Deferred { call: CallId, ticket: Arc<Value> },
    /// The tool's child paused. The tool is called again to go on.
    Suspended { call: CallId },
    /// A call's one result, whole. If `shown` is set, the model sees only that many bytes of its text.
    Finished {
        call: CallId,
        output: Arc<ToolOutput>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown: Option<usize>,
    },
    /// Bodies were cleared: an edit.
    Compacted { clearings: Arc<[Clearing]> },
    /// A request was refused. What is cleared from here on stands only if the model replies.
    Suspected,
    /// No reply came, so the context is as it was at `Suspected`, with the messages since but no instruction: an edit.
    Restored,
    /// The stack of modes changed.
    ModeChanged { change: ModeChange },
    /// The session state with this tag was replaced.
    StateSet { tag: String, value: Arc<Value> },
    /// A child began. This record's number is its id.
    Spawned(Spawn),
    /// `on_post_tool` ended the run. If that end is never saved, the run that resumes it ends the same way.
    Halted { stop: RunStop },
    /// A run ended.
    RunEnded { stop: RunStop },
}

/// What one model used for a reply. They are listed only if a model other than the requested one took part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelUsage {
    /// The model's id.
    pub model: Arc<str>,
    /// Its tokens.
    pub usage: Usage,
}

/// Where a message for the model came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Source {
    /// The user, at the start of a run or as a follow-up.
    Prompt,
    /// The user, in mid-run.
    Steering,
    /// An [`Injection`](crate::seams::knowledge::Injection).
    Context { key: String, pinned: bool },
    /// A hook or the kernel, telling the model how to go on.
    Instruction,
    /// The product, recording a decision.
    Decision,
    /// The product, accepting an artifact.
    Artifact { name: String },
    /// A background child that has ended.
    Signal { child: ChildRef },
}

impl Source {
    /// Whether its message gives the model a turn.
    pub(crate) fn is_news(&self) -> bool {
        matches!(self, Self::Prompt | Self::Steering | Self::Instruction | Self::Signal { .. })
    }
}

/// A call as it was finally resolved and repaired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prepared {
    /// The tool.
    pub tool: String,
    /// The input.
    pub input: Arc<Value>,
    /// Whether it may not overlap its neighbours.
    pub alone: bool,
}

/// An answer to a pending call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum Answer {
    /// It may run.
    Allow,
    /// It may not, for this reason.
    Deny { reason: String },
    /// Its late result, before `on_post_tool`. It is read from stored journals, and never written.
    Result { output: Arc<ToolOutput> },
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
    /// The name of its [`Child`](crate::Child).
    pub name: Arc<str>,
    /// Whether it outlives the call.
    pub background: bool,
    /// Its task. It is part of this record so that no crash can leave a child without one.
    pub prompt: Message,
}

impl Spawn {
    /// Whether the child ends with `call`.
    pub(crate) fn is_within(&self, call: CallId) -> bool {
        self.call == call && !self.background
    }
}
