//! Loading: from a checkpoint if there is one that fits, and from the first record if not.

use std::collections::BTreeMap;

use super::{Journal, Log, PAGE, Remote, SessionError, within_timeout};
use crate::{record::Record, replay::State};

impl Remote {
    /// Loads the session.
    pub(crate) async fn open(&self) -> Result<Log, SessionError> {
        let text = within_timeout(self.store.load_checkpoint(&self.at)).await.ok().flatten();
        if let Some(log) = text.as_deref().and_then(Log::from_checkpoint) {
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
