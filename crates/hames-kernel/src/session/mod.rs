//! A conversation that outlives its runs.

mod claim;
mod identity;
mod notes;

use std::sync::{Arc, Mutex};

use hames_protocol::{CancellationToken, Message, Usage};
pub use identity::{Artifact, SessionIdentity};
pub use notes::{Notes, StateError};

use crate::{
    Pending, RunStop, Tagged,
    journal::{Backing, Book, Entry, Journal, JournalError, Record},
    seams::ops::{SessionRef, SessionStore, StoreError},
};

/// An append-only journal, and the conversation that is folded from it. It has one run at a time; clones share it.
#[derive(Clone, Debug)]
pub struct Session(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    notes: Notes,
    turnstile: Arc<tokio::sync::Mutex<()>>,
    /// Cancelled once whoever holds the turnstile is on the way out.
    holder: Mutex<Option<CancellationToken>>,
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl Session {
    /// An empty session, kept in memory.
    pub fn new() -> Self {
        let mut book = Book::default();
        book.create();
        Self::with(Journal::new(book, None))
    }

    fn with(journal: Journal) -> Self {
        let notes = Notes::new(Arc::new(journal));
        Self(Arc::new(Shared { notes, turnstile: Arc::default(), holder: Mutex::default() }))
    }

    /// Loads a session from `store`, or starts it there. Only what the model still sees stays in memory.
    ///
    /// What other workers add later is loaded at the start of each run.
    pub async fn open(
        store: impl SessionStore,
        at: impl Into<SessionRef>,
    ) -> Result<Self, SessionError> {
        let journal = Journal::new(Book::default(), Some(backing(store, at.into())));
        journal.catch_up(journal.backing.as_ref()).await?;
        Ok(Self::with(journal))
    }

    /// Reads the text of an [`export`](Self::export) into memory.
    pub fn import(text: &str) -> Result<Self, JournalError> {
        let mut book = Book::default();
        let mut whole = 0;
        for line in text.split_inclusive('\n') {
            let (seq, json) = (book.fold.len, line.trim_start_matches('\u{feff}').trim());
            if !json.is_empty() {
                book.append(Record::decode(seq, json).map_err(|error| match error {
                    JournalError::Damaged { .. }
                        if !line.ends_with('\n') && is_unfinished(json) =>
                    {
                        JournalError::Torn { seq, whole }
                    }
                    error => error,
                })?)?;
            }
            whole += line.len();
        }
        if book.fold.len == 0 {
            book.create();
        }
        Ok(Self::with(Journal::new(book, None)))
    }

    /// The whole journal as JSON Lines, cleared bodies included.
    pub async fn export(&self) -> Result<String, SessionError> {
        let records = self.records().await?;
        Ok(records
            .iter()
            .map(|record| Ok(record.encode()? + "\n"))
            .collect::<Result<_, JournalError>>()?)
    }

    /// The whole journal.
    pub async fn records(&self) -> Result<Vec<Record>, SessionError> {
        let mut records = Vec::new();
        loop {
            let page = self.journal().read(records.len() as u64, usize::MAX).await?;
            if page.is_empty() {
                return Ok(records);
            }
            records.extend(page);
        }
    }

    /// A new session in memory, from the first `len` records of this one.
    ///
    /// Calls and children that were open there are closed, so that no effect can run twice.
    pub async fn fork(&self, len: u64) -> Result<Self, SessionError> {
        if len > self.record_count() {
            return Err(SessionError::PastEnd { len, records: self.record_count() });
        }
        let mut book = self.replay(len).await?;
        book.create();
        book.close_calls(None, "the conversation was forked here", |_, _, _| true);
        book.dismiss_children(None);
        if book.fold.root.ended.as_ref().is_some_and(RunStop::suspends) {
            book.record(None, Entry::RunEnded { stop: RunStop::Aborted });
        }
        Ok(Self::with(Journal::new(book, None)))
    }

    /// Moves this session to a place in `store` that is empty. Go on with the session that is returned.
    pub async fn save_to(
        self,
        store: impl SessionStore,
        at: impl Into<SessionRef>,
    ) -> Result<Self, SessionError> {
        let book = self.replay(self.record_count()).await?;
        let journal = Journal::new(book, Some(backing(store, at.into())));
        claim::take(&journal).await?;
        let saved = journal.flush().await;
        claim::release(&journal).await;
        match saved {
            Err(SessionError::Store(StoreError::Conflict)) => Err(SessionError::Exists),
            saved => saved.map(|()| Self::with(journal)),
        }
    }

    async fn replay(&self, len: u64) -> Result<Book, SessionError> {
        let mut book = Book::default();
        for record in self.records().await?.into_iter().take_while(|record| record.seq < len) {
            book.append(record)?;
        }
        Ok(book)
    }

    /// Records decisions, artifacts or state between runs, and saves them.
    pub async fn edit<T>(&self, edit: impl FnOnce(&Notes) -> T) -> Result<T, SessionError> {
        let brief = CancellationToken::new();
        brief.cancel();
        let claim = self.claim(&brief, || ()).await?;
        let value = edit(&self.0.notes);
        let saved = self.journal().flush().await;
        claim.release().await;
        saved.map(|()| value)
    }

    /// Replaces with markers the messages, results and calls' arguments whose text `picks` chooses, and returns how
    /// many. Arguments are shown as JSON, and those of one reply's calls go together and count as one.
    ///
    /// Unlike compaction, this takes pins, decisions, artifacts and the user's words too. It is the way out when a
    /// provider refuses one of those, or they fill the window. The journal and the [`identity`](Self::identity) keep
    /// the originals.
    pub async fn clear_where(
        &self,
        mut picks: impl FnMut(&str) -> bool,
    ) -> Result<usize, SessionError> {
        self.edit(|notes| notes.clear_where(&mut picks)).await?.ok_or(SessionError::OpenCalls)
    }

    /// The conversation as the model would see it now.
    pub fn messages(&self) -> Vec<Message> {
        self.0.notes.messages()
    }

    /// What compaction never takes from it.
    pub fn identity(&self) -> SessionIdentity {
        self.0.notes.identity()
    }

    /// Its state of type `T`.
    pub fn state<T: Tagged + Default>(&self) -> Result<T, StateError> {
        self.0.notes.state()
    }

    /// The calls that wait for an answer, children's included.
    pub fn pending(&self) -> Vec<Pending> {
        self.journal().book().fold.pending(None)
    }

    /// How its last run ended. `None` before the first, during one, or after a crash.
    ///
    /// This is the stop in the journal, which `on_pause` and `on_stop` are shown. If one of those hooks or the last
    /// save then fails, only the run's result says so.
    pub fn last_stop(&self) -> Option<RunStop> {
        self.journal().book().fold.root.ended.clone()
    }

    /// All that was reported in all its runs. It is marked `unknown` if a request is under way, or was at a crash.
    pub fn usage(&self) -> Usage {
        self.journal().book().fold.usage()
    }

    /// How many records its journal has.
    pub fn record_count(&self) -> u64 {
        self.journal().book().fold.len
    }

    pub(crate) fn notes(&self) -> &Notes {
        &self.0.notes
    }

    fn journal(&self) -> &Arc<Journal> {
        &self.0.notes.journal
    }
}

fn backing(store: impl SessionStore, at: SessionRef) -> Backing {
    Backing { store: Arc::new(store), at, holder: uuid::Uuid::new_v4().to_string() }
}

fn is_unfinished(json: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(json).is_err_and(|error| error.is_eof())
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
