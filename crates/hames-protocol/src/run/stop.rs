use serde::{Deserialize, Serialize};

use crate::error::Error;

/// Why a run ended. After any of these the session can take another prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum RunStop {
    /// The model answered.
    #[error("completed")]
    Completed,
    /// Calls wait for answers from outside: see [`RunResult::pending`](super::RunResult::pending).
    #[error("paused until its pending calls are answered")]
    Paused,
    /// `RunHandle::suspend` stopped it at a safe point. Resuming the session goes on from there.
    #[error("suspended until it is resumed")]
    Suspended,
    /// It was aborted or dropped.
    #[error("aborted")]
    Aborted,
    /// `Limits::max_turns` was reached.
    #[error("the limit on turns was reached")]
    MaxTurns,
    /// A budget of this run, or of an ancestor, allows no more.
    #[error("{budget}")]
    BudgetExceeded { budget: Budget },
    /// A child would have been nested too deeply, and did not start.
    #[error("the limit on nested delegation was reached")]
    MaxDepth,
    /// What compaction must keep does not fit the model.
    #[error("the context does not fit the model: {message}")]
    Overflow { message: String },
    /// The output limit cut the answer off, or cut off a call in three turns running.
    #[error("the reply was cut off at the output limit")]
    Truncated,
    /// The model or a filter declined.
    #[error("the model refused")]
    Refused,
    /// The model ended with no usable answer.
    #[error("the model gave no usable answer")]
    ResultUnavailable,
    /// The model call failed, after any retries.
    #[error("{error}")]
    ModelError {
        #[source]
        error: Box<Error>,
    },
    /// The stop predicate of this mode was true.
    #[error("mode `{mode}` reached its stop condition")]
    ModeStop { mode: String },
    /// A hook ended the run, for this reason.
    #[error("ended by a hook: {reason}")]
    HookStop { reason: String },
    /// `on_pre_llm` rejected a new message, for this reason. The message is not stored, and open calls stay open.
    #[error("the message was rejected: {reason}")]
    Rejected { reason: String },
    /// The conversation belongs to the agent with this name: run that one.
    #[error("handed off to `{agent}`")]
    HandOff { agent: String },
    /// This hook returned an error, panicked or timed out.
    #[error("hook `{hook}` failed: {message}")]
    HookFailed { hook: String, message: String },
    /// A context provider, tool source or meter failed, or an adapter, policy or predicate panicked.
    #[error("{seam} failed: {message}")]
    SeamFailed { seam: String, message: String },
    /// The session could not be read or saved. Nothing was started after that, and it can be resumed.
    #[error("{message}")]
    StoreFailed { message: String },
    /// Another run holds the session. Nothing was changed.
    #[error("another run holds the session")]
    Busy,
    /// The run was given only answers, and no call was waiting for any of them. Nothing was changed.
    #[error("no call is waiting for these answers: each was closed or already answered")]
    NotPending,
    /// The run lacks a dependency, names an unknown mode, or has a prompt that is not a user's. Nothing was changed.
    #[error("{message}")]
    Misconfigured { message: String },
}

impl RunStop {
    /// False for the ends that someone meant: an answer, a pause or suspension, an abort, a hand-off, or a stop by a
    /// mode or a hook.
    pub fn is_failure(&self) -> bool {
        use RunStop::{
            Aborted, Completed, HandOff, HookStop, ModeStop, Paused, Rejected, Suspended,
        };
        !matches!(
            self,
            Completed
                | Paused
                | Suspended
                | Aborted
                | ModeStop { .. }
                | HookStop { .. }
                | Rejected { .. }
                | HandOff { .. }
        )
    }

    /// Whether open calls and children stay as they are, for a later run to take up.
    pub fn suspends(&self) -> bool {
        matches!(
            self,
            Self::Paused | Self::Suspended | Self::StoreFailed { .. } | Self::Rejected { .. }
        )
    }
}

/// Which budget ran out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Budget {
    /// `Limits::max_tokens`.
    #[error("the token budget is used up")]
    Tokens,
    /// `Limits::max_cost`.
    #[error("the cost limit was reached")]
    Cost,
    /// `Limits::max_cost` is set, but a price is unknown.
    #[error(
        "the cost is limited, but a price is unknown; set `price` in the model's `capabilities`"
    )]
    UnknownPrice,
    /// `Limits::max_tool_calls`.
    #[error("the budget of tool calls is used up")]
    ToolCalls,
    /// `Limits::max_time`.
    #[error("the time limit was reached")]
    Time,
    /// A `Meter` refused, for this reason.
    #[error("the meter refused: {0}")]
    Meter(String),
}

impl From<Budget> for RunStop {
    fn from(budget: Budget) -> Self {
        Self::BudgetExceeded { budget }
    }
}
