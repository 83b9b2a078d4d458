//! Where a conversation stands, folded from its AG-UI events.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::agui::{Custom, Event, Interrupt, Message, Role};

/// All that precedes a known message in a request is old, so only the latest need be kept.
const KNOWN_MESSAGES: usize = 64;
/// What the worker's id for steering starts with.
const STEERING: &str = "serve/steer/";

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
    /// The last prompt, unless it was handed back or rewound.
    last_prompt: Option<Fingerprint>,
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

    /// The steering that the worker knows as `input`, if [`steering_id`] made that.
    pub(super) fn of_steering(input: &str) -> Option<Self> {
        let (content, id) = input.strip_prefix(STEERING)?.split_once('/')?;
        let content = Some(u32::from_str_radix(content, 16).ok()?);
        Some(Self { id: crc32fast::hash(id.as_bytes()), content })
    }
}

/// The worker's id for steering. It holds the message's [`Fingerprint`], which the log would otherwise lack.
pub(super) fn steering_id(id: &str, text: &str) -> String {
    format!("{STEERING}{:08x}/{id}", crc32fast::hash(text.as_bytes()))
}

impl Status {
    pub(super) fn push(&mut self, event: &Event) {
        match event {
            Event::RunStarted { input, .. } => {
                (self.runs, self.end, self.handed_back) = (self.runs + 1, None, None);
                input.messages.iter().for_each(|message| self.remember(Fingerprint::of(message)));
                self.last_prompt = input.messages.last().map(Fingerprint::of).or(self.last_prompt);
            }
            Event::TextMessageStart { message_id, role: Role::User, .. } => {
                self.remember(Fingerprint {
                    id: crc32fast::hash(message_id.as_bytes()),
                    content: None,
                });
            }
            Event::Custom(Custom::Undelivered { message_id: Some(id), .. }) => {
                (self.handed_back, self.last_prompt) = (Some(id.clone()), None);
            }
            Event::Custom(Custom::Rewound { .. }) => self.last_prompt = None,
            Event::StateSnapshot { snapshot } => {
                self.mode = snapshot["mode"].as_str().map(Into::into)
            }
            event if event.ends_run() => self.end = Some(event.clone()),
            _ => {}
        }
    }

    /// Notes that the worker has taken the input with this id.
    pub(super) fn note_input(&mut self, input: &str) {
        Fingerprint::of_steering(input).into_iter().for_each(|it| self.remember(it));
    }

    fn remember(&mut self, message: Fingerprint) {
        self.known.push_front(message);
        self.known.truncate(KNOWN_MESSAGES);
    }

    pub(super) fn knows(&self, message: Fingerprint) -> bool {
        self.known.contains(&message)
            || self.known.contains(&Fingerprint { content: None, ..message })
    }

    /// Whether a client with these `messages` has missed another's prompt. One that sends no history may not have.
    pub(super) fn is_ahead_of(&self, messages: &[Message]) -> bool {
        let known = messages.iter().map(Fingerprint::of).filter(|it| self.knows(*it));
        let known: Vec<_> = known.collect();
        self.last_prompt.is_some_and(|last| !known.is_empty() && !known.contains(&last))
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
