//! The part of AG-UI 1.0 that the chat speaks. Events are stored as they are sent.

use hames::{
    Media, Message,
    protocol::{Content, Part, Role},
    tools::CallId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::assistant::Mode;

/// `RunAgentInput`. The server keeps the history, so only the user's messages at the end of `messages` are read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunInput {
    pub(crate) thread_id: String,
    pub(crate) run_id: String,
    pub(crate) messages: Vec<Said>,
    pub(crate) state: Option<Settings>,
    pub(crate) resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
pub(crate) struct Settings {
    pub(crate) mode: Option<Mode>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub(crate) enum Said {
    User {
        id: String,
        content: Body,
    },
    #[serde(other)]
    Other,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "`content` must be text, or a list of text parts and inline images")]
pub(crate) enum Body {
    Text(String),
    Pieces(Vec<Piece>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Piece {
    Text { text: String },
    Image { source: Source },
}

/// Never a URL: the server fetches nothing for a client.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub(crate) enum Source {
    Data { value: String, mime_type: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resume {
    pub(crate) interrupt_id: CallId,
    #[serde(flatten)]
    pub(crate) answer: Answer,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub(crate) enum Answer {
    Resolved { payload: Approval },
    Cancelled,
}

#[derive(Deserialize)]
pub(crate) struct Approval {
    pub(crate) approved: bool,
    /// Whether the tool needs no more approval in this conversation.
    #[serde(default)]
    pub(crate) always: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
pub(crate) enum Event {
    RunStarted { thread_id: String, run_id: String, input: Echo },
    RunFinished { thread_id: String, run_id: String, outcome: Outcome },
    RunError { message: String },
    TextMessageStart { message_id: String, role: Speaker },
    TextMessageContent { message_id: String, delta: String },
    TextMessageEnd { message_id: String },
    ReasoningStart { message_id: String },
    ReasoningMessageStart { message_id: String, role: Speaker },
    ReasoningMessageContent { message_id: String, delta: String },
    ReasoningMessageEnd { message_id: String },
    ReasoningEnd { message_id: String },
    ToolCallStart { tool_call_id: CallId, tool_call_name: String },
    ToolCallArgs { tool_call_id: CallId, delta: String },
    ToolCallEnd { tool_call_id: CallId },
    ToolCallResult { message_id: String, tool_call_id: CallId, content: Body, metadata: Verdict },
    StateSnapshot { snapshot: State },
    Custom(Custom),
}

/// The user's new messages, for those who did not send them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Echo {
    pub(crate) thread_id: String,
    pub(crate) run_id: String,
    pub(crate) messages: Vec<Said>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Speaker {
    User,
    Assistant,
    Reasoning,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub(crate) failed: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) mode: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Outcome {
    Success,
    Cancelled,
    Interrupt { interrupts: Vec<Interrupt> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Interrupt {
    pub(crate) id: CallId,
    pub(crate) tool_call_id: CallId,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) response_schema: Value,
}

/// What AG-UI has no event for.
#[derive(Serialize, Deserialize)]
#[serde(tag = "name", content = "value", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub(crate) enum Custom {
    Progress {
        tool_call_id: CallId,
        message: String,
    },
    /// The model's attempt failed after these messages, and it starts again.
    Discard {
        message_ids: Vec<String>,
    },
    /// The model will see this message of the user's at its next turn.
    Queued {
        text: String,
    },
    /// The run ended before the model saw this message of the user's.
    Undelivered {
        text: String,
    },
}

impl Event {
    pub(crate) fn ends_run(&self) -> bool {
        matches!(self, Self::RunFinished { .. } | Self::RunError { .. })
    }
}

impl Body {
    pub(crate) fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Pieces(pieces) => {
                let texts = pieces.iter().map(|piece| match piece {
                    Piece::Text { text } => text,
                    Piece::Image { .. } => "[image]",
                });
                texts.collect::<Vec<_>>().join("\n")
            }
        }
    }
}

impl From<&[Content]> for Body {
    fn from(content: &[Content]) -> Self {
        let piece = |content: &Content| match content {
            Content::Text { text } => Piece::Text { text: text.clone() },
            Content::Media(media) => {
                let (value, mime_type) = (media.base64().into(), media.media_type().into());
                Piece::Image { source: Source::Data { value, mime_type } }
            }
            _ => Piece::Text { text: String::new() },
        };
        match content {
            [Content::Text { text }] => Self::Text(text.clone()),
            content => Self::Pieces(content.iter().map(piece).collect()),
        }
    }
}

/// The user's messages as one prompt, or `None` if they say nothing.
pub(crate) fn prompt(said: &[Said]) -> Result<Option<Message>, &'static str> {
    let pieces = said.iter().flat_map(|said| match said {
        Said::User { content: Body::Text(text), .. } => vec![Piece::Text { text: text.clone() }],
        Said::User { content: Body::Pieces(pieces), .. } => pieces.clone(),
        Said::Other => Vec::new(),
    });
    let (mut texts, mut parts) = (Vec::new(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Text { text } if text.trim().is_empty() => {}
            Piece::Text { text } => texts.push(text),
            Piece::Image { source: Source::Data { value, .. } } => {
                let image = Media::image_from_base64(value);
                parts.push(Part::Media(image.ok_or("an image must be a PNG, JPEG, GIF or WebP")?));
            }
        }
    }
    parts.extend((!texts.is_empty()).then(|| Part::text(texts.join("\n\n"))));
    Ok((!parts.is_empty()).then(|| Message::new(Role::User, parts)))
}
