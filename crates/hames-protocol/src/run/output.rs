use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{RunResult, RunStop};
use crate::{
    depth::{MAX_DEPTH, is_too_deep},
    media::Media,
    message::{Content, ToolResult},
};

/// The most that one result holds, in text and encoded media. What is past it is dropped, and a marker says so.
pub const MAX_RESULT_BYTES: usize = 32 << 20;

/// A call's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    /// What the model reads.
    pub content: Vec<Content>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// For the host: in events and the journal, never in a request.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub details: Value,
    /// Compaction never clears it, and it is never cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
}

impl ToolOutput {
    /// A result of text.
    pub fn new(text: impl Into<String>) -> Self {
        Self { content: vec![Content::text(text)], ..Self::default() }
    }

    /// A failure that the model can act on.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::new(text) }
    }

    /// Adds an image or a file.
    #[must_use]
    pub fn with_media(mut self, media: Media) -> Self {
        self.content.push(Content::Media(media));
        self
    }

    /// Sets [`details`](Self::details).
    #[must_use]
    pub fn with_details(mut self, details: Value) -> Self {
        self.details = details;
        self
    }

    /// Sets [`pinned`](Self::pinned).
    #[must_use]
    pub fn pin(mut self) -> Self {
        self.pinned = true;
        self
    }

    /// Its text, with a line break between pieces.
    pub fn text(&self) -> String {
        Content::join_text(&self.content)
    }

    /// The bytes in its pieces of text.
    pub fn text_len(&self) -> usize {
        let length = |piece: &Content| match piece {
            Content::Text { text } => text.len(),
            Content::Media(_) => 0,
        };
        self.content.iter().map(length).sum()
    }

    /// This result within the limits of a journal: [`MAX_RESULT_BYTES`], and [`MAX_DEPTH`] for its details.
    #[must_use]
    pub fn storable(mut self) -> Self {
        let size = |piece: &Content| match piece {
            Content::Text { text } => text.len(),
            Content::Media(media) => media.base64().len(),
        };
        let total: usize = self.content.iter().map(size).sum();
        if total > MAX_RESULT_BYTES {
            let marker =
                format!("[cut: the result had {total} bytes; what was past the limit is lost]");
            let mut room = MAX_RESULT_BYTES - marker.len();
            self.content.retain_mut(|piece| {
                if let Content::Text { text } = piece {
                    *text = text[..text.floor_char_boundary(room)].into();
                }
                let fits = (1..=room).contains(&size(piece));
                room -= if fits { size(piece) } else { 0 };
                fits
            });
            self.content.push(Content::text(marker));
        }
        if !is_too_deep(&self.details) {
            return self;
        }
        let fault = format!("The tool ran, but its details nest deeper than {MAX_DEPTH} levels.");
        let mut error = Self::error(fault);
        error.content.extend(self.content);
        error
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<Media> for ToolOutput {
    fn from(media: Media) -> Self {
        Self::default().with_media(media)
    }
}

impl From<Vec<Media>> for ToolOutput {
    fn from(media: Vec<Media>) -> Self {
        media.into_iter().fold(Self::default(), Self::with_media)
    }
}

impl From<()> for ToolOutput {
    fn from((): ()) -> Self {
        Self::new("Done.")
    }
}

/// `None` reads `null`, as it does in JSON.
impl<T: Into<ToolOutput>> From<Option<T>> for ToolOutput {
    fn from(output: Option<T>) -> Self {
        output.map_or_else(|| Self::new("null"), Into::into)
    }
}

/// How a tool answers a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// With its result.
    Done(ToolOutput),
    /// With a ticket for a job. The run pauses until `Input::deliver` gives the result.
    ///
    /// A tool whose child paused returns this too, and is called again on resume.
    Pending(Value),
}

impl<T: Into<ToolOutput>> From<T> for Outcome {
    fn from(output: T) -> Self {
        Self::Done(output.into())
    }
}

/// A child's answer; or an error that says why there is none; or pending, if the child can go on later.
impl From<RunResult> for Outcome {
    fn from(child: RunResult) -> Self {
        if child.stop.suspends() {
            return Self::Pending(Value::Null);
        }
        let is_error = child.stop != RunStop::Completed;
        Self::Done(ToolOutput { is_error, ..ToolOutput::new(child.report()) })
    }
}

impl From<&ToolResult> for ToolOutput {
    fn from(result: &ToolResult) -> Self {
        Self { content: result.content.clone(), is_error: result.is_error, ..Self::default() }
    }
}
