//! A conversation that outlives its runs.

mod amend;
mod eraser;
mod history;

use std::sync::Arc;

use hames_protocol::{
    CancellationToken, Message, Usage,
    run::{Pending, RunStop, Standing, StateError, Tagged},
};

use crate::{
    entry::Entry,
    identity::SessionIdentity,
    journal::{Journal, Log, Remote, SessionError},
    notes::Notes,
    record::{JournalError, Record},
    replay::State,
    store::{SessionRef, SessionStore, StoreError},
    writer::Writer,
};

/// An append-only journal, and the conversation that is replayed from it. It has one run at a time; clones share it.
#[derive(Clone, Debug)]
pub struct Session {
    notes: Notes,
}

impl From<&Session> for Writer {
    fn from(session: &Session) -> Self {
        Self(session.notes.clone())
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl Session {
    /// An empty session, kept in memory.
    pub fn new() -> Self {
        Self::with(Log::default().created(), None)
    }

    fn with(log: Log, remote: Option<Remote>) -> Self {
        Self { notes: Notes { journal: Arc::new(Journal::new(log, remote)), owner: None } }
    }

    /// Loads a session from `store`, or starts it there. It reads a checkpoint and the records since.
    ///
    /// What other workers add later is loaded at the start of each run.
    pub async fn open(
        store: impl SessionStore,
        at: impl Into<SessionRef>,
    ) -> Result<Self, SessionError> {
        let remote = Remote::new(store, at.into());
        Ok(Self::with(remote.open().await?, Some(remote)))
    }

    /// Reads the text of an [`export`](Self::export) into memory.
    pub fn import(text: &str) -> Result<Self, JournalError> {
        let (mut records, mut whole) = (Vec::new(), 0);
        for line in text.split_inclusive('\n') {
            let (seq, json) = (records.len() as u64, line.trim_start_matches('\u{feff}').trim());
            if !json.is_empty() {
                records.push(Record::decode(seq, json).map_err(|error| match error {
                    JournalError::Damaged { .. }
                        if !line.ends_with('\n') && is_unfinished(json) =>
                    {
                        JournalError::Torn { seq, whole }
                    }
                    error => error,
                })?);
            }
            whole += line.len();
        }
        Ok(Self::with(Log::of(records, State::default())?, None))
    }

    /// The whole journal as JSON Lines, cleared bodies included.
    pub async fn export(&self) -> Result<String, SessionError> {
        self.records().await?.iter().map(|record| Ok(record.encode()? + "\n")).collect()
    }

    /// The whole journal.
    pub async fn records(&self) -> Result<Vec<Record>, SessionError> {
        let mut records = Vec::new();
        self.journal().scan(0, |record| records.push(record)).await?;
        Ok(records)
    }

    /// A new session in memory, from the first `len` records of this one.
    ///
    /// Calls and children that were open there are closed, so that no effect can run twice.
    pub async fn fork(&self, len: u64) -> Result<Self, SessionError> {
        if len > self.record_count() {
            return Err(SessionError::PastEnd { len, records: self.record_count() });
        }
        let mut log = self.replay(len).await?;
        log.create();
        let fork = Self::with(log, None);
        let writer = Writer::from(&fork);
        writer.close_calls("the conversation was forked here", |_| true);
        writer.dismiss_children();
        if fork.last_stop().is_some_and(|stop| stop.suspends()) {
            writer.end_run(RunStop::Aborted);
        }
        Ok(fork)
    }

    /// Moves this session to a place in `store` that is empty. Go on with the session that is returned.
    pub async fn save_to(
        self,
        store: impl SessionStore,
        at: impl Into<SessionRef>,
    ) -> Result<Self, SessionError> {
        let log = self.replay(self.record_count()).await?;
        let moved = Self::with(log, Some(Remote::new(store, at.into())));
        let claim = moved.journal().lock(&CancellationToken::new(), drop).await?;
        let saved = moved.journal().flush().await;
        claim.release().await;
        match saved {
            Err(SessionError::Store(StoreError::Conflict)) => Err(SessionError::Exists),
            saved => saved.map(|()| moved),
        }
    }

    async fn replay(&self, len: u64) -> Result<Log, SessionError> {
        let mut records = self.records().await?;
        records.retain(|record| record.seq < len);
        Ok(Log::of(records, State::default())?)
    }

    /// Records decisions, artifacts or state between runs, or from `on_pause` or `on_stop`, and saves them.
    pub async fn edit<T>(&self, edit: impl FnOnce(&Notes) -> T) -> Result<T, SessionError> {
        let edited = async {
            let value = edit(&self.notes);
            self.journal().flush().await.map(|()| value)
        };
        self.journal().claim_for(edited).await?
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
        let cleared = self.edit(|notes| {
            notes.restore_suspects();
            let clearings = notes.read(|it| it.view.clone()).matching(&mut picks);
            let count = clearings.len();
            let entry = Entry::Compacted { clearings: clearings.into() };
            (count == 0 || notes.append(entry).is_some()).then_some(count)
        });
        cleared.await?.ok_or(SessionError::OpenCalls)
    }

    /// The conversation as the model would see it now.
    pub fn messages(&self) -> Vec<Message> {
        self.notes.messages()
    }

    /// What compaction never takes from it.
    pub fn identity(&self) -> SessionIdentity {
        self.notes.identity()
    }

    /// Its state of type `T`.
    pub fn state<T: Tagged + Default>(&self) -> Result<T, StateError> {
        self.notes.state()
    }

    /// The name of the agent that the conversation was last [handed to](Notes::hand_off), if it has been.
    pub fn agent(&self) -> Option<String> {
        self.notes.read(|conversation| conversation.status.agent.clone())
    }

    /// The calls that wait for an answer, children's included.
    pub fn pending(&self) -> Vec<Pending> {
        self.journal().read(|log| log.state.pending(None))
    }

    /// Its status, as a store keeps it.
    pub fn standing(&self) -> Standing {
        self.journal().read(|log| log.state.standing())
    }

    /// How its last run ended. `None` before the first, during one, or after a crash.
    ///
    /// This is the stop in the journal, which `on_pause` and `on_stop` are shown. If one of those hooks or the last
    /// save then fails, only the run's result says so.
    pub fn last_stop(&self) -> Option<RunStop> {
        self.notes.read(|conversation| conversation.ended.clone())
    }

    /// All that was reported in all its runs. It is marked `unknown` if a request is under way, or was at a crash.
    pub fn usage(&self) -> Usage {
        self.journal().read(|log| log.state.usage())
    }

    /// What all its replies cost, in US dollars. `None` if the price of one is unknown.
    pub fn cost(&self) -> Option<f64> {
        let (cost, is_unknown) = self.journal().read(|log| log.state.cost);
        (!is_unknown).then_some(cost)
    }

    /// How many records its journal has.
    pub fn record_count(&self) -> u64 {
        self.journal().read(|log| log.state.len)
    }

    fn journal(&self) -> &Arc<Journal> {
        &self.notes.journal
    }
}

fn is_unfinished(json: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(json).is_err_and(|error| error.is_eof())
}
