use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use hames_protocol::{CancellationToken, Message};
use tokio::sync::Notify;

use crate::{Agent, ModeChange, ModeError, guard::lock, journal::Source};

/// Steers or aborts a run from anywhere. Clones share it.
#[derive(Clone, Debug)]
pub struct RunHandle(pub(crate) Arc<Control>);

#[derive(Debug)]
pub(crate) struct Control {
    pub(crate) agent: Agent,
    pub(crate) cancel: CancellationToken,
    /// Wakes a run that is waiting for its children.
    pub(crate) wake: Notify,
    inbox: Mutex<Inbox>,
}

#[derive(Debug, Default)]
struct Inbox {
    next_turn: Vec<(Source, Message)>,
    follow_ups: VecDeque<Message>,
    mode_changes: Vec<ModeChange>,
    closed: bool,
}

impl RunHandle {
    pub(crate) fn new(agent: &Agent, cancel: CancellationToken) -> Self {
        let (wake, inbox) = Default::default();
        Self(Arc::new(Control { agent: agent.clone(), cancel, wake, inbox }))
    }

    /// Stops the request, the tools and the children, then settles the session.
    pub fn abort(&self) {
        self.0.cancel.cancel();
    }

    /// Adds a message of the user's for the next turn, taking one more if the run would have stopped.
    ///
    /// It is delivered once or handed back: here if the run has ended, otherwise in
    /// [`RunResult::undelivered`](crate::RunResult::undelivered).
    pub fn steer(&self, message: impl Into<Message>) -> Result<(), Message> {
        self.0.post(message.into(), |inbox, message| {
            inbox.next_turn.push((Source::Steering, message))
        })
    }

    /// Queues a prompt for when the run would stop. It is delivered once or handed back, like steering.
    pub fn follow_up(&self, message: impl Into<Message>) -> Result<(), Message> {
        self.0.post(message.into(), |inbox, message| inbox.follow_ups.push_back(message))
    }

    /// Changes the mode for every call and turn that has not started. The run's ceiling still applies.
    pub fn change_mode(&self, change: ModeChange) -> Result<(), ModeError> {
        change.name().map(|name| self.0.agent.0.mode(name)).transpose()?;
        self.0
            .post(change, |inbox, change| inbox.mode_changes.push(change))
            .map_err(|_| ModeError::Ended)
    }
}

impl Control {
    fn post<T>(&self, value: T, into: impl FnOnce(&mut Inbox, T)) -> Result<(), T> {
        let mut inbox = lock(&self.inbox);
        if inbox.closed {
            return Err(value);
        }
        into(&mut inbox, value);
        self.wake.notify_one();
        Ok(())
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.inbox).closed
    }

    pub(crate) fn has_steering(&self) -> bool {
        !lock(&self.inbox).next_turn.is_empty()
    }

    pub(crate) fn take_steering(&self) -> Vec<(Source, Message)> {
        std::mem::take(&mut lock(&self.inbox).next_turn)
    }

    /// Makes the first follow-up, if there is one, the next turn's prompt.
    pub(crate) fn promote_follow_up(&self) -> bool {
        let mut inbox = lock(&self.inbox);
        let next = inbox.follow_ups.pop_front();
        next.map(|message| inbox.next_turn.push((Source::Prompt, message))).is_some()
    }

    /// Hands each of the caller's mode changes to `apply`, before anyone else can find the queue empty.
    pub(crate) fn drain_mode_changes(&self, apply: impl FnMut(ModeChange)) {
        lock(&self.inbox).mode_changes.drain(..).for_each(apply);
    }

    /// Takes no more, and returns the messages that were not delivered.
    pub(crate) fn close(&self) -> Vec<Message> {
        let inbox = &mut *lock(&self.inbox);
        inbox.closed = true;
        let steering = inbox.next_turn.drain(..).map(|(_, message)| message);
        steering.chain(inbox.follow_ups.drain(..)).collect()
    }
}
