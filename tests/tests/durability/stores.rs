//! Stores that misbehave on request.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hames::seams::ops::{SessionRef, SessionStore, StoreError};
use hames_eval::store::MemoryStore;

/// What becomes of one append.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Kept,
    Refused,
    KeptButReportedFailed,
    Hung,
    Panicked,
    /// It is acknowledged, and written only when this handle is next asked to write or release.
    WrittenBehind,
}

type Judge = dyn FnMut(&SessionRef, &str) -> Fate + Send;
type Write = (u64, Vec<String>);

#[derive(Clone)]
pub(crate) struct Fickle {
    inner: MemoryStore,
    judge: Arc<Mutex<Judge>>,
    behind: Arc<Mutex<Option<Write>>>,
}

impl Fickle {
    /// `judge` sees the text of each append.
    pub(crate) fn new(
        inner: &MemoryStore,
        judge: impl FnMut(&SessionRef, &str) -> Fate + Send + 'static,
    ) -> Self {
        Self { inner: inner.clone(), judge: Arc::new(Mutex::new(judge)), behind: Arc::default() }
    }

    /// Deals `fate` to the first append that has all these `words`.
    pub(crate) fn once(inner: &MemoryStore, words: &'static [&str], fate: Fate) -> Self {
        let mut fate = Some(fate);
        Self::new(inner, move |_, text| {
            fate.take_if(|_| words.iter().all(|word| text.contains(word))).unwrap_or(Fate::Kept)
        })
    }

    async fn catch_up(&self, session: &SessionRef, holder: &str) -> Result<(), StoreError> {
        let Some((at, records)) = self.behind.lock().unwrap().take() else { return Ok(()) };
        self.inner.append(session, holder, at, &records).await
    }
}

impl SessionStore for Fickle {
    async fn load(
        &self,
        session: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        self.inner.load(session, from, limit).await
    }

    async fn append(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
    ) -> Result<(), StoreError> {
        self.catch_up(session, holder).await?;
        let fate = self.judge.lock().unwrap()(session, &records.join("\n"));
        let full = Err(StoreError::Failed("the disk is full".into()));
        match fate {
            Fate::Kept => self.inner.append(session, holder, at, records).await,
            Fate::Refused => full,
            Fate::KeptButReportedFailed => {
                self.inner.append(session, holder, at, records).await.and(full)
            }
            Fate::Hung => std::future::pending().await,
            Fate::Panicked => panic!("the driver broke"),
            Fate::WrittenBehind => {
                *self.behind.lock().unwrap() = Some((at, records.into()));
                Ok(())
            }
        }
    }

    async fn lease(&self, session: &SessionRef, holder: &str) -> Result<Duration, StoreError> {
        self.inner.lease(session, holder).await
    }

    async fn release(&self, session: &SessionRef, holder: &str) -> Result<(), StoreError> {
        self.catch_up(session, holder).await?;
        self.inner.release(session, holder).await
    }
}
