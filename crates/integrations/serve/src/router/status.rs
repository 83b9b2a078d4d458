//! Where a conversation stands, folded from its AG-UI events.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::agui::{Custom, Event, Interrupt, Message, Role};

/// All that precedes a known message in a request is old, so only the latest need be kept.
const KNOWN_MESSAGES: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Status {
    /// How many runs have started.
    pub(super) runs: u64,
    /// The event that ended the last run. `None` before the first and during one.
    pub(super) end: Option<Event>,
    pub(super) mode: Option<String>,
    /// The id of the last prompt, if the session did not keep it.
    pub(super) handed_back: Option<String>,
    known: VecDeque<Fingerprint>,
}

/// Recognises a message of the user's when it is sent again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub(super) id: u32,
    /// Some clients give every message one id. `None` for a message whose id the server made.
    pub(super) content: Option<u32>,
}

impl Fingerprint {
    pub(super) fn of(message: &Message) -> Self {
        let content = match message {
            Message::User { content, .. } => Some(crc32fast::hash(content.text().as_bytes())),
            _ => None,
        };
        Self { id: crc32fast::hash(message.id().as_bytes()), content }
    }
}

impl Status {
    pub(super) fn push(&mut self, event: &Event) {
        match event {
            Event::RunStarted { input, .. } => {
                (self.runs, self.end, self.handed_back) = (self.runs + 1, None, None);
                input.messages.iter().for_each(|message| self.remember(Fingerprint::of(message)));
            }
            Event::TextMessageStart { message_id, role: Role::User, .. } => {
                self.remember(Fingerprint {
                    id: crc32fast::hash(message_id.as_bytes()),
                    content: None,
                });
            }
            Event::Custom(Custom::Undelivered { message_id: Some(id), .. }) => {
                self.handed_back = Some(id.clone());
            }
            Event::StateSnapshot { snapshot } => {
                self.mode = snapshot["mode"].as_str().map(Into::into)
            }
            event if event.ends_run() => self.end = Some(event.clone()),
            _ => {}
        }
    }

    fn remember(&mut self, message: Fingerprint) {
        self.known.push_front(message);
        self.known.truncate(KNOWN_MESSAGES);
    }

    pub(super) fn knows(&self, message: Fingerprint) -> bool {
        self.known.contains(&message)
            || self.known.contains(&Fingerprint { content: None, ..message })
    }

    pub(super) fn is_running(&self) -> bool {
        self.runs > 0 && self.end.is_none()
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(self.end, Some(Event::RunError { .. }))
    }

    pub(super) fn interrupts(&self) -> &[Interrupt] {
        self.end.as_ref().map_or(&[], Event::interrupts)
    }

    pub(super) fn front_end_calls(&self) -> &[String] {
        self.end.as_ref().map_or(&[], Event::front_end_calls)
    }
}
