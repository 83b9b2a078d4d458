//! Saving and loading. An entry is replayed as it is appended, and saved by the next [`Journal::flush`].

mod lease;
mod log;

use std::{
    any::Any,
    cell::RefCell,
    sync::{Arc, OnceLock},
    time::Duration,
};

use hames_protocol::guard::guarded;
pub use lease::Claim;
pub(crate) use log::Log;
use parking_lot::ReentrantMutex;

use crate::{
    entry::Entry,
    record::{JournalError, Record},
    store::{DynStore, SessionRef, SessionStore, StoreError},
};

/// How many records are loaded at a time.
const PAGE: usize = 256;
const STORE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Journal {
    /// Reentrant, so that a product's code that runs under it, such as a change of state, can read the session.
    memory: ReentrantMutex<(RefCell<Log>, RefCell<lease::Holder>)>,
    pub(crate) remote: Option<Remote>,
    /// What a loop keeps from one run to the next.
    pub(crate) attachment: OnceLock<Box<dyn Any + Send + Sync>>,
    /// Held for a whole run or edit.
    run_lock: Arc<tokio::sync::Mutex<()>>,
}

/// A session's place in a store.
#[derive(Debug)]
pub(crate) struct Remote {
    store: Box<dyn DynStore>,
    pub(crate) at: SessionRef,
    holder: String,
    /// Held for each write and each renewal of the lease. True while an unacknowledged append may have landed.
    in_doubt: tokio::sync::Mutex<bool>,
}

impl Remote {
    pub(crate) fn new(store: impl SessionStore, at: SessionRef) -> Self {
        let holder = uuid::Uuid::new_v4().to_string();
        Self { store: Box::new(store), at, holder, in_doubt: false.into() }
    }

    async fn load(&self, from: u64, limit: usize) -> Result<Vec<Record>, SessionError> {
        let lines = within_timeout(self.store.load(&self.at, from, limit)).await?;
        let records = (from..).zip(&lines).map(|(seq, line)| Record::decode(seq, line));
        Ok(records.collect::<Result<_, _>>()?)
    }
}

/// Waits for a call to the store, which may panic or hang.
async fn within_timeout<T>(
    call: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let answer = guarded(STORE_TIMEOUT, async { Ok(call.await) }).await;
    answer.map_err(|message| StoreError::Failed(message.into()))?
}

