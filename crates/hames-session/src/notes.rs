use std::{ops::RangeBounds, sync::Arc, time::SystemTime};

use hames_protocol::{
    MAX_DEPTH, Message, is_too_deep,
    run::{BodyKind, CallId, ChildId, Source, StateError, Tagged, to_unix_ms},
};

use crate::{
    entry::Entry,
    identity::SessionIdentity,
    journal::{Journal, SessionError},
    record::Record,
    replay::{Conversation, Owner},
};

/// Reads and adds to one agent's part of a session. What is added is saved before the run's next side effect.
#[derive(Clone, Debug)]
pub struct Notes {
    pub(crate) journal: Arc<Journal>,
    pub(crate) owner: Owner,
}

impl Notes {
    /// Adds to the decision log, which the model sees from its next turn on, for good.
    pub fn record_decision(&self, decision: impl Into<String>) {
        self.append(Entry::Added { source: Source::Decision, message: Message::user(decision) });
    }

    /// Marks text or media as accepted work, which the model sees from its next turn on, for good.
    pub fn accept_artifact(&self, name: impl Into<String>, content: impl Into<Message>) {
        let source = Source::Artifact { name: name.into() };
        self.append(Entry::Added { source, message: content.into() });
    }

    /// The session's state of type `T`, which children share. The model never sees it.
    pub fn state<T: Tagged + Default>(&self) -> Result<T, StateError> {
        match self.journal.read(|log| log.state.values.get(T::TAG).cloned()) {
            Some(value) => T::deserialize(&*value).map_err(StateError::of::<T>),
            None => Ok(T::default()),
        }
    }

    /// Changes that state in one step. The whole value is journalled each time, so keep it small.
    ///
    /// The session waits for `change`, which must not itself update state.
    pub fn update_state<T: Tagged + Default, R>(
        &self,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R, StateError> {
        self.journal.atomically(|| {
            let mut state = self.state()?;
            let returned = change(&mut state);
            let value = serde_json::to_value(&state).map_err(StateError::of::<T>)?;
            if is_too_deep(&value) {
                return Err(StateError::of::<T>(format!(
                    "it nests deeper than {MAX_DEPTH} levels"
                )));
            }
            let entry = Entry::StateSet { tag: T::TAG.into(), value: value.into() };
            self.journal.write(|log| log.append(None, entry));
            Ok(returned)
        })
    }

    /// The conversation as this agent's model would see it now.
    pub fn messages(&self) -> Vec<Message> {
        self.read(|conversation| conversation.items().map(|item| item.message.clone()).collect())
    }

    /// The same messages, each with the id that [`condense`](Self::condense) takes.
    pub fn messages_by_id(&self) -> Vec<(u64, Message)> {
        self.read(|conversation| {
            conversation.items().map(|it| (it.id, it.message.clone())).collect()
        })
    }

    /// Puts `text` in place of the messages with these ids and their calls' results, as one edit. The journal keeps the
    /// originals, for `read_back`. Whatever compaction must keep stays.
    pub fn condense(
        &self,
        ids: impl RangeBounds<u64>,
        text: impl Into<String>,
    ) -> Result<(), SessionError> {
        self.journal.atomically(|| {
            let candidates = self.read(|conversation| conversation.view.candidates(&[]));
            let whole = candidates
                .iter()
                .map(|it| it.clearing)
                .filter(|it| matches!(it.kind, BodyKind::Shell | BodyKind::Message));
            let ids: Vec<_> = whole.map(|it| it.id).filter(|id| ids.contains(id)).collect();
            if ids.is_empty() {
                return Err(SessionError::NothingToCondense);
            }
            self.append(Entry::Condensed { ids, text: text.into() })
                .map(drop)
                .ok_or(SessionError::OpenCalls)
        })
    }

    /// Hands the conversation to the agent with this name. The run ends with `RunStop::HandOff` before its next turn,
    /// and so does any later run by another agent.
    pub fn hand_off(&self, agent: impl Into<String>) {
        self.journal.write(|log| log.append(None, Entry::HandedOff { agent: agent.into() }));
    }

    /// Lets an open call wait for approval, or for its late result, only until `at`. An earlier deadline stands.
    pub fn set_deadline(&self, call: CallId, at: SystemTime) {
        let entry = Entry::DeadlineSet { call, at_ms: to_unix_ms(at) };
        self.journal.write(|log| log.append(log.state.owner(call), entry));
    }

    /// Whether the session has taken the input with this id, among its last 1,024 that had one.
    pub fn has_taken(&self, id: &str) -> bool {
        self.journal.read(|log| log.state.inputs.iter().any(|(_, taken)| taken == id))
    }

    /// What compaction never takes from this agent.
    pub fn identity(&self) -> SessionIdentity {
        self.read(SessionIdentity::of)
    }

    /// The session's random id. A fork has its own.
    pub fn session_id(&self) -> String {
        self.journal.read(|log| log.state.id.clone())
    }

    pub(crate) fn append(&self, entry: Entry) -> Option<u64> {
        self.journal.write(|log| log.append(self.owner, entry))
    }

    /// Reads this agent's conversation, which is empty once a child has reported.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Conversation) -> T) -> T {
        self.journal.read(|log| match log.state.conversation(self.owner) {
            Some(conversation) => read(conversation),
            None => read(&Conversation::default()),
        })
    }

    /// Whether a record is part of this agent's conversation, and was neither rewound nor handed back.
    pub(crate) fn shows(&self, record: &Record) -> bool {
        let owner = match record.entry {
            Entry::Spawned(_) => Some(ChildId(record.seq)),
            _ => record.child,
        };
        owner == self.owner
            && !self.journal.read(|log| log.state.is_undone(record.seq))
            && !self.read(|conversation| conversation.retracted.contains(&record.seq))
    }

    /// Undoes a clearing that a stored journal left on trial at a crash.
    pub(crate) fn restore_suspects(&self) {
        if self.read(|conversation| conversation.before_suspicion.is_some()) {
            self.append(Entry::Restored);
        }
    }
}
