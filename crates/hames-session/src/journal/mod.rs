//! Saving and loading. An entry is replayed as it is appended, and saved by the next [`Journal::flush`].

mod lease;
mod load;
mod log;

use std::{
    any::Any,
    cell::RefCell,
    collections::BTreeMap,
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
    store::{DynStore, SessionRef, SessionStore, StoreError, Write},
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

    /// Up to `limit` records from number `from`, and their bytes.
    async fn load(&self, from: u64, limit: usize) -> Result<(Vec<Record>, usize), SessionError> {
        let lines = within_timeout(self.store.load(&self.at, from, limit)).await?;
        let records = (from..).zip(&lines).map(|(seq, line)| Record::decode(seq, line));
        Ok((records.collect::<Result<_, _>>()?, lines.iter().map(String::len).sum()))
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
        let (encoded, standing) = self.read(|log| (log.encode(), log.state.standing()));
        let (mut saved, mut lines, checkpoint) = encoded?;
        if *in_doubt {
            let found = within_timeout(store.load(at, saved, lines.len())).await?;
            let landed = found.iter().zip(&lines).take_while(|(found, line)| found == line).count();
            self.write(|log| log.mark_saved(&lines[..landed]));
            lines.drain(..landed);
            saved += landed as u64;
        }
        let doubted_before = std::mem::replace(&mut *in_doubt, !lines.is_empty());
        if lines.is_empty() {
            return Ok(());
        }
        let write = Write { at: saved, records: &lines, replaced: &[], standing: &standing };
        within_timeout(store.write(at, holder, write)).await.inspect_err(|error| {
            // A refusal leaves no doubt, and another worker's records could be the same as ours.
            *in_doubt = doubted_before || matches!(error, StoreError::Failed(_));
        })?;
        *in_doubt = false;
        self.write(|log| log.mark_saved(&lines));
        if let Some(checkpoint) = checkpoint {
            self.write(|log| (log.since_checkpoint, log.checkpoint_bytes) = (0, checkpoint.len()));
            // Without it, opening only takes longer.
            _ = within_timeout(store.save_checkpoint(at, holder, &checkpoint)).await;
        }
        Ok(())
    }

    /// The journal replayed aside, with some records `replaced`, and then `entry`, which is a rewind or an erasure.
    pub(crate) async fn replay_with(
        &self,
        entry: Entry,
        replaced: &BTreeMap<u64, Record>,
    ) -> Result<Log, SessionError> {
        let (mut state, seq) = self.read(|log| (log.state.emptied(), log.state.len));
        state.foresee(seq, &entry);
        let mut log = match &self.remote {
            Some(remote) => remote.replay(Log::new(state), replaced).await?,
            None => {
                let replace = |it: &Record| replaced.get(&it.seq).unwrap_or(it).clone();
                Log::of(self.read(|log| log.unsaved.iter().map(replace).collect()), state)?
            }
        };
        log.append(None, entry);
        Ok(log)
    }

    /// Saves the new and the `replaced` records of `log` in one write, and takes it in place of the first `len`.
    pub(crate) async fn adopt(
        &self,
        mut log: Log,
        len: u64,
        replaced: &BTreeMap<u64, Record>,
    ) -> Result<(), SessionError> {
        if let Some(Remote { store, at, holder, in_doubt }) = &self.remote {
            let (saved, lines, checkpoint) = log.encode()?;
            let replaced = replaced.iter().map(|(seq, it)| it.encode().map(|line| (*seq, line)));
            let replaced = replaced.collect::<Result<Vec<_>, _>>()?;
            let standing = &log.state.standing();
            let write = Write { at: saved, records: &lines, replaced: &replaced, standing };
            let _no_other_write = in_doubt.lock().await;
            // If this lands unacknowledged, the next claim loads it like another worker's.
            within_timeout(store.write(at, holder, write)).await?;
            log.mark_saved(&lines);
            if let Some(checkpoint) = checkpoint {
                _ = within_timeout(store.save_checkpoint(at, holder, &checkpoint)).await;
            }
        }
        // The last hooks of a run share its claim, and may have written meanwhile.
        self.write(|own| (own.state.len == len).then(|| *own = log)).ok_or(SessionError::Busy)
    }

    /// Saves what is queued and loads what other workers wrote. If both have written, the store's records stand.
    async fn sync(&self, remote: &Remote) -> Result<(), SessionError> {
        self.write(|log| log.failure = None);
        match self.flush().await {
            Err(SessionError::Store(StoreError::Conflict)) => {
                let fresh = remote.open().await?;
                self.write(|log| *log = fresh);
                Ok(())
            }
            Ok(()) => self.catch_up(remote).await,
            Err(error) => Err(error),
        }
    }

    /// Fails if the store's session is no longer the one that was loaded: its id or its last known record differs.
    async fn check_generation(&self, remote: &Remote) -> Result<(), SessionError> {
        let (saved, at_ms, created, id) = self
            .read(|log| (log.saved(), log.saved_at_ms, log.state.created, log.state.id.clone()));
        let Some(last) = saved.checked_sub(1) else { return Ok(()) };
        let (first, last) = (remote.load(created, 1).await?.0, remote.load(last, 1).await?.0);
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
        let (records, _) =
            remote.load(from, (saved - from).min(limit.min(PAGE) as u64) as usize).await?;
        self.check_generation(remote).await?;
        if records.is_empty() {
            return Err(JournalError::damaged(from, "the store has lost it").into());
        }
        Ok(records)
    }

    /// Shows `visit` each record from number `from` on, holding a page at a time.
    pub(crate) async fn scan(
        &self,
        mut from: u64,
        mut visit: impl FnMut(Record),
    ) -> Result<(), SessionError> {
        loop {
            let records = self.page(from, PAGE).await?;
            let Some(last) = records.last() else { return Ok(()) };
            from = last.seq + 1;
            records.into_iter().for_each(&mut visit);
        }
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
    /// Nothing can be cleared, condensed or erased between a call and its result.
    #[error("the session has open calls; resume it or send a prompt first")]
    OpenCalls,
    /// Record `id` is not the kind of message that was asked for.
    #[error("the conversation has no such message at id {id}")]
    NoSuchMessage { id: u64 },
    /// All the messages in the range must stay in view, or have left it.
    #[error("the range has no message that may be condensed")]
    NothingToCondense,
    /// Message number `index` of an imported history, counting from 0, does not follow from those before it.
    #[error("message {index} cannot be imported: {fault}")]
    InvalidHistory { index: usize, fault: String },
    /// The store already has a session under that key.
    #[error("the store already has a session under that key; choose another")]
    Exists,
    /// A fork asked for `len` records, which is more than there are.
    #[error("cannot fork after {len} records: the journal has {records}")]
    PastEnd { len: u64, records: u64 },
}
