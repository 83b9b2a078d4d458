//! Appending, saving and loading.
//!
//! An entry is folded at once and saved at the next flush. A run flushes before every side effect.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use hames_protocol::Message;

use super::{Entry, JournalError, Record, Source, fold::Fold};
use crate::{
    CallId, ChildId, SessionError, ToolOutput,
    guard::{guarded, lock},
    seams::ops::{DynStore, SessionRef, StoreError},
};

const PAGE: usize = 256;
const STORE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Journal {
    book: Mutex<Book>,
    pub(crate) backing: Option<Backing>,
    /// One flush at a time; those that wait share the next write. True while an append that was never
    /// acknowledged may have landed.
    flushing: tokio::sync::Mutex<bool>,
    /// One change to the lease at a time.
    pub(crate) leasing: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
pub(crate) struct Backing {
    pub(crate) store: Arc<dyn DynStore>,
    pub(crate) at: SessionRef,
    pub(crate) holder: String,
}

impl Backing {
    /// Waits for a call to the store, which may panic or hang.
    pub(crate) async fn ask<T>(
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let answer = guarded(STORE_TIMEOUT, async { Ok(call.await) }).await;
        answer.map_err(|message| StoreError::Failed(message.into()))?
    }

    async fn load(&self, from: u64, limit: usize) -> Result<Vec<Record>, SessionError> {
        let lines = Self::ask(self.store.load(&self.at, from, limit)).await?;
        let records = (from..).zip(&lines).map(|(seq, line)| Record::decode(seq, line));
        Ok(records.collect::<Result<_, _>>()?)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Book {
    pub(crate) fold: Fold,
    /// The records that no store has: all of them, if there is no store.
    unsaved: VecDeque<Record>,
    /// Why a flush failed. Until the session is claimed again, nothing more may start.
    pub(crate) failure: Option<String>,
    /// Late results that `on_post_tool` has not seen. It may redact them, so until then they are in no record.
    pub(crate) deliveries: BTreeMap<CallId, Arc<ToolOutput>>,
}

impl Book {
    /// Appends an entry and returns its number; `None` if what it refers to is gone.
    pub(crate) fn record(&mut self, thread: Option<ChildId>, entry: Entry) -> Option<u64> {
        let seq = self.fold.len;
        self.append(Record::new(seq, thread, entry)).ok().map(|()| seq)
    }

    pub(crate) fn append(&mut self, record: Record) -> Result<(), JournalError> {
        self.fold.apply(&record)?;
        self.unsaved.push_back(record);
        Ok(())
    }

    /// Gives the session an identity of its own.
    pub(crate) fn create(&mut self) {
        self.record(None, Entry::Created { id: uuid::Uuid::new_v4().simple().to_string() });
    }

    /// Takes the user's unsaved messages out of the conversation, so that sending them again repeats nothing.
    pub(crate) fn retract_unsaved(&mut self) -> Vec<Message> {
        let said = self.unsaved.iter().filter_map(|record| match &record.entry {
            Entry::Added { source: Source::Prompt | Source::Steering, message } => {
                Some((record.seq, message.clone()))
            }
            _ => None,
        });
        let said: Vec<_> = said.collect();
        let retract =
            |(added, message)| self.record(None, Entry::Retracted { added }).map(|_| message);
        said.into_iter().filter_map(retract).collect()
    }

    fn saved(&self) -> u64 {
        self.fold.len - self.unsaved.len() as u64
    }
}

impl Journal {
    pub(crate) fn new(book: Book, backing: Option<Backing>) -> Self {
        let (flushing, leasing) = Default::default();
        Self { book: Mutex::new(book), backing, flushing, leasing }
    }

    pub(crate) fn book(&self) -> MutexGuard<'_, Book> {
        lock(&self.book)
    }

    /// Saves all that has been recorded. What could not be saved stays queued.
    pub(crate) async fn flush(&self) -> Result<(), SessionError> {
        let Some(backing) = &self.backing else { return Ok(()) };
        let mut in_doubt = self.flushing.lock().await;
        let (mut at, mut lines) = {
            let book = self.book();
            (book.saved(), book.unsaved.iter().map(Record::encode).collect::<Result<Vec<_>, _>>()?)
        };
        if *in_doubt {
            let found = Backing::ask(backing.store.load(&backing.at, at, lines.len())).await?;
            let landed = found.iter().zip(&lines).take_while(|(found, line)| found == line).count();
            self.book().unsaved.drain(..landed);
            lines.drain(..landed);
            at += landed as u64;
        }
        if !lines.is_empty() {
            let doubted_before = std::mem::replace(&mut *in_doubt, true);
            let append = backing.store.append(&backing.at, &backing.holder, at, &lines);
            Backing::ask(append).await.inspect_err(|error| {
                // A refusal leaves no doubt, and a rival's records could be the same as ours.
                *in_doubt = doubted_before || matches!(error, StoreError::Failed(_));
            })?;
            self.book().unsaved.drain(..lines.len());
        }
        *in_doubt = false;
        Ok(())
    }

    /// Comes level with the store, under its lease. If another worker has written, the store is believed.
    pub(crate) async fn sync(&self) -> Result<(), SessionError> {
        self.book().failure = None;
        match self.flush().await {
            Err(SessionError::Store(StoreError::Conflict)) => {
                let fresh = Self::new(Book::default(), None);
                fresh.catch_up(self.backing.as_ref()).await?;
                *self.book() = std::mem::take(&mut *fresh.book());
                Ok(())
            }
            Ok(()) => self.catch_up(self.backing.as_ref()).await,
            Err(error) => Err(error),
        }
    }

    /// Folds what the store has beyond what we have, a page at a time, so that cleared bodies do not pile up.
    pub(crate) async fn catch_up(&self, backing: Option<&Backing>) -> Result<(), SessionError> {
        loop {
            let Some(backing) = backing else { return Ok(()) };
            let from = self.book().fold.len;
            let records = backing.load(from, PAGE).await?;
            let mut book = self.book();
            records.iter().try_for_each(|record| book.fold.apply(record))?;
            if book.fold.len == 0 {
                book.create();
            }
            if records.len() < PAGE {
                return Ok(());
            }
        }
    }

    /// Up to `limit` records from number `from`; none only at the end.
    pub(crate) async fn read(&self, from: u64, limit: usize) -> Result<Vec<Record>, SessionError> {
        let in_store = {
            let book = self.book();
            if let Some(skip) = from.checked_sub(book.saved()) {
                let skip = usize::try_from(skip).unwrap_or(usize::MAX);
                return Ok(book.unsaved.iter().skip(skip).take(limit).cloned().collect());
            }
            usize::try_from(book.saved() - from).unwrap_or(usize::MAX)
        };
        let Some(backing) = &self.backing else { return Ok(Vec::new()) };
        match backing.load(from, limit.min(in_store).min(PAGE)).await? {
            records if records.is_empty() => {
                Err(JournalError::damaged(from, "the store has lost it").into())
            }
            records => Ok(records),
        }
    }
}
