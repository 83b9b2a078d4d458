//! `UIMessage` and its parts.

use hames_protocol::Citation;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agui::{Content, ContentPart, Source};

/// One message of a chat. An assistant's holds all that follows a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
pub struct UiMessage {
    pub id: String,
    pub role: Role,
    pub parts: Vec<Part>,
}

/// Who wrote a [`UiMessage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
pub enum Role {
    System,
    User,
    Assistant,
}

/// One part of a [`UiMessage`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
#[non_exhaustive]
pub enum Part {
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    File(FilePart),
    StepStart,
    SteeringMessage {
        id: String,
        parts: Vec<Part>,
    },
    #[serde(untagged)]
    Source(SourcePart),
    #[serde(untagged)]
    Tool(ToolPart),
    /// A part that means nothing to the server, such as the front end's own data.
    #[serde(untagged)]
    Other(Value),
}

/// A file, as a part or as a chunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
pub struct FilePart {
    pub url: String,
    pub media_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filename: Option<String>,
}

impl FilePart {
    /// `None` for a text, and for a file that only a provider can read.
    pub(super) fn of(part: &ContentPart) -> Option<Self> {
        let file = part.attachment()?;
        let (url, media_type) = match file.source.clone() {
            Source::Data { value, mime_type } => {
                (format!("data:{mime_type};base64,{value}"), mime_type)
            }
            Source::Url { value, mime_type } => (value, mime_type.unwrap_or_default()),
            Source::File { .. } => return None,
        };
        Some(Self { url, media_type, filename: file.metadata.clone().map(|it| it.filename) })
    }
}

impl From<FilePart> for ContentPart {
    fn from(FilePart { url, media_type, filename }: FilePart) -> Self {
        let source = Source::Url { value: url, mime_type: Some(media_type.clone()) };
        Self::file(&media_type, source, filename)
    }
}

/// A citation, as a part or as a chunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
pub enum SourcePart {
    SourceUrl {
        source_id: String,
        url: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        title: Option<String>,
    },
    SourceDocument {
        source_id: String,
        media_type: String,
        title: String,
    },
}

impl From<Citation> for SourcePart {
    fn from(Citation { url, title, .. }: Citation) -> Self {
        match url {
            Some(url) => Self::SourceUrl { source_id: url.clone(), url, title },
            None => {
                let title = title.unwrap_or_default();
                let media_type = "application/octet-stream".into();
                Self::SourceDocument { source_id: title.clone(), media_type, title }
            }
        }
    }
}

/// A call and how far it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
pub struct ToolPart {
    /// `tool-` and the tool's name.
    #[serde(rename = "type")]
    pub kind: String,
    pub tool_call_id: String,
    #[serde(default)]
    pub input: Value,
    #[serde(flatten)]
    pub state: ToolState,
    /// True for every call but those that the front end runs.
    #[serde(default)]
    pub provider_executed: bool,
}

/// The `state` of a [`ToolPart`], with the fields that go with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
#[non_exhaustive]
pub enum ToolState {
    InputAvailable,
    ApprovalRequested {
        approval: ApprovalPart,
    },
    ApprovalResponded {
        approval: ApprovalPart,
    },
    OutputAvailable {
        #[serde(default)]
        output: Value,
    },
    OutputError {
        error_text: String,
    },
    OutputDenied {
        approval: ApprovalPart,
    },
}

/// A request for approval, and its answer if it has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the AI SDK's")]
pub struct ApprovalPart {
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The id of the assistant's message that answers the user's message `prompt`.
pub(super) fn reply_id(prompt: &str) -> String {
    format!("reply-{prompt}")
}

/// A result as a tool part's `output`. Text that is a JSON object or array is given as that value.
pub(super) fn output(content: &Content) -> Value {
    let structured =
        |text| serde_json::from_str(text).ok().filter(|it: &Value| it.is_object() || it.is_array());
    match content {
        Content::Text(text) => structured(text).unwrap_or_else(|| text.as_str().into()),
        Content::Parts(_) => serde_json::json!(parts(content)),
    }
}

pub(super) fn parts(content: &Content) -> Vec<Part> {
    let part = |part| match part {
        ContentPart::Text { text } => Some(Part::Text { text }),
        file => FilePart::of(&file).map(Part::File),
    };
    content.clone().into_parts().into_iter().filter_map(part).collect()
}

/// A call's input, which AG-UI carries as text.
pub(super) fn input(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into())
}
