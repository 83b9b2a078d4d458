use hames_protocol::Citation;
use serde::{Deserialize, Serialize};

use super::content::{Content, ContentPart};

/// One message of a thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the names are AG-UI's")]
#[non_exhaustive]
pub enum Message {
    User {
        id: String,
        content: Content,
        #[serde(skip_deserializing, skip_serializing_if = "MessageMetadata::is_empty")]
        metadata: MessageMetadata,
    },
    /// The server keeps the history, so only the role is read from a request.
    Assistant {
        #[serde(skip_deserializing)]
        id: String,
        #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
        content: Option<String>,
        #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ToolCall>,
        #[serde(skip_deserializing, skip_serializing_if = "MessageMetadata::is_empty")]
        metadata: MessageMetadata,
    },
    /// As with `Assistant`, only the role is read from a request.
    Reasoning {
        #[serde(skip_deserializing)]
        id: String,
        #[serde(skip_deserializing)]
        content: String,
    },
    Tool {
        id: String,
        tool_call_id: String,
        content: Content,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        #[serde(skip_deserializing, skip_serializing_if = "MessageMetadata::is_empty")]
        metadata: MessageMetadata,
    },
    /// A system, developer or activity message. The model is never given one from a client.
    #[serde(other)]
    Other,
}

impl Message {
    /// A message of the user's.
    pub fn user(id: impl Into<String>, content: Content) -> Self {
        Self::User { id: id.into(), content, metadata: MessageMetadata::default() }
    }

    /// The id of the call, if this is a call's result.
    pub fn answers(&self) -> Option<&str> {
        if let Self::Tool { tool_call_id, .. } = self { Some(tool_call_id) } else { None }
    }

    /// Its id. Empty where that is not read from a request.
    pub fn id(&self) -> &str {
        match self {
            Self::User { id, .. }
            | Self::Assistant { id, .. }
            | Self::Reasoning { id, .. }
            | Self::Tool { id, .. } => id,
            Self::Other => "",
        }
    }
}

/// What AG-UI's messages have no field for.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MessageMetadata {
    /// The user said this in mid-run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub steering: bool,
    /// The user denied the call that this answers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
    /// The sources of a reply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<Citation>,
    /// The files that the model made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<ContentPart>,
}

impl MessageMetadata {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A call in an assistant's message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename = "function")]
pub struct ToolCall {
    /// What its result quotes.
    pub id: String,
    /// The tool and its input.
    pub function: Function,
}

/// What a [`ToolCall`] calls.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Function {
    /// The tool.
    pub name: String,
    /// The input, as JSON.
    pub arguments: String,
}

/// The id of the message that holds a call's result.
pub(crate) fn result_id(call: &str) -> String {
    format!("result-{call}")
}
