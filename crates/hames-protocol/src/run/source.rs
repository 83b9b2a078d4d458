use serde::{Deserialize, Serialize};

use super::ChildRef;

/// Where a message for the model came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Source {
    /// The user, at the start of a run or as a follow-up.
    Prompt,
    /// The user, in mid-run.
    Steering,
    /// A hook or context provider.
    Context { key: String, pinned: bool },
    /// A hook or the kernel, telling the model how to go on.
    Instruction,
    /// The product, recording a decision.
    Decision,
    /// The product, accepting an artifact.
    Artifact { name: String },
    /// A background child that has ended.
    Signal { child: ChildRef },
    /// Something that happened outside the conversation: `Input::signal`, or the result of a detached call.
    Event { name: String },
    /// The product's text for messages that it condensed.
    Summary,
    /// What the model had written when its reply was cut short. It joins the view with the user's next message.
    Interrupted,
}

impl Source {
    /// Whether its messages are the user's own words.
    pub fn is_users(&self) -> bool {
        matches!(self, Self::Prompt | Self::Steering)
    }
}
