use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::CallId;
use crate::message::Message;

/// One message of what `Session::conversation` lists.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Said {
    /// What `Session::rewind` and `Session::erase` take.
    pub id: u64,
    /// When it was recorded.
    pub at: SystemTime,
    /// Who it came from.
    pub speaker: Speaker,
    /// The message, whole. A result's content is its parts.
    pub message: Message,
}

/// Who a message came from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Speaker {
    /// The user, with a prompt.
    User,
    /// The user, in mid-run.
    Steering,
    /// The model.
    Model,
    /// The model, in a reply that was interrupted.
    Interrupted,
    /// The tool of this call, and whether it failed. The call is the `index`th in the reply whose id is `entry`.
    Tool(CallId, bool),
    /// The signal with this name.
    Signal(String),
}

impl Said {
    /// The `message` with this `id`.
    pub fn new(id: u64, at: SystemTime, speaker: Speaker, message: Message) -> Self {
        Self { id, at, speaker, message }
    }
}

/// A piece of work that the product marked as accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// What it is called.
    pub name: String,
    /// Its text and media.
    pub content: Message,
}
