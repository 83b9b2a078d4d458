//! Loading: from a checkpoint if there is one that fits, and from the first record if not.

use std::collections::BTreeMap;

use super::{Journal, Log, PAGE, Remote, SessionError, within_timeout};
use crate::record::Record;

impl Remote {
    /// Loads the session.
    pub(crate) async fn open(&self) -> Result<Log, SessionError> {
        let text = within_timeout(self.store.load_checkpoint(&self.at)).await.ok().flatten();
        if let Some(log) = text.as_deref().and_then(Log::from_checkpoint)
            && let Ok(log) = self.replay(log, &BTreeMap::new()).await
        {
            return Ok(log);
        }
        self.replay(Log::default(), &BTreeMap::new()).await
    }

    /// Replays the store's records that follow those of `log`, with some of them `replaced`.
    pub(super) async fn replay(
        &self,
        mut log: Log,
        replaced: &BTreeMap<u64, Record>,
    ) -> Result<Log, SessionError> {
        // A checkpoint's last record is read again, to see that it is the store's.
        let mut known = usize::from(log.state.len > 0);
        // A page at a time, so that cleared content does not pile up.
        loop {
            let (mut records, bytes) = self.load(log.state.len - known as u64, PAGE).await?;
            if known > 0 && records.first().is_none_or(|it| it.at_ms != log.saved_at_ms) {
                return Err(SessionError::Replaced);
            }
            for record in &mut records {
                replaced.get(&record.seq).inspect(|it| *record = Record::clone(it));
            }
            log.take_saved(&records[std::mem::take(&mut known)..], bytes)?;
            if records.len() < PAGE {
                let Some(state) = log.state.restarted() else { return Ok(log.created()) };
                log = Log::new(state);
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
                let empty = self.read(|log| Log::new(log.state.emptied()));
                let log = remote.replay(empty, &BTreeMap::new()).await?;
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
