use std::{collections::HashMap, sync::Arc, time::Duration};

use hames_kernel::seams::ops::{SessionRef, SessionStore, StoreError};
use parking_lot::Mutex;
use tokio::time::Instant;

const TERM: Duration = Duration::from_secs(15);

/// A [`SessionStore`] in memory, whose leases last 15 s on tokio's clock. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, Kept>>>);

#[derive(Debug, Default)]
struct Kept {
    records: Vec<String>,
    checkpoint: Option<String>,
    lease: Option<(String, Instant)>,
}

impl Kept {
    fn is_held_by(&self, holder: &str) -> bool {
        self.lease.as_ref().is_some_and(|(last, _)| last == holder)
    }
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// All the records of the session with this key.
    pub fn records(&self, key: &str) -> Vec<String> {
        self.with(key, |kept| kept.records.clone())
    }

    /// Ends the session's lease now, as if its holder had stopped renewing it.
    pub fn expire(&self, key: &str) {
        self.with(key, |kept| kept.lease.iter_mut().for_each(|(_, end)| *end = Instant::now()));
    }

    fn with<T>(&self, key: &str, action: impl FnOnce(&mut Kept) -> T) -> T {
        action(self.0.lock().entry(key.into()).or_default())
    }
}

impl SessionStore for MemoryStore {
    async fn load(
        &self,
        session: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        let from = usize::try_from(from).unwrap_or(usize::MAX);
        self.with(&session.key, |kept| {
            Ok(kept.records.iter().skip(from).take(limit).cloned().collect())
        })
    }

    async fn append(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
    ) -> Result<(), StoreError> {
        self.rewrite(session, holder, at, records, &[]).await
    }

    async fn rewrite(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
        replaced: &[(u64, String)],
    ) -> Result<(), StoreError> {
        self.with(&session.key, |kept| {
            if !kept.is_held_by(holder) {
                return Err(StoreError::Leased);
            }
            if kept.records.len() as u64 != at {
                return Err(StoreError::Conflict);
            }
            kept.records.extend_from_slice(records);
            for (seq, line) in replaced {
                kept.records.get_mut(*seq as usize).into_iter().for_each(|it| it.clone_from(line));
                kept.checkpoint = None;
            }
            Ok(())
        })
    }

    async fn save_checkpoint(
        &self,
        session: &SessionRef,
        holder: &str,
        checkpoint: &str,
    ) -> Result<(), StoreError> {
        self.with(&session.key, |kept| match kept.is_held_by(holder) {
            true => Ok(_ = kept.checkpoint.replace(checkpoint.into())),
            false => Err(StoreError::Leased),
        })
    }

    async fn load_checkpoint(&self, session: &SessionRef) -> Result<Option<String>, StoreError> {
        Ok(self.with(&session.key, |kept| kept.checkpoint.clone()))
    }

    async fn lease(&self, session: &SessionRef, holder: &str) -> Result<Duration, StoreError> {
        self.with(&session.key, |kept| {
            let now = Instant::now();
            if kept.lease.as_ref().is_some_and(|(last, end)| last != holder && *end > now) {
                return Err(StoreError::Leased);
            }
            kept.lease = Some((holder.into(), now + TERM));
            Ok(TERM)
        })
    }

    async fn release(&self, session: &SessionRef, holder: &str) -> Result<(), StoreError> {
        self.with(&session.key, |kept| kept.lease.take_if(|(last, _)| last == holder));
        Ok(())
    }
}
