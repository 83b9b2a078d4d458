use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    error::Error,
    media::Media,
    message::{ToolCall, ToolResult},
    provider_parts::{Citation, ProviderCall, ProviderResult},
    sealed::Sealed,
    stop::Stop,
    usage::Usage,
};

/// One step of a model's reply, the same for every provider.
///
/// A reply is a list of parts. `index` is a part's place in that list; parts start in index order, from 0, and may
/// overlap. Deltas are never empty and come between their part's start and end. Text and thinking always end
/// before the `Stop`; a call that was cut off never ends. The last two events are `Usage` and `Stop`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Event {
    /// Text begins.
    TextStart { index: usize },
    /// More text.
    TextDelta { index: usize, text: String },
    /// The text is whole.
    TextEnd {
        index: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sealed: Option<Sealed>,
    },
    /// Reasoning begins.
    ThinkingStart { index: usize },
    /// More reasoning.
    ThinkingDelta { index: usize, text: String },
    /// The reasoning is whole.
    ThinkingEnd {
        index: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sealed: Option<Sealed>,
    },
    /// A call begins. If a server sends the name in pieces, only the end has all of it.
    ToolCallStart { index: usize, id: String, name: String },
    /// More of a call's arguments.
    ToolCallDelta { index: usize, arguments: String },
    /// The call is whole.
    ToolCallEnd { index: usize, call: Box<ToolCall> },
    /// A whole part that only the provider understands.
    Sealed { index: usize, sealed: Sealed },
    /// A whole part: a source for the text.
    Citation { index: usize, citation: Box<Citation> },
    /// A whole part: a call that the provider runs itself.
    ProviderCall { index: usize, call: Box<ProviderCall> },
    /// A whole part: what such a call gave.
    ProviderResult { index: usize, result: Box<ProviderResult> },
    /// A whole part: an image or a file that the model made.
    Media { index: usize, media: Box<Media> },
    /// The adapter ran one of this reply's calls itself, so the client must not.
    ToolResult(Box<ToolResult>),
    /// The running totals of the current attempt. They replace the earlier ones; never add them up.
    Usage(Usage),
    /// The attempt failed with `error` and another begins: discard every part so far. Indexes start again from 0.
    Restart { error: Box<Error> },
    /// An attempt failed with `error`, and the next starts after `wait`. It follows the `Restart`, if there is one.
    Retrying { error: Box<Error>, wait: Duration },
    /// The reply is over.
    Stop(Box<Stop>),
}
