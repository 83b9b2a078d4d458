//! What a client sends to a session.

use std::{sync::Arc, time::SystemTime};

use hames_kernel::{CallId, Input, MAX_DEPTH, ToolOutput, journal::Answer};
use hames_protocol::{Message, is_too_deep};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;

/// The longest id of a [`Command`], in bytes.
pub const MAX_ID_BYTES: usize = 256;

/// One input for a session, as data that any process can store. Text and [`Message`]s convert into a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
#[non_exhaustive]
pub struct Command {
    /// Names it. A session stores one command for each id.
    pub id: String,
    /// What it asks for.
    pub action: Action,
    /// The sender's own data, for the [`Factory`](crate::Factory).
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    kept_data: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rewind: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) answers: Vec<(CallId, Answer)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keeps_approvals: bool,
    /// The queue keeps it, as the time at which the command is due.
    #[serde(skip)]
    pub(crate) at: Option<SystemTime>,
}

/// What a [`Command`] asks for. Its constructors describe each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Action {
    Prompt(Message),
    Signal { name: String, message: Message },
    Resume,
    Steer(Message),
    SetMode(String),
    Stop,
}

impl Command {
    fn new(action: Action) -> Self {
        Self {
            id: new_id(),
            action,
            data: Value::Null,
            kept_data: Value::Null,
            rewind: None,
            answers: Vec::new(),
            mode: None,
            by: None,
            keeps_approvals: false,
            at: None,
        }
    }

    /// A prompt, as [`Input::new`]. It waits for the end of any run.
    pub fn prompt(message: impl Into<Message>) -> Self {
        Self::new(Action::Prompt(message.into()))
    }

    /// News that is not the user's words, as [`Input::signal`].
    pub fn signal(name: impl Into<String>, message: impl Into<Message>) -> Self {
        Self::new(Action::Signal { name: name.into(), message: message.into() })
    }

    /// No prompt, as [`Input::resume`]: it carries answers, retries a failed run, or sets a parked session going.
    pub fn resume() -> Self {
        Self::new(Action::Resume)
    }

    /// A message for the run's next turn. It outlasts a pause, and with no run to steer it is a prompt.
    pub fn steer(message: impl Into<Message>) -> Self {
        Self::new(Action::Steer(message.into()))
    }

    /// Replaces the session's mode, in mid-run too. A mode that the agent lacks is ignored.
    pub fn set_mode(name: impl Into<String>) -> Self {
        Self::new(Action::SetMode(name.into()))
    }

    /// Aborts the run, be it live, paused or parked, and hands back the inputs that were due before this one.
    pub fn stop() -> Self {
        Self::new(Action::Stop)
    }

