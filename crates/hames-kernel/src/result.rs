use hames_protocol::{Error, Message, Usage};
use serde::{Deserialize, Serialize};

use crate::{CallId, Pending};

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use = "`stop` says whether the run completed"]
#[non_exhaustive]
pub struct RunResult {
    /// Why it ended.
    pub stop: RunStop,
    /// The model's last finished reply since the prompt.
    pub reply: Option<Message>,
    /// All that was reported, failed attempts and children included.
    pub usage: Usage,
    /// How many turns it took, not counting its children's.
    pub turns: u32,
    /// The calls that wait for an answer, children's included.
    pub pending: Vec<Pending>,
    /// Answers that changed nothing: the call is unknown, already answered or awaits the other kind, or the run
    /// ended before a result reached its child.
    pub unused_answers: Vec<CallId>,
    /// Messages that are not in the session: late steering and follow-ups, the prompt of a run that could not
    /// start, and any of these that the store failed to save.
    pub undelivered: Vec<Message>,
}

impl RunResult {
    pub(crate) fn new(stop: RunStop) -> Self {
        Self {
            stop,
            reply: None,
            usage: Usage::default(),
            turns: 0,
            pending: Vec::new(),
            unused_answers: Vec::new(),
            undelivered: Vec::new(),
        }
    }

    /// The text of [`reply`](Self::reply), or nothing.
    pub fn text(&self) -> String {
        self.reply.as_ref().map(Message::text).unwrap_or_default()
    }

    /// The answer if the run completed; otherwise why it did not.
    pub fn answer(&self) -> Result<String, RunStop> {
        match &self.stop {
            RunStop::Completed => Ok(self.text()),
            stop => Err(stop.clone()),
        }
    }

    /// What a parent's model is told of this run: its answer, or why there is none and its last words.
    pub fn report(&self) -> String {
        self.answer().unwrap_or_else(|stop| match self.text() {
            text if text.is_empty() => format!("The sub-agent did not complete: {stop}."),
            text => format!("The sub-agent did not complete: {stop}. Its last words:\n{text}"),
        })
    }
}

/// Why a run ended. After any of these the session can take another prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum RunStop {
    /// The model answered.
    #[error("completed")]
    Completed,
    /// Calls wait for answers from outside: see [`RunResult::pending`].
    #[error("paused until its pending calls are answered")]
    Paused,
    /// It was aborted or dropped.
    #[error("aborted")]
    Aborted,
    /// [`Limits::max_turns`](crate::Limits::max_turns) was reached.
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
    ModelError { error: Box<Error> },
    /// The stop predicate of this mode was true.
    #[error("mode `{mode}` reached its stop condition")]
    ModeStop { mode: String },
    /// A hook ended the run, for this reason.
    #[error("ended by a hook: {reason}")]
    HookStop { reason: String },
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
    /// The run lacks a dependency or names an unknown mode. Nothing was changed.
    #[error("{message}")]
    Misconfigured { message: String },
}

impl RunStop {
    /// False for the ends that someone meant: an answer, a pause, an abort, or a stop by a mode or a hook.
    pub fn is_failure(&self) -> bool {
        use RunStop::{Aborted, Completed, HookStop, ModeStop, Paused};
        !matches!(self, Completed | Paused | Aborted | ModeStop { .. } | HookStop { .. })
    }

    /// Whether open calls and children stay as they are, for a later run to take up.
    pub fn suspends(&self) -> bool {
        matches!(self, Self::Paused | Self::StoreFailed { .. })
    }

    /// What the model is told of the calls that this stop closes.
    pub(crate) fn as_cause(&self) -> String {
        format!("the run ended ({self})")
    }

    pub(crate) fn hook_failed(hook: &str) -> impl FnOnce(String) -> Self {
        move |message| Self::HookFailed { hook: hook.into(), message }
    }

    pub(crate) fn seam_failed(seam: &str) -> impl FnOnce(String) -> Self {
        move |message| Self::SeamFailed { seam: seam.into(), message }
    }

    pub(crate) fn panicked(message: String) -> Self {
        Self::seam_failed("an adapter, policy or predicate")(message)
    }

    pub(crate) fn misconfigured(cause: impl ToString) -> Self {
        Self::Misconfigured { message: cause.to_string() }
    }
}

/// Which budget ran out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    /// [`Limits::max_tokens`](crate::Limits::max_tokens).
    #[error("the token budget is used up")]
    Tokens,
    /// [`Limits::max_tool_calls`](crate::Limits::max_tool_calls).
    #[error("the budget of tool calls is used up")]
    ToolCalls,
    /// [`Limits::max_time`](crate::Limits::max_time).
    #[error("the time limit was reached")]
    Time,
    /// The [`Meter`](crate::seams::ops::Meter) refused, for this reason.
    #[error("the meter refused: {0}")]
    Meter(String),
}

impl From<Budget> for RunStop {
    fn from(budget: Budget) -> Self {
        Self::BudgetExceeded { budget }
    }
}