impl Journal {
    pub(crate) fn new(log: Log, remote: Option<Remote>) -> Self {
        let memory = ReentrantMutex::new((log.into(), RefCell::default()));
        Self { memory, remote, attachment: OnceLock::new(), run_lock: Arc::default() }
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Log) -> T) -> T {
        read(&self.memory.lock().0.borrow())
    }

    pub(crate) fn write<T>(&self, write: impl FnOnce(&mut Log) -> T) -> T {
        write(&mut self.memory.lock().0.borrow_mut())
    }

    /// Runs several reads and writes with no other thread's between them.
    pub(crate) fn atomically<T>(&self, steps: impl FnOnce() -> T) -> T {
        let _locked = self.memory.lock();
        steps()
    }

    /// Saves all that has been appended. What could not be saved stays queued.
    pub(crate) async fn flush(&self) -> Result<(), SessionError> {
        let Some(Remote { store, at, holder, in_doubt }) = &self.remote else { return Ok(()) };
        let mut in_doubt = in_doubt.lock().await;
        let (mut saved, lines) =
            self.read(|log| (log.saved(), log.unsaved.iter().map(Record::encode).collect()));
        let mut lines = Result::<Vec<_>, _>::map_err(lines, SessionError::Journal)?;
        if *in_doubt {
            let found = within_timeout(store.load(at, saved, lines.len())).await?;
            let landed = found.iter().zip(&lines).take_while(|(found, line)| found == line).count();
            self.write(|log| log.mark_saved(landed));
            lines.drain(..landed);
            saved += landed as u64;
        }
        if !lines.is_empty() {
            let doubted_before = std::mem::replace(&mut *in_doubt, true);
            within_timeout(store.append(at, holder, saved, &lines)).await.inspect_err(|error| {
                // A refusal leaves no doubt, and another worker's records could be the same as ours.
                *in_doubt = doubted_before || matches!(error, StoreError::Failed(_));
            })?;
            self.write(|log| log.mark_saved(lines.len()));
        }
        *in_doubt = false;
        Ok(())
    }

    /// Saves what is queued and loads what other workers wrote. If both have written, the store's records stand.
    async fn sync(&self, remote: &Remote) -> Result<(), SessionError> {
        self.write(|log| log.failure = None);
        match self.flush().await {
            Err(SessionError::Store(StoreError::Conflict)) => {
                let fresh = Self::new(Log::default(), None);
                fresh.catch_up(remote).await?;
                self.write(|log| *log = fresh.write(std::mem::take));
                Ok(())
            }
            Ok(()) => self.catch_up(remote).await,
            Err(error) => Err(error),
        }
    }

    /// Replays the store's further records, a page at a time, so that cleared content does not pile up.
    pub(crate) async fn catch_up(&self, remote: &Remote) -> Result<(), SessionError> {
        loop {
            let records = remote.load(self.read(|log| log.state.len), PAGE).await?;
            self.write(|log| {
                for record in &records {
                    log.state.apply(record)?;
                    log.saved_at_ms = record.at_ms;
                }
                if log.state.len == 0 {
                    log.create();
                }
                Ok::<_, JournalError>(())
            })?;
            if records.len() < PAGE {
                return Ok(());
            }
        }
    }

    /// Fails if the store's session is no longer the one that was loaded: its id or its last known record differs.
    async fn check_generation(&self, remote: &Remote) -> Result<(), SessionError> {
        let (saved, at_ms, created, id) = self
            .read(|log| (log.saved(), log.saved_at_ms, log.state.created, log.state.id.clone()));
        let Some(last) = saved.checked_sub(1) else { return Ok(()) };
        let (first, last) = (remote.load(created, 1).await?, remote.load(last, 1).await?);
        let is_same = first.first().is_some_and(|it| it.entry == Entry::Created { id })
            && last.first().is_some_and(|it| it.at_ms == at_ms);
        if is_same { Ok(()) } else { Err(SessionError::Replaced) }
    }

    /// Up to `limit` records from number `from`; none only at the end.
    pub(crate) async fn page(&self, from: u64, limit: usize) -> Result<Vec<Record>, SessionError> {
        let (saved, unsaved) = self.read(|log| {
            let skip = from.checked_sub(log.saved()).and_then(|it| usize::try_from(it).ok());
            let unsaved = log.unsaved.iter().skip(skip.unwrap_or(usize::MAX)).take(limit);
            (log.saved(), unsaved.cloned().collect())
        });
        let Some(remote) = self.remote.as_ref().filter(|_| from < saved) else {
            return Ok(unsaved);
        };
        let records =
            remote.load(from, (saved - from).min(limit.min(PAGE) as u64) as usize).await?;
        self.check_generation(remote).await?;
        if records.is_empty() {
            return Err(JournalError::damaged(from, "the store has lost it").into());
        }
        Ok(records)
    }
}

/// Why a session could not be read or changed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum SessionError {
    /// Its store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Its journal is unreadable.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// A run holds it, here or in another process.
    #[error("another run holds the session")]
    Busy,
    /// The session that this handle loaded is no longer in the store. Nothing was changed.
    #[error("the session was deleted or replaced after it was opened; open it again")]
    Replaced,
    /// Nothing can be cleared between a call and its result.
    #[error("the session has open calls; resume it or send a prompt first")]
    OpenCalls,
    /// The store already has a session under that key.
    #[error("the store already has a session under that key; choose another")]
    Exists,
    /// A fork asked for `len` records, which is more than there are.
    #[error("cannot fork after {len} records: the journal has {records}")]
    PastEnd { len: u64, records: u64 },
}
