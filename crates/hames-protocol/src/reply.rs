use std::collections::BTreeMap;

use crate::{
    event::Event,
    media::Media,
    message::{Message, Part, Role, ToolCall, ToolResult},
    provider_parts::{Citation, ProviderCall, ProviderResult},
    stop::{Stop, StopReason},
    usage::Usage,
};

/// A whole reply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// What the model wrote in its last attempt. Every call in it is complete.
    pub message: Message,
    /// Calls that were begun but cut off, with `{}` for arguments. They must not run.
    pub cut_calls: Vec<ToolCall>,
    /// Results of the calls that the adapter ran itself.
    pub results: Vec<ToolResult>,
    /// How it ended.
    pub stop: Stop,
}

/// Folds events into a [`Reply`], for a consumer that also wants to see them one by one.
#[derive(Debug, Default)]
pub struct ReplyBuilder {
    parts: BTreeMap<usize, Part>,
    open_calls: BTreeMap<usize, ToolCall>,
    results: Vec<ToolResult>,
    stop: Option<Stop>,
}

impl ReplyBuilder {
    /// Takes in the next event.
    pub fn push(&mut self, event: &Event) {
        match event {
            Event::TextStart { index } => _ = self.parts.insert(*index, Part::text("")),
            Event::ThinkingStart { index } => {
                self.parts.insert(*index, Part::Thinking { text: String::new(), sealed: None });
            }
            Event::TextDelta { index, text: more } | Event::ThinkingDelta { index, text: more } => {
                if let Some(Part::Text { text, .. } | Part::Thinking { text, .. }) =
                    self.parts.get_mut(index)
                {
                    text.push_str(more);
                }
            }
            Event::TextEnd { index, sealed: seal } | Event::ThinkingEnd { index, sealed: seal } => {
                if let Some(Part::Text { sealed, .. } | Part::Thinking { sealed, .. }) =
                    self.parts.get_mut(index)
                {
                    sealed.clone_from(seal);
                }
            }
            Event::ToolCallStart { index, id, name } => {
                self.open_calls.insert(*index, ToolCall::new(id, name, "{}"));
            }
            Event::ToolCallEnd { index, call } => {
                self.open_calls.remove(index);
                self.parts.insert(*index, Part::ToolCall(ToolCall::clone(call)));
            }
            Event::Sealed { index, sealed } => {
                self.parts.insert(*index, Part::Sealed(sealed.clone()));
            }
            Event::Citation { index, citation } => {
                self.parts.insert(*index, Part::Citation(Citation::clone(citation)));
            }
            Event::ProviderCall { index, call } => {
                self.parts.insert(*index, Part::ProviderCall(ProviderCall::clone(call)));
            }
            Event::ProviderResult { index, result } => {
                self.parts.insert(*index, Part::ProviderResult(ProviderResult::clone(result)));
            }
            Event::Media { index, media } => {
                self.parts.insert(*index, Part::Media(Media::clone(media)));
            }
            Event::ToolResult(result) => self.results.push(ToolResult::clone(result)),
            Event::Restart { .. } => *self = Self::default(),
            Event::Stop(stop) => self.stop = Some(Stop::clone(stop)),
            Event::ToolCallDelta { .. } | Event::Usage(_) | Event::Retrying { .. } => {}
        }
    }

    /// The text so far, from byte `start` on.
    pub fn text_from(&self, mut start: usize) -> String {
        let mut rest = String::new();
        for part in self.parts.values() {
            if let Part::Text { text, .. } = part {
                rest += text.get(start..).unwrap_or_default();
                start = start.saturating_sub(text.len());
            }
        }
        rest
    }

    /// The reply so far. Without a `Stop` it counts as aborted.
    pub fn finish(self) -> Reply {
        Reply {
            message: Message::new(Role::Assistant, self.parts.into_values()),
            cut_calls: self.open_calls.into_values().collect(),
            results: self.results,
            stop: self.stop.unwrap_or_else(|| Stop::new(StopReason::Aborted, Usage::UNKNOWN)),
        }
    }
}
