use hames_protocol::{Citation, Usage, run::Notice};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    content::{Content, ContentPart},
    message::Message,
};

/// The version of AG-UI that these events follow.
pub const PROTOCOL_VERSION: &str = "1.0";

/// The AG-UI events that this crate sends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the names are AG-UI's")]
#[non_exhaustive]
pub enum Event {
    RunStarted {
        thread_id: String,
        run_id: String,
        #[serde(default = "protocol_version")]
        protocol_version: String,
        input: Echo,
    },
    RunFinished {
        thread_id: String,
        run_id: String,
        outcome: Outcome,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        usage: Vec<TokenUsage>,
        #[serde(default, skip_serializing_if = "is_default")]
        metadata: RunMetadata,
    },
    /// `code` is the kind of the model's error, such as `rate_limit`, or else the type of the run's stop.
    RunError {
        message: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        usage: Vec<TokenUsage>,
        #[serde(default, skip_serializing_if = "is_default")]
        metadata: RunMetadata,
    },
    /// A step is a turn: one request to the model, and its calls.
    StepStarted {
        step_name: String,
    },
    StepFinished {
        step_name: String,
    },
    TextMessageStart {
        message_id: String,
        role: Role,
        #[serde(default, skip_serializing_if = "is_default")]
        metadata: TextMetadata,
    },
    TextMessageContent {
        message_id: String,
        delta: String,
    },
    TextMessageEnd {
        message_id: String,
    },
    ReasoningStart {
        message_id: String,
    },
    ReasoningMessageStart {
        message_id: String,
        role: Role,
    },
    ReasoningMessageContent {
        message_id: String,
        delta: String,
    },
    ReasoningMessageEnd {
        message_id: String,
    },
    ReasoningEnd {
        message_id: String,
    },
    /// A call whose input was amended is sent again.
    ToolCallStart {
        tool_call_id: String,
        tool_call_name: String,
    },
    /// `delta` is the whole input.
    ToolCallArgs {
        tool_call_id: String,
        delta: String,
    },
    ToolCallEnd {
        tool_call_id: String,
    },
    ToolCallResult {
        message_id: String,
        tool_call_id: String,
        content: Content,
        metadata: ResultMetadata,
    },
    /// The front end's state, with `mode` set.
    StateSnapshot {
        snapshot: Value,
    },
    MessagesSnapshot {
        messages: Vec<Message>,
    },
    Custom(Custom),
}

fn protocol_version() -> String {
    PROTOCOL_VERSION.into()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Event {
    /// The start of a run that adds the user's `messages`, in place of the message `rewind` and what followed it.
    pub fn run_started(
        thread_id: &str,
        run_id: &str,
        mut messages: Vec<Message>,
        rewind: Option<&str>,
    ) -> Self {
        for message in &mut messages {
            if let Message::User { content, .. } = message {
                content.drop_unknown_parts();
            }
        }
        let (thread_id, run_id) = (thread_id.to_owned(), run_id.to_owned());
        let forwarded_props = rewind.map(|id| Rewind { rewind: id.into() });
        let input = Echo {
            thread_id: thread_id.clone(),
            run_id: run_id.clone(),
            messages,
            forwarded_props,
        };
        Self::RunStarted { thread_id, run_id, protocol_version: protocol_version(), input }
    }

    /// A run's failure that the model had no part in.
    pub fn run_error(message: impl Into<String>) -> Self {
        let (usage, metadata) = Default::default();
        Self::RunError { message: message.into(), code: None, usage, metadata }
    }

    /// Whether this is the last event of a run.
    pub fn ends_run(&self) -> bool {
        matches!(self, Self::RunFinished { .. } | Self::RunError { .. })
    }

    /// The calls that the front end is to run, if this ends a run.
    pub fn front_end_calls(&self) -> &[String] {
        match self {
            Self::RunFinished { outcome: Outcome::Success { pending_tool_call_ids }, .. } => {
                pending_tool_call_ids
            }
            Self::RunFinished { metadata, .. } => &metadata.pending_tool_call_ids,
            _ => &[],
        }
    }

    /// The calls that need approval, if this ends a run.
    pub fn interrupts(&self) -> &[Interrupt] {
        match self {
            Self::RunFinished { outcome: Outcome::Interrupt { interrupts }, .. } => interrupts,
            _ => &[],
        }
    }
}

/// What is new in a request, for those who did not send it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Echo {
    thread_id: String,
    run_id: String,
    /// The user's new messages.
    pub messages: Vec<Message>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    forwarded_props: Option<Rewind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Rewind {
    rewind: String,
}

impl Echo {
    /// The message that these replace, with all that followed it.
    pub fn rewind(&self) -> Option<&str> {
        self.forwarded_props.as_ref().map(|props| props.rewind.as_str())
    }
}

/// Who writes a message that streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are AG-UI's")]
pub enum Role {
    User,
    Assistant,
    Reasoning,
}

/// The `metadata` of `TEXT_MESSAGE_START`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TextMetadata {
    /// This user's message is no steering, but a prompt that did not come in an AG-UI request.
    pub prompt: bool,
}

/// The `metadata` of `TOOL_CALL_RESULT`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ResultMetadata {
    /// The call did not succeed.
    pub failed: bool,
    /// That is because the user denied it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
}

/// The `metadata` of a run's last event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunMetadata {
    /// In US dollars, if every price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// The front end's calls, when the outcome is an interrupt and so has no field for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending_tool_call_ids: Vec<String>,
}

/// The tokens that a run used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the names are AG-UI's")]
#[non_exhaustive]
pub struct TokenUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    pub reasoning_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_input_tokens: u64,
}

impl From<Usage> for TokenUsage {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            total_tokens: usage.total_tokens(),
            reasoning_tokens: usage.reasoning_tokens,
            cached_input_tokens: usage.cache_read_tokens,
            cache_write_input_tokens: usage.cache_write_tokens,
        }
    }
}

/// How a run that did not fail ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum Outcome {
    /// It is over, though it may have left calls for the front end to run.
    Success {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pending_tool_call_ids: Vec<String>,
    },
    /// It was stopped.
    Cancelled,
    /// Calls need approval.
    Interrupt { interrupts: Vec<Interrupt> },
}

/// A call that needs approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the names are AG-UI's")]
#[non_exhaustive]
pub struct Interrupt {
    pub id: String,
    pub tool_call_id: String,
    pub reason: String,
    pub message: String,
    pub response_schema: Value,
}

/// What AG-UI has no event for. A variant's name, in lower case, is the `name` of a `CUSTOM` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", content = "value", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Custom {
    /// A source of the reply that is being written.
    Citation(Citation),
    /// A file that the model made.
    File(ContentPart),
    /// A running tool says how it is doing.
    Progress { tool_call_id: String, message: String },
    /// A piece of a running tool's output.
    Output { tool_call_id: String, delta: String },
    /// A call's result will come later, from a job on the server.
    Waiting { tool_call_id: String },
    /// Something failed, and is tried again after a wait. `code` is the kind of the model's error.
    Retry {
        message: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        wait_ms: u64,
    },
    /// These messages belong to an attempt that was cut short. The model starts again.
    Discard { message_ids: Vec<String> },
    /// The model will see this message of the user's at its next turn.
    Queued { text: String },
    /// The session does not have this message of the user's. `message_id` is set if it is the run's prompt.
    Undelivered {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
    },
    /// The server rewound the conversation: only its first `kept` prompts remain, with their replies. With none kept,
    /// the events that follow may give the conversation again.
    Rewound { kept: usize },
    /// A hook or tool called `RunContext::emit`.
    Notice(Notice),
}
