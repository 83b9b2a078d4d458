use std::{sync::Arc, time::SystemTime};

use hames_protocol::{
    Adapter, Message, Role, is_too_deep,
    run::{CallId, Limits, Source, ToolOutput},
};
use hames_session::Answer;
use serde_json::Value;

use super::{
    hook::{DynHook, Hook},
    seams::knowledge::Injection,
    tool::{AnyTool, IntoTool},
};
use crate::deps::TypeMap;

/// What a run starts with: a prompt, answers to pending calls, and what holds for this run alone.
///
/// Text and [`Message`]s convert into it.
#[derive(Debug, Default)]
#[must_use]
pub struct Input {
    pub(crate) id: Option<String>,
    pub(crate) sent_at: Option<SystemTime>,
    /// A prompt or a signal.
    pub(crate) said: Option<(Source, Message)>,
    pub(crate) keeps_approvals: bool,
    pub(crate) by: Option<String>,
    pub(crate) instructions: Option<String>,
    pub(crate) context: Vec<Injection>,
    pub(crate) model: Option<Arc<dyn Adapter>>,
    pub(crate) answers: Vec<(CallId, Answer)>,
    pub(crate) mode: Option<String>,
    pub(crate) ceiling: Option<String>,
    pub(crate) limits: Option<Limits>,
    pub(crate) deps: TypeMap,
    pub(crate) tools: Vec<AnyTool>,
    pub(crate) hooks: Vec<Arc<dyn DynHook>>,
}

impl Input {
    /// A new prompt. A call that waits for a job goes on waiting, and its result comes later as a signal. Other calls
    /// that are still open, and are not answered here, are closed without running.
    pub fn new(prompt: impl Into<Message>) -> Self {
        Self { said: Some((Source::Prompt, prompt.into())), ..Self::default() }
    }

    /// No prompt: go on from wherever the session paused, crashed or was stopped.
    ///
    /// If the last run completed and nothing has been said since, this one ends the same way and asks no model.
    pub fn resume() -> Self {
        Self::default()
    }

    /// Wakes the session with news that is not the user's words, under a `name` such as `timer`. Calls that wait for a
    /// job or for approval go on waiting.
    pub fn signal(name: impl Into<String>, content: impl Into<Message>) -> Self {
        let said = Some((Source::Event { name: name.into() }, content.into()));
        Self { said, keeps_approvals: true, ..Self::default() }
    }

    /// Names the input, so that it is taken once. A repeat adds no message and sets no mode: it goes on if the last
    /// run was cut short or failed, and otherwise reports that run's end again.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Says when an input that waited in a queue was sent. Deadlines are judged by that time, and by default by now.
    pub fn sent_at(mut self, time: SystemTime) -> Self {
        self.sent_at = Some(time);
        self
    }

    /// Lets the calls that wait for approval outlast this prompt, as jobs do.
    pub fn keep_approvals(mut self) -> Self {
        self.keeps_approvals = true;
        self
    }

    /// Lets a pending call run, with the input that it was shown with.
    pub fn approve(self, call: CallId) -> Self {
        self.answer(call, Answer::Allow)
    }

    /// Lets a pending call run with other input, which is repaired, validated and gated like the model's.
    pub fn approve_with(self, call: CallId, input: Value) -> Self {
        match is_too_deep(&input) {
            true => self.deny(call, "the amended input nests too deeply"),
            false => self.answer(call, Answer::Amend { input: Arc::new(input) }),
        }
    }

    /// Names who gives these approvals and denials, for the journal. Defaults to `caller`.
    pub fn by(mut self, who: impl Into<String>) -> Self {
        self.by = Some(who.into());
        self
    }

    /// Refuses a pending call. The model reads the reason.
    pub fn deny(self, call: CallId, reason: impl Into<String>) -> Self {
        self.answer(call, Answer::Deny { reason: reason.into() })
    }

    /// Gives the result that a tool said would come later. It is saved as `on_post_tool` leaves it, and its call
    /// is pending until then.
    pub fn deliver(self, call: CallId, output: impl Into<ToolOutput>) -> Self {
        self.answer(call, Answer::Result { output: Arc::new(output.into().storable()) })
    }

    fn answer(mut self, call: CallId, answer: Answer) -> Self {
        self.answers.push((call, answer));
        self
    }

    /// Replaces the session's current mode. The change outlasts the run.
    pub fn mode(mut self, name: impl Into<String>) -> Self {
        self.mode = Some(name.into());
        self
    }

    /// Holds the run within this mode's tools and permission, whatever mode is in force. The agent's ceiling
    /// applies as well. A run that resumes this one with no prompt keeps it, unless it is given another.
    pub fn ceiling(mut self, name: impl Into<String>) -> Self {
        self.ceiling = Some(name.into());
        self
    }

    /// Adds to the system prompt, after the agent's instructions.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.instructions = Some(text.into());
        self
    }

    /// Adds context. Unless it is pinned, it is withdrawn at the next prompt that comes without it.
    pub fn context(mut self, injection: Injection) -> Self {
        self.context.push(injection);
        self
    }

    /// Replaces the agent's model.
    pub fn model(mut self, model: impl Adapter) -> Self {
        self.model = Some(Arc::new(model));
        self
    }

    /// Replaces the agent's limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Some(limits);
        self
    }

    /// Gives hooks and tools a [`Dep<T>`](crate::Dep), in place of any that the agent has.
    pub fn dep<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.deps.insert(Arc::new(value));
        self
    }

    /// Adds a tool.
    pub fn tool<M>(mut self, tool: impl IntoTool<M>) -> Self {
        self.tools.push(tool.into_tool());
        self
    }

    /// Adds a hook, after the agent's.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }
}

impl<T: Into<Message>> From<T> for Input {
    fn from(prompt: T) -> Self {
        Self::new(prompt)
    }
}

/// `Ok` if a user could have said this: it is no reply, call or result.
pub(crate) fn from_user(message: Message) -> Result<Message, Message> {
    let has_calls =
        message.tool_calls().next().is_some() || message.tool_results().next().is_some();
    if message.role() == Role::User && !has_calls { Ok(message) } else { Err(message) }
}
