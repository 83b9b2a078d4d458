//! The journal in memory.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use hames_protocol::run::{CallId, ToolOutput};

use crate::{
    entry::Entry,
    record::{JournalError, Record},
    replay::{Owner, State},
};

#[derive(Debug, Default)]
pub(crate) struct Log {
    pub(crate) state: State,
    /// The records that no store has: all of them, if there is no store.
    pub(super) unsaved: VecDeque<Record>,
    /// When the last record that the store has was made.
    pub(super) saved_at_ms: u64,
    /// The bytes of the records since the last checkpoint, and of that checkpoint.
    pub(super) since_checkpoint: usize,
    pub(super) checkpoint_bytes: usize,
    /// Why a save failed. Until the session is claimed again, nothing more may start.
    pub(crate) failure: Option<String>,
    /// Late results that `on_post_tool` has not seen. It may redact them, so until then they are in no record.
    pub(crate) deliveries: BTreeMap<CallId, Arc<ToolOutput>>,
}

impl Log {
    /// A journal in memory that holds these records.
    pub(crate) fn of(records: Vec<Record>, mut state: State) -> Result<Self, JournalError> {
        state
            .amendments
            .extend(records.iter().filter_map(|it| Some((it.seq, it.entry.voids_from(it.seq)?))));
        records.iter().try_for_each(|record| state.apply(record))?;
        Ok(Self { state, unsaved: records.into(), ..Self::default() }.created())
    }

    /// Itself, with an id if it is empty.
    pub(crate) fn created(mut self) -> Self {
        if self.state.len == 0 {
            self.create();
        }
        self
    }

    /// Replays records that the store has.
    pub(super) fn take_saved(
        &mut self,
        records: &[Record],
        bytes: usize,
    ) -> Result<(), JournalError> {
        self.since_checkpoint += bytes;
        records.iter().try_for_each(|record| {
            self.state.apply(record).map(|()| self.saved_at_ms = record.at_ms)
        })
    }

    /// Appends an entry and returns its number; `None` if what it refers to is gone.
    pub(crate) fn append(&mut self, owner: Owner, entry: Entry) -> Option<u64> {
        let record = Record::new(self.state.len, owner, entry);
        self.state.apply(&record).ok()?;
        self.unsaved.push_back(record);
        Some(self.state.len - 1)
    }

    /// Gives the session an id of its own.
    pub(crate) fn create(&mut self) {
        self.append(None, Entry::Created { id: uuid::Uuid::new_v4().simple().to_string() });
    }

    /// How many records the store has.
    pub(crate) fn saved(&self) -> u64 {
        self.state.len - self.unsaved.len() as u64
    }

    pub(super) fn mark_saved(&mut self, count: usize) {
        self.saved_at_ms =
            self.unsaved.drain(..count).next_back().map_or(self.saved_at_ms, |it| it.at_ms);
    }
}
