use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Awaiting, ToolOutput};

/// An answer to a pending call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Answer {
    /// It may run.
    Allow,
    /// It may run with this input, which is repaired and validated like the model's.
    Amend { input: Arc<Value> },
    /// It may not, for this reason.
    Deny { reason: String },
    /// Its late result, before `on_post_tool`. It is read from stored journals, and never written.
    Result { output: Arc<ToolOutput> },
}

/// Which sort of [`Answer`] a call has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum AnswerKind {
    Allow,
    Deny,
    Result,
}

impl Answer {
    /// The reason for which an approval is denied at its deadline.
    pub const OVERDUE: &str = "no answer came before the deadline";

    /// The answer that a call gets when its deadline passes.
    pub fn overdue(awaiting: &Awaiting) -> Self {
        const NO_RESULT: &str = "Outcome unknown: no result came before the deadline.";
        match awaiting {
            Awaiting::Approval { .. } => Self::Deny { reason: Self::OVERDUE.into() },
            Awaiting::Result { .. } => Self::Result { output: ToolOutput::error(NO_RESULT).into() },
        }
    }

    /// Its sort, without its content.
    pub fn kind(&self) -> AnswerKind {
        match self {
            Self::Allow | Self::Amend { .. } => AnswerKind::Allow,
            Self::Deny { .. } => AnswerKind::Deny,
            Self::Result { .. } => AnswerKind::Result,
        }
    }
}
