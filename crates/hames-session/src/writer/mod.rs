//! The operations that an agent loop needs.

mod calls;
mod children;
mod recall;

use std::sync::Arc;

use hames_protocol::{
    CancellationToken, Message, Messages,
    run::{ChildId, RunResult, RunStop, Source},
};
pub use recall::Excerpt;

use crate::{
    entry::Entry,
    journal::{Claim, Log, SessionError},
    notes::Notes,
    replay::Status,
    store::StoreError,
    view::View,
};

/// One agent's part of a session, as its loop reads and writes it. Clones share it.
#[derive(Clone, Debug)]
pub struct Writer(pub(crate) Notes);

impl Writer {
    /// The value that the loop keeps with this session and its clones, made on first use.
    pub fn attachment<T: Clone + Default + Send + Sync + 'static>(&self) -> T {
        let value = self.0.journal.attachment.get_or_init(|| Box::new(T::default()));
        value.downcast_ref().cloned().unwrap_or_default()
    }

    /// The writer for one child.
    pub fn for_child(&self, child: ChildId) -> Self {
        Self(Notes { owner: Some(child), ..self.0.clone() })
    }

    /// What hooks and tools may do to the session.
    pub fn notes(&self) -> &Notes {
        &self.0
    }

    /// Takes the session and loads what other workers wrote. Once `leaving` fires, the next claim waits for this
    /// one instead of being refused. If the lease is lost, nothing more is saved and `on_lost` gets the stop.
    pub async fn claim(
        &self,
        leaving: &CancellationToken,
        on_lost: impl FnOnce(RunStop) + Send + 'static,
    ) -> Result<Claim, SessionError> {
        let writer = self.clone();
        self.0.journal.claim(leaving, move |error| on_lost(writer.fail(error))).await
    }

    /// Appends an entry and returns its number; `None` if what it refers to is gone.
    pub fn append(&self, entry: Entry) -> Option<u64> {
        self.0.append(entry)
    }

    /// Runs several operations with no other thread's between them.
    pub fn atomically<T>(&self, steps: impl FnOnce() -> T) -> T {
        self.0.journal.atomically(steps)
    }

    /// Saves what was appended, before a side effect. After one failure it fails until the next claim.
    pub async fn commit(&self) -> Result<(), RunStop> {
        match self.0.journal.read(|log| log.failure.clone()) {
            Some(message) => Err(RunStop::StoreFailed { message }),
            None => self.save().await,
        }
    }

    /// Saves what was appended, even after a failure: finished results are worth keeping.
    pub async fn save(&self) -> Result<(), RunStop> {
        if self.0.journal.remote.is_some() {
            Box::pin(self.0.journal.flush()).await.map_err(|error| self.fail(error))?;
            // A task that the store has just spawned, say to free its connection, is tied to this thread until this
            // task yields. It must not wait behind a tool that blocks.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn fail(&self, error: SessionError) -> RunStop {
        let message = match error {
            SessionError::Busy => StoreError::Leased.to_string(),
            error => error.to_string(),
        };
        self.0.journal.write(|log| log.failure = Some(message.clone()));
        RunStop::StoreFailed { message }
    }

    /// Where the conversation stands.
    pub fn status(&self) -> Status {
        self.0.read(|conversation| conversation.status.clone())
    }

    /// Reads what the model sees.
    pub fn view<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        self.0.read(|conversation| read(&conversation.view))
    }

    /// Records that a run begins.
    pub fn start_run(&self) {
        self.append(Entry::RunStarted);
        self.keep_partial();
        self.0.restore_suspects();
    }

    /// Records that a request to `model` is being made, and returns its messages and cache key.
    pub fn start_request(&self, model: Arc<str>) -> (Messages, Option<Arc<str>>) {
        self.atomically(|| {
            let (messages, size) = self.view(|view| (view.messages.clone(), view.size()));
            self.append(Entry::Requested { model, tokens: size.tokens });
            (messages, self.0.journal.remote.as_ref().and_then(|it| it.at.affinity.clone()))
        })
    }

    /// Records a run's end. Unless `stop` suspends them, it ends the background children, of which none may be running.
    pub fn end_run(&self, stop: RunStop) {
        if !stop.suspends() {
            self.dismiss_children();
        }
        self.keep_partial();
        self.append(Entry::RunEnded { stop });
        if self.0.owner.is_none() {
            self.0.journal.share_claim();
        }
    }

    /// Journals the text of a reply that was cut short, which the user may have watched.
    fn keep_partial(&self) {
        let text = self.0.read(|conversation| conversation.partial.clone());
        if self.0.owner.is_none() && !text.trim().is_empty() {
            let message = Message::assistant(text);
            self.append(Entry::Added { source: Source::Interrupted, message });
        }
    }

    /// What the journal knows of the last run. `None` before the first, during one, or after a crash.
    pub fn result(&self) -> Option<RunResult> {
        let mut result = RunResult::new(self.0.read(|conversation| conversation.ended.clone())?);
        (result.reply, result.pending) = (self.status().reply.map(|it| it.0), self.pending());
        Some(result)
    }

    /// The number of the first record that a store has yet to take.
    pub fn first_unsaved(&self) -> u64 {
        self.0.journal.remote.as_ref().map_or(u64::MAX, |_| self.0.journal.read(Log::saved))
    }

    /// Retracts and returns the user's messages that have no reply, from record `first` on.
    pub fn retract_from(&self, first: u64) -> Vec<Message> {
        self.0.journal.write(|log| {
            let mut said = log.state.root.unanswered.clone();
            said.retain(|(id, _)| *id >= first);
            // Newest first, so that each prompt brings back what it replaced.
            for &(added, _) in said.iter().rev() {
                log.append(None, Entry::Retracted { added });
            }
            said.into_iter().map(|(_, message)| message).collect()
        })
    }
}
