use hames_protocol::run::{Artifact, Ledger};

use crate::{replay::Conversation, view::Item};

/// What makes a session itself. Compaction never clears or rewrites any of it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct SessionIdentity {
    /// The text of the prompts and steering messages that are still in view, in order. The first prompt always is.
    pub user_words: Vec<String>,
    /// The decision log.
    pub decisions: Vec<String>,
    /// What the product accepted.
    pub artifacts: Vec<Artifact>,
    /// The calls that have left the context.
    pub ledger: Ledger,
    /// The tools of the calls that are still in it, in order.
    pub tool_calls: Vec<String>,
    /// The stack of modes, the one in force last. While it is empty, the agent's initial mode is in force.
    pub modes: Vec<String>,
}

impl SessionIdentity {
    pub(crate) fn of(conversation: &Conversation) -> Self {
        let calls = conversation.items().flat_map(|item| item.message.tool_calls());
        Self {
            user_words: conversation.items().filter_map(Item::user_words).collect(),
            decisions: conversation.decisions.clone(),
            artifacts: conversation.artifacts.clone(),
            ledger: conversation.view.ledger.clone(),
            tool_calls: calls.map(|call| call.name.clone()).collect(),
            modes: conversation.status.modes.clone(),
        }
    }
}
