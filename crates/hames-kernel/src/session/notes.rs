use std::sync::{Arc, Mutex};

use hames_protocol::Message;

use crate::{
    BodyKind, ChildId, Clearing, SessionIdentity, Tagged,
    guard::lock,
    history::Kind,
    journal::{Entry, Journal, Source, Thread},
    json::{MAX_DEPTH, is_too_deep},
    run::Strays,
};

/// Reads and adds to one agent's part of a session. What is added is saved before the run's next side effect.
#[derive(Clone, Debug)]
pub struct Notes {
    pub(crate) journal: Arc<Journal>,
    pub(crate) thread: Option<ChildId>,
    pub(crate) strays: Strays,
    /// Makes each update of state whole, without holding the journal while the product's code runs.
    updating: Arc<Mutex<()>>,
}

impl Notes {
    pub(crate) fn new(journal: Arc<Journal>) -> Self {
        Self { journal, thread: None, strays: Strays::default(), updating: Arc::default() }
    }

    pub(crate) fn of_child(&self, child: ChildId) -> Self {
        Self { thread: Some(child), ..self.clone() }
    }

    /// Adds to the decision log, which the model sees from its next turn on, for good.
    pub fn record_decision(&self, decision: impl Into<String>) {
        self.record(Entry::Added { source: Source::Decision, message: Message::user(decision) });
    }

    /// Marks text or media as accepted work, which the model sees from its next turn on, for good.
    pub fn accept_artifact(&self, name: impl Into<String>, content: impl Into<Message>) {
        let source = Source::Artifact { name: name.into() };
        self.record(Entry::Added { source, message: content.into() });
    }

    /// The session's state of type `T`, which children share. The model never sees it.
    pub fn state<T: Tagged + Default>(&self) -> Result<T, StateError> {
        let value = self.journal.book().fold.state.get(T::TAG).cloned();
        value.map_or_else(
            || Ok(T::default()),
            |value| T::deserialize(&*value).map_err(|fault| StateError::of::<T>(fault)),
        )
    }

    /// Changes that state in one step. The whole value is journalled each time, so keep it small.
    ///
    /// `change` must not itself update state.
    pub fn update_state<T: Tagged + Default, R>(
        &self,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R, StateError> {
        let _turn = lock(&self.updating);
        let mut state = self.state()?;
        let returned = change(&mut state);
        let value = serde_json::to_value(&state).map_err(|fault| StateError::of::<T>(fault))?;
        if is_too_deep(&value) {
            return Err(StateError::of::<T>(format!("it nests deeper than {MAX_DEPTH} levels")));
        }
        self.journal
            .book()
            .record(None, Entry::StateSet { tag: T::TAG.into(), value: value.into() });
        Ok(returned)
    }

    /// The conversation as this agent's model would see it now.
    pub fn messages(&self) -> Vec<Message> {
        self.thread(|thread| thread.items().map(|item| item.message).collect())
    }

    /// What compaction never takes from this agent.
    pub fn identity(&self) -> SessionIdentity {
        self.thread(SessionIdentity::of)
    }

    /// The session's random id. A fork has its own.
    pub fn session_id(&self) -> String {
        self.journal.book().fold.id.clone()
    }

    /// How many were cleared; `None` if open calls allow no edit.
    pub(crate) fn clear_where(&self, picks: &mut dyn FnMut(&str) -> bool) -> Option<usize> {
        self.restore_suspects();
        let mut clearings = Vec::new();
        for item in self.thread(|thread| thread.history.items.to_vec()) {
            let mut offer = |kind, texts: &[&str]| {
                if item.cleared(kind).is_some() && texts.iter().any(|text| picks(text)) {
                    clearings.push(Clearing { id: item.id, kind });
                }
            };
            let kind = match item.kind {
                Kind::Added(Source::Prompt | Source::Steering) | Kind::Unsent => BodyKind::Words,
                Kind::Added(_) => BodyKind::Context,
                Kind::Result { .. } => BodyKind::Result,
                Kind::Reply => BodyKind::Text,
                Kind::Ledger => continue,
            };
            let result = item.message.tool_results().next();
            offer(kind, &[&result.map_or_else(|| item.message.text(), |result| result.text())]);
            let arguments: Vec<_> = item.message.tool_calls().map(|it| &*it.arguments).collect();
            offer(BodyKind::Arguments, &arguments);
        }
        let count = clearings.len();
        if count > 0 {
            self.record(Entry::Compacted { clearings: clearings.into() })?;
        }
        Some(count)
    }

    /// Puts back what was cleared on suspicion, if no reply followed.
    pub(crate) fn restore_suspects(&self) {
        if self.thread(|thread| thread.history.is_on_trial()) {
            self.record(Entry::Restored);
        }
    }

    pub(crate) fn record(&self, entry: Entry) -> Option<u64> {
        self.journal.book().record(self.thread, entry)
    }

    /// Reads this agent's conversation, which is empty once a child has reported.
    pub(crate) fn thread<T>(&self, read: impl FnOnce(&Thread) -> T) -> T {
        match self.journal.book().fold.thread(self.thread) {
            Some(thread) => read(thread),
            None => read(&Thread::default()),
        }
    }
}

/// A value of a [`Tagged`] type could not be written as JSON, or read back from what is stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the value tagged `{tag}` does not convert to or from JSON: {fault}")]
pub struct StateError {
    tag: &'static str,
    fault: String,
}

impl StateError {
    pub(crate) fn of<T: Tagged>(fault: impl ToString) -> Self {
        Self { tag: T::TAG, fault: fault.to_string() }
    }
}
