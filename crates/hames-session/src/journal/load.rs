//! Loading: from a checkpoint if there is one that fits, and from the first record if not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Journal, Log, PAGE, Remote, SessionError, within_timeout};
use crate::{record::Record, replay::State};

/// A checkpoint is read only by the release that wrote it, so that its shape is free to change.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// The fewest bytes of records between two checkpoints.
const MIN_GAP: usize = 16 * 1024;

/// The replayed state after one record. It is derived, and can be thrown away.
#[derive(Serialize, Deserialize)]
struct Checkpoint<S> {
    release: String,
    /// When that record was made.
    at_ms: u64,
    state: S,
}

impl Log {
    /// The checkpoint for the state as it is, if the run is at rest and enough has been written since the last.
    ///
    /// The gap grows with the checkpoint, so that checkpoints cost a fixed multiple of the records.
    pub(super) fn checkpoint_if_due(&self, unsaved_bytes: usize) -> Option<String> {
        let root = &self.state.root;
        let at_rest = root.ended.is_some() || (root.in_flight && root.unanswered.is_empty());
        if !at_rest
            || self.since_checkpoint + unsaved_bytes < MIN_GAP.max(self.checkpoint_bytes / 2)
        {
            return None;
        }
        let at_ms = self.unsaved.back().map_or(self.saved_at_ms, |record| record.at_ms);
        serde_json::to_string(&Checkpoint { release: RELEASE.into(), at_ms, state: &self.state })
            .ok()
    }
}

impl Remote {
    /// Loads the session.
    pub(crate) async fn open(&self) -> Result<Log, SessionError> {
        let text = within_timeout(self.store.load_checkpoint(&self.at)).await.ok().flatten();
        let checkpoint = text.as_deref().and_then(|text| serde_json::from_str(text).ok());
        if let Some(Checkpoint::<State> { release, at_ms, mut state }) = checkpoint
            && release == RELEASE
        {
            state.rebuild_views();
            let checkpoint_bytes = text.map_or(0, |text| text.len());
            let log = Log { state, saved_at_ms: at_ms, checkpoint_bytes, ..Log::default() };
            let journal = Journal::new(log, None);
            if journal.check_generation(self).await.is_ok() && journal.catch_up(self).await.is_ok()
            {
                return Ok(journal.write(std::mem::take));
            }
        }
        self.replay(State::default(), &BTreeMap::new()).await
    }

    /// Replays the store's records onto an empty `state`, with some of them `replaced`.
    pub(super) async fn replay(
        &self,
        state: State,
        replaced: &BTreeMap<u64, Record>,
    ) -> Result<Log, SessionError> {
        let mut log = Log { state, ..Log::default() };
        // A page at a time, so that cleared content does not pile up.
        loop {
            let (mut records, bytes) = self.load(log.state.len, PAGE).await?;
            for record in &mut records {
                replaced.get(&record.seq).inspect(|it| *record = Record::clone(it));
            }
            log.take_saved(&records, bytes)?;
            if records.len() < PAGE {
                let Some(state) = log.state.restarted() else { return Ok(log.created()) };
                log = Log { state, ..Log::default() };
            }
        }
    }
}

impl Journal {
    /// Replays the records that other workers wrote. After a rewind or an erasure, it starts again.
    pub(super) async fn catch_up(&self, remote: &Remote) -> Result<(), SessionError> {
        loop {
            let (records, bytes) = remote.load(self.read(|log| log.state.len), PAGE).await?;
            if records.iter().any(|record| record.entry.voids_from(record.seq).is_some()) {
                let log =
                    remote.replay(self.read(|log| log.state.emptied()), &BTreeMap::new()).await?;
                self.write(|own| *own = log);
                return Ok(());
            }
            self.write(|log| log.take_saved(&records, bytes))?;
            if records.len() < PAGE {
                return Ok(());
            }
        }
    }
}
