//! Follows a run's events to the answer that the model is writing.

use hames_kernel::RunEvent;
use hames_protocol::Event;
use serde_json::Value;

use super::{format::FINAL_ANSWER, json_prefix::JsonPrefix};

#[derive(Debug, Default)]
pub(super) struct Partial {
    /// The index of the reply's first `final_answer` call.
    call: Option<usize>,
    /// Parsed only on demand, so that a run that never asks pays one copy.
    unread: String,
    json: JsonPrefix,
}

impl Partial {
    /// Takes in an event, and says whether it was a piece of the answer.
    pub(super) fn observe(&mut self, event: &RunEvent, expects_text: bool) -> bool {
        let piece = match event {
            RunEvent::TurnStart { .. } | RunEvent::Model { event: Event::Restart { .. } } => {
                *self = Self::default();
                return false;
            }
            RunEvent::Model { event: Event::ToolCallStart { index, name, .. } }
                if name == FINAL_ANSWER && self.call.is_none() =>
            {
                *self = Self { call: Some(*index), ..Self::default() };
                return false;
            }
            RunEvent::Model { event: Event::ToolCallDelta { index, arguments } }
                if self.call == Some(*index) =>
            {
                arguments
            }
            RunEvent::Model { event: Event::TextDelta { text, .. } }
                if expects_text && self.call.is_none() =>
            {
                text
            }
            _ => return false,
        };
        self.unread.push_str(piece);
        true
    }

    pub(super) fn value(&mut self) -> Option<&Value> {
        self.json.push(&self.unread);
        self.unread.clear();
        self.json.value()
    }
}
