//! The parts of a reply that tell what the provider looked up or ran. They are for reading, and are never sent back.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

/// A source that a reply's text relies on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Citation {
    /// Where the source is, unless it is a file or a document of the prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Its title or file name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The words of the source that are relied on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// The bytes of [`Message::text`](crate::Message::text) that it supports, as the reply was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range<usize>>,
}

impl Citation {
    /// A source with no quote or range. An empty `url` or `title` counts as none.
    pub fn new(url: Option<String>, title: Option<String>) -> Self {
        let [url, title] = [url, title].map(|text| text.filter(|text| !text.is_empty()));
        Self { url, title, ..Self::default() }
    }
}

/// A call that the provider ran itself. The client must not run it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderCall {
    /// What its result quotes. It may be empty, and then the next result is its own.
    pub id: String,
    /// The [name](crate::ProviderTool::name) of a provider tool, or else the provider's own word.
    pub name: String,
    /// Its input, as JSON.
    pub arguments: Arc<str>,
}

impl ProviderCall {
    /// A call of the tool `name`.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<Arc<str>>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// What a [`ProviderCall`] gave, where the provider shows it. After a pause it may come in the next reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProviderResult {
    /// The id of the call.
    pub call_id: String,
    /// The output in words: what a program printed, or a line for each page found.
    pub text: String,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

impl ProviderResult {
    /// The result of the call `call_id`.
    pub fn new(call_id: impl Into<String>, text: impl Into<String>, is_error: bool) -> Self {
        Self { call_id: call_id.into(), text: text.into(), is_error }
    }
}