    /// Names it, so that sending it again changes nothing. Defaults to a random id.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = id.into();
        self
    }

    /// Sets [`Job::data`](crate::Job::data).
    pub fn data(mut self, data: Value) -> Self {
        self.data = data;
        self
    }

    /// Sets what the session keeps, in place of [`data`](Self::data), for later commands that have none.
    ///
    /// An erasure leaves what is kept, so give this if `data` repeats a message.
    pub fn kept_data(mut self, data: Value) -> Self {
        self.kept_data = data;
        self
    }

    /// Makes a prompt replace the one with this id in the journal, and all that followed, even if its run is stopped.
    ///
    /// The mode is restored by a second write. Give it as [`mode`](Self::mode) too, so that a crash cannot lose it.
    pub fn rewind(mut self, prompt: u64) -> Self {
        self.rewind = Some(prompt);
        self
    }

    /// Holds a prompt, signal or resume back until this time, by the database's clock.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.at = Some(time);
        self
    }

    /// As [`Input::mode`].
    pub fn mode(mut self, name: impl Into<String>) -> Self {
        self.mode = Some(name.into());
        self
    }

    /// As [`Input::keep_approvals`].
    pub fn keep_approvals(mut self) -> Self {
        self.keeps_approvals = true;
        self
    }

    /// As [`Input::by`].
    pub fn by(mut self, who: impl Into<String>) -> Self {
        self.by = Some(who.into());
        self
    }

    /// As [`Input::approve`].
    pub fn approve(self, call: CallId) -> Self {
        self.answer(call, Answer::Allow)
    }

    /// As [`Input::approve_with`].
    pub fn approve_with(self, call: CallId, input: Value) -> Self {
        self.answer(call, Answer::Amend { input: Arc::new(input) })
    }

    /// As [`Input::deny`].
    pub fn deny(self, call: CallId, reason: impl Into<String>) -> Self {
        self.answer(call, Answer::Deny { reason: reason.into() })
    }

    /// As [`Input::deliver`]. The queue holds the output as it is given, until its run has ended.
    pub fn deliver(self, call: CallId, output: impl Into<ToolOutput>) -> Self {
        self.answer(call, Answer::Result { output: Arc::new(output.into().storable()) })
    }

    fn answer(mut self, call: CallId, answer: Answer) -> Self {
        self.answers.push((call, answer));
        self
    }

    /// What the session keeps of its data, if it has any.
    pub(crate) fn data_to_keep(&self) -> Option<&Value> {
        [&self.kept_data, &self.data].into_iter().find(|data| !data.is_null())
    }

    /// Whether it is meant for the run that is under way.
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.action, Action::Steer(_) | Action::SetMode(_) | Action::Stop)
    }

    pub(crate) fn message(&self) -> Option<&Message> {
        match &self.action {
            Action::Prompt(message) | Action::Signal { message, .. } | Action::Steer(message) => {
                Some(message)
            }
            _ => None,
        }
    }

    /// Refuses what could not be read back, or would be ignored.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_deep = |(_, answer): &(CallId, Answer)| matches!(answer, Answer::Amend { input } if is_too_deep(input));
        let fault = if self.id.is_empty() || self.id.len() > MAX_ID_BYTES || self.id.contains('\0')
        {
            format!("a command's id must have 1 to {MAX_ID_BYTES} bytes, and no NUL")
        } else if is_too_deep(&self.data)
            || is_too_deep(&self.kept_data)
            || self.answers.iter().any(is_deep)
        {
            format!("a command's data or amended input may nest only {MAX_DEPTH} levels deep")
        } else if self.is_live()
            && (self.at.is_some() || self.mode.is_some() || !self.answers.is_empty())
        {
            "only a prompt, a signal or a resume can have a time, a mode or answers".into()
        } else if self.rewind.is_some() && !matches!(self.action, Action::Prompt(_)) {
            "only a prompt can rewind".into()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }

    /// What a run starts with.
    pub(crate) fn input(&self) -> Input {
        let mut input = match self.action.clone() {
            Action::Prompt(message) => Input::new(message),
            Action::Steer(message) => Input::new(message).keep_approvals(),
            Action::Signal { name, message } => Input::signal(name, message),
            Action::Resume | Action::SetMode(_) | Action::Stop => Input::resume(),
        };
        for (call, answer) in self.answers.iter().cloned() {
            input = match answer {
                Answer::Allow => input.approve(call),
                Answer::Amend { input: amended } => {
                    input.approve_with(call, Arc::unwrap_or_clone(amended))
                }
                Answer::Deny { reason } => input.deny(call, reason),
                Answer::Result { output } => input.deliver(call, Arc::unwrap_or_clone(output)),
                _ => input,
            };
        }
        input = self.mode.iter().fold(input, Input::mode);
        input = self.by.iter().fold(input, Input::by);
        if self.keeps_approvals { input.keep_approvals() } else { input }.id(&self.id)
    }
}

impl<T: Into<Message>> From<T> for Command {
    fn from(prompt: T) -> Self {
        Self::prompt(prompt)
    }
}

/// Short, because a session's checkpoint holds the ids of its latest inputs.
fn new_id() -> String {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}
