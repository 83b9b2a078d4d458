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

/// The fewest bytes of records between two checkpoints.
const MIN_GAP: usize = 16 * 1024;

/// A checkpoint is this checksum, then as JSON the time of one record and the replayed state after it.
///
/// Damage can leave valid JSON, and a state that no replay gives. The checksum also covers the release, so that the
/// state's shape is free to change.
fn checksum(json: &str) -> String {
    let release = crc32fast::hash(env!("CARGO_PKG_VERSION").as_bytes());
    format!("{:08x}", release ^ crc32fast::hash(json.as_bytes()))
}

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
    pub(super) fn new(state: State) -> Self {
        Self { state, ..Self::default() }
    }

    /// A journal in memory that holds these records.
    pub(crate) fn of(records: Vec<Record>, mut state: State) -> Result<Self, JournalError> {
        records.iter().for_each(|record| _ = state.foresee(record.seq, &record.entry));
        records.iter().try_for_each(|record| state.apply(record))?;
        Ok(Self { state, unsaved: records.into(), ..Self::default() }.created())
    }

    /// `None` if the checkpoint is damaged, or another release's.
    pub(super) fn from_checkpoint(text: &str) -> Option<Self> {
        let (_, json) = text.split_once(' ').filter(|(sum, json)| *sum == checksum(json))?;
        let (saved_at_ms, mut state): (u64, State) = serde_json::from_str(json).ok()?;
        state.rebuild_views();
        Some(Self { state, saved_at_ms, checkpoint_bytes: text.len(), ..Self::default() })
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

    /// What to save next: the number of the first record, the lines, and a checkpoint if one is due.
    pub(super) fn encode(&self) -> Result<(u64, Vec<String>, Option<String>), JournalError> {
        let lines = self.unsaved.iter().map(Record::encode).collect::<Result<Vec<_>, _>>()?;
        let checkpoint = self.checkpoint_if_due(lines.iter().map(String::len).sum());
        Ok((self.saved(), lines, checkpoint))
    }

    /// The checkpoint for the state as it is, if the run is at rest and enough has been written since the last.
    ///
    /// The gap grows with the checkpoint, so that checkpoints cost a fixed multiple of the records.
    fn checkpoint_if_due(&self, unsaved_bytes: usize) -> Option<String> {
        let root = &self.state.root;
        let at_rest = root.ended.is_some() || (root.in_flight && root.unanswered.is_empty());
        if !at_rest
            || self.since_checkpoint + unsaved_bytes < MIN_GAP.max(self.checkpoint_bytes / 4)
        {
            return None;
        }
        let at_ms = self.unsaved.back().map_or(self.saved_at_ms, |record| record.at_ms);
        let json = serde_json::to_string(&(at_ms, &self.state)).ok()?;
        Some(format!("{} {json}", checksum(&json)))
    }

    pub(super) fn mark_saved(&mut self, lines: &[String]) {
        self.since_checkpoint += lines.iter().map(String::len).sum::<usize>();
        let last = self.unsaved.drain(..lines.len()).next_back();
        self.saved_at_ms = last.map_or(self.saved_at_ms, |it| it.at_ms);
    }
}
