//! The part of a run that changes from outside its loop.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use hames_protocol::{
    CancellationToken, Message, ModelInfo,
    run::{ChildId, ModeChange, RunStop, Source},
};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{builder::Agent, input::from_user, mode::ModeError, tool::Toolset};
use crate::deps::TypeMap;

/// Steers or aborts a run from anywhere. Clones share it.
#[derive(Clone, Debug)]
pub struct RunHandle(pub(crate) Arc<Control>);

#[derive(Debug)]
pub(crate) struct Control {
    pub(crate) agent: Agent,
    /// Fires when the run is aborted.
    pub(crate) aborted: CancellationToken,
    /// Fires when the run is to stop at its next safe point. The children that can pause share it.
    pub(crate) suspended: CancellationToken,
    /// Wakes a run that is waiting for its children.
    pub(crate) wake: Notify,
    pub(crate) state: Mutex<RunState>,
}

/// A message for the model, and the id of its input.
pub(crate) type Arrival = (Source, Message, Option<String>);

#[derive(Debug, Default)]
pub(crate) struct RunState {
    /// Set once the run is to end: nothing more starts.
    pub(crate) stop: Option<RunStop>,
    /// Set once the run has ended, and takes no more messages.
    pub(crate) closed: bool,
    pub(crate) next_turn: Vec<Arrival>,
    /// The messages that `on_pre_llm` is being asked about.
    pub(crate) screening: Vec<Message>,
    pub(crate) follow_ups: VecDeque<Message>,
    pub(crate) mode_changes: Vec<ModeChange>,
    /// This turn's tools and model, and the most bytes of one result that the model is sent.
    pub(crate) tools: Arc<Toolset>,
    pub(crate) model: Option<ModelInfo>,
    pub(crate) result_limit: usize,
    /// The background children that are running, each with its abort and its end.
    pub(crate) background: BTreeMap<ChildId, (CancellationToken, watch::Receiver<Option<RunStop>>)>,
    pub(crate) locals: TypeMap,
}

impl RunHandle {
    pub(crate) fn new(
        agent: &Agent,
        aborted: CancellationToken,
        suspended: CancellationToken,
    ) -> Self {
        let state = Mutex::new(RunState { tools: agent.0.tools.clone(), ..RunState::default() });
        let (agent, wake) = (agent.clone(), Notify::new());
        Self(Arc::new(Control { agent, aborted, suspended, wake, state }))
    }

    /// Stops the request, the tools and the children, then settles the session.
    pub fn abort(&self) {
        self.0.aborted.cancel();
    }

    /// Lets the request and the calls that are under way finish, and then ends the run with [`RunStop::Suspended`].
    /// Calls that have not started, and children, stay open for a resume.
    pub fn suspend(&self) {
        self.0.suspended.cancel();
    }

    /// Adds a message of the user's for the next turn, taking one more if the run would have stopped.
    ///
    /// It is delivered once or handed back: here if the run has ended or it is not a user's message, otherwise in
    /// [`RunResult::undelivered`](crate::RunResult::undelivered).
    pub fn steer(&self, message: impl Into<Message>) -> Result<(), Message> {
        self.post(from_user(message.into())?, |state, message| {
            state.next_turn.push((Source::Steering, message, None))
        })
    }

    /// Steers, unless the session has taken an input with this [id](crate::Input::id).
    pub fn steer_once(&self, id: &str, message: impl Into<Message>) -> Result<(), Message> {
        self.post(from_user(message.into())?, |state, message| {
            if state.next_turn.iter().all(|(.., queued)| queued.as_deref() != Some(id)) {
                state.next_turn.push((Source::Steering, message, Some(id.into())));
            }
        })
    }

    /// Queues a prompt for when the run would stop. It is delivered once or handed back, like steering.
    pub fn follow_up(&self, message: impl Into<Message>) -> Result<(), Message> {
        self.post(from_user(message.into())?, |state, message| state.follow_ups.push_back(message))
    }

    /// Changes the mode for every call and turn that has not started. The run's ceiling still applies.
    pub fn change_mode(&self, change: ModeChange) -> Result<(), ModeError> {
        change.name().map(|name| self.0.agent.0.mode(name)).transpose()?;
        self.post(change, |state, change| state.mode_changes.push(change)).or(Err(ModeError::Ended))
    }

    fn post<T>(&self, value: T, into: impl FnOnce(&mut RunState, T)) -> Result<(), T> {
        let mut state = self.0.state.lock();
        if state.closed {
            return Err(value);
        }
        into(&mut state, value);
        self.0.wake.notify_one();
        Ok(())
    }

    /// Takes no more, and returns the messages that were not delivered.
    pub(crate) fn close(&self) -> Vec<Message> {
        let state = &mut *self.0.state.lock();
        state.closed = true;
        let steering = state.next_turn.drain(..).map(|(_, message, _)| message);
        steering.chain(state.follow_ups.drain(..)).collect()
    }
}
