use hames_protocol::Message;

use crate::{Ledger, journal::Thread};

/// What makes a session itself. Compaction never clears or rewrites any of it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SessionIdentity {
    /// The text of every prompt and steering message, in order.
    pub user_words: Vec<String>,
    /// The decision log.
    pub decisions: Vec<String>,
    /// What the product accepted.
    pub artifacts: Vec<Artifact>,
    /// The calls that were folded out of the context.
    pub ledger: Ledger,
    /// The tools of the calls that are still in it, in order.
    pub tool_calls: Vec<String>,
    /// The stack of modes, the one in force last. While it is empty, the agent's initial mode is in force.
    pub modes: Vec<String>,
}

/// A piece of work that the product marked as accepted.
#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    /// What it is called.
    pub name: String,
    /// Its text and media.
    pub content: Message,
}

impl SessionIdentity {
    pub(crate) fn of(thread: &Thread) -> Self {
        let calls = thread.history.items.iter().flat_map(|item| item.message.tool_calls());
        Self {
            user_words: thread.user_words.clone(),
            decisions: thread.decisions.clone(),
            artifacts: thread.artifacts.clone(),
            ledger: thread.history.ledger.clone(),
            tool_calls: calls.map(|call| call.name.clone()).collect(),
            modes: thread.modes.clone(),
        }
    }
}
