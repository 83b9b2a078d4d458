use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    media::Media,
    provider_parts::{Citation, ProviderCall, ProviderResult},
    sealed::{RefusedSeals, Sealed},
};

/// Which side of the conversation a message is on. Tool results are on the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Sent to the model.
    User,
    /// Written by the model.
    Assistant,
}

/// One immutable message. Clones share it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Message(Arc<Inner>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Inner {
    role: Role,
    parts: Vec<Part>,
}

impl Message {
    /// A message made of the given parts, in order.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self(Arc::new(Inner { role, parts: parts.into_iter().collect() }))
    }

    /// A user's text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::text(text)])
    }

    /// A model's text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::text(text)])
    }

    /// Whose message it is.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// Its parts, in order.
    pub fn parts(&self) -> &[Part] {
        &self.0.parts
    }

    /// Its text parts joined, without thinking or tool results.
    pub fn text(&self) -> String {
        let texts = self.parts().iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// The calls that it makes.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts().iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The sources that its text relies on.
    pub fn citations(&self) -> impl Iterator<Item = &Citation> {
        self.parts().iter().filter_map(|part| match part {
            Part::Citation(citation) => Some(citation),
            _ => None,
        })
    }

    /// Its images and files, apart from those in tool results.
    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.parts().iter().filter_map(|part| match part {
            Part::Media(media) => Some(media),
            _ => None,
        })
    }

    /// The results that it carries.
    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts().iter().filter_map(|part| match part {
            Part::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// This message as it must be sent once earlier history was edited: without [bound](Sealed::bound) data.
    #[must_use]
    pub fn unbound(&self) -> Self {
        self.unseal(Sealed::is_bound)
    }

    /// This message without the sealed data that a provider has [refused](crate::Stop::refused_seals).
    #[must_use]
    pub fn without(&self, refused: &RefusedSeals) -> Self {
        self.unseal(|sealed| refused.contains(sealed))
    }

    /// Text and calls lose their seal; reasoning and provider blocks are nothing without it.
    fn unseal(&self, is_void: impl Fn(&Sealed) -> bool) -> Self {
        let is_void = |part: &Part| part.sealed().is_some_and(&is_void);
        if !self.parts().iter().any(is_void) {
            return self.clone();
        }
        let parts = self.parts().iter().filter_map(|part| match part {
            part if !is_void(part) => Some(part.clone()),
            Part::Text { text, .. } => Some(Part::text(text)),
            Part::ToolCall(call) => Some(Part::ToolCall(ToolCall { sealed: None, ..call.clone() })),
            _ => None,
        });
        Self::new(self.role(), parts)
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ", self.role())?;
        f.debug_list().entries(self.parts()).finish()
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::user(text)
    }
}

impl From<Media> for Message {
    fn from(media: Media) -> Self {
        Self::new(Role::User, [Part::Media(media)])
    }
}

impl From<ToolResult> for Message {
    fn from(result: ToolResult) -> Self {
        Self::new(Role::User, [Part::ToolResult(result)])
    }
}

/// One piece of a [`Message`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Text meant to be read.
    Text {
        /// The text.
        text: String,
        /// What its provider needs back with it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sealed: Option<Sealed>,
    },
    /// The model's reasoning. It is sent only to the origin of its seal.
    Thinking {
        /// The visible reasoning, which may be empty.
        text: String,
        /// What its provider needs back with it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sealed: Option<Sealed>,
    },
    /// An image or a file. In a reply, the model made it.
    Media(Media),
    /// A call for the client to run.
    ToolCall(ToolCall),
    /// The answer to a call.
    ToolResult(ToolResult),
    /// A block that only its provider understands.
    Sealed(Sealed),
    /// A source for the reply's text.
    Citation(Citation),
    /// A call that the provider ran itself.
    ProviderCall(ProviderCall),
    /// What such a call gave.
    ProviderResult(ProviderResult),
}

impl Part {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), sealed: None }
    }

    /// What its provider needs back with it.
    pub fn sealed(&self) -> Option<&Sealed> {
        match self {
            Self::Text { sealed, .. } | Self::Thinking { sealed, .. } => sealed.as_ref(),
            Self::ToolCall(call) => call.sealed.as_ref(),
            Self::Sealed(sealed) => Some(sealed),
            _ => None,
        }
    }
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        match content {
            Content::Text { text } => Self::text(text),
            Content::Media(media) => Self::Media(media),
        }
    }
}

/// A complete call for the client to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// What its result must quote. Never empty, and unique within a reply.
    pub id: String,
    /// The tool that the model named, which may not exist.
    pub name: String,
    /// The arguments as received: usually a JSON object, but a model can write anything. None at all reads `{}`.
    pub arguments: Arc<str>,
    /// What its provider needs back with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<Sealed>,
}

impl ToolCall {
    /// A call with no sealed data.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<Arc<str>>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), sealed: None }
    }
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// What the model reads.
    pub content: Vec<Content>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

impl ToolResult {
    /// A successful result of text alone.
    pub fn new(call_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { call_id: call_id.into(), content: vec![Content::text(text)], is_error: false }
    }

    /// Its text, with a line break between pieces.
    pub fn text(&self) -> String {
        Content::join_text(&self.content)
    }
}

/// One piece of a [`ToolResult`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text, JSON included.
    Text {
        /// The text.
        text: String,
    },
    /// An image or a file.
    Media(Media),
}

impl Content {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// `content` with one text in place of all the text that it had.
    pub fn with_text(text: String, content: &[Self]) -> Vec<Self> {
        let media = content.iter().filter(|piece| matches!(piece, Self::Media(_)));
        [Self::text(text)].into_iter().chain(media.cloned()).collect()
    }

    /// The text among `content`, with a line break between pieces.
    pub fn join_text(content: &[Self]) -> String {
        let texts = content.iter().filter_map(|piece| match piece {
            Self::Text { text } => Some(text.as_str()),
            Self::Media(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}
