//! A session while this process holds its lease: the store that its run sees, and its events until they are stored.
//!
//! Each write to the journal carries the events that came before it, so a crash cannot keep one and lose the other.

use std::{sync::Arc, time::Duration};

use hames_kernel::{
    RunEvent, Standing,
    seams::ops::{SessionRef, SessionStore, StoreError, Write},
};
use hames_protocol::{CancellationToken, Event as ModelEvent};
use hames_store::queue::{Chunk, Claim, Inbox, Next, Release};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    error::Error,
    event::{self, Event, Numbered},
    hub::Hub,
};

/// A tenure that saves this many records, which is several turns, shows that the session is not what crashed the last.
const PROGRESS: u64 = 32;

#[derive(Debug)]
pub(crate) struct Tenure {
    pub(crate) hub: Arc<Hub>,
    pub(crate) claim: Claim,
    /// Fires when nothing more may be written: the lease is gone or given up, or a write has failed.
    pub(crate) ended: CancellationToken,
    /// Held for each write, so that events are stored in order.
    pub(crate) writing: Arc<tokio::sync::Mutex<()>>,
    /// Notified when events wait for a write to the journal.
    pub(crate) needs_save: Notify,
    events: Mutex<Events>,
    journal: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Events {
    /// The number of the last event, stored or not.
    last: u64,
    open_run: Option<String>,
    unstored: Vec<Unstored>,
}

#[derive(Debug)]
struct Unstored {
    number: u64,
    event: Event,
    /// The length of the journal that it tells of. Stored before that, it would come again after a crash.
    records: u64,
}

/// What need not be asked of the database, since nobody else can write.
#[derive(Debug)]
struct Known {
    records: u64,
    /// The first record that was read, and the journal's last. A run reads them again, to check that the session is the same.
    ends: [Option<(u64, String)>; 2],
}

/// Events that are being stored.
pub(crate) struct Sealed {
    pub(crate) chunk: Chunk,
    pub(crate) events: Numbered,
}

impl Tenure {
    pub(crate) fn new(hub: Arc<Hub>, claim: Claim) -> Arc<Self> {
        let journal = Mutex::new(Known { records: claim.records, ends: [None, None] });
        let (ended, writing, needs_save, events) = Default::default();
        Arc::new(Self { hub, claim, ended, writing, needs_save, events, journal })
    }

    pub(crate) fn key(&self) -> &str {
        &self.claim.session.key
    }

    /// Reads the inbox, and takes over the numbering of events. It comes before any event.
    pub(crate) async fn begin(&self) -> Result<Inbox, Error> {
        let inbox = self.hub.queue.inbox(self.key()).await?;
        let mut events = self.events.lock();
        (events.last, events.open_run) = (inbox.last_event, inbox.open_run.clone());
        Ok(inbox)
    }

    /// Renews the lease, and returns once it is lost.
    pub(crate) async fn keep(&self) {
        let renewing = async {
            loop {
                // A tool that blocks its thread can hold up tokio's timers, but not this one.
                futures_timer::Delay::new(self.hub.queue.store().lease_term() / 3).await;
                // Writes are fenced, so a renewal that fails is safe.
                let has_progressed = self.saved() >= self.claim.records + PROGRESS;
                if let Err(StoreError::Leased) =
                    self.hub.queue.renew(&self.claim, has_progressed).await
                {
                    return self.ended.cancel();
                }
            }
        };
        self.ended.run_until_cancelled(renewing).await;
    }

    /// Adds an event of the run with this id; or with `None`, one after which no run is open.
    pub(crate) fn log(&self, event: Event, open_run: Option<&str>) {
        let mut events = self.events.lock();
        events.open_run = open_run.map(Into::into);
        events.push(event, 0);
    }

    /// Adds an event of the open run, whose journal has this many `records`. True if no other was waiting to be stored.
    pub(crate) fn log_run(&self, event: &RunEvent, records: u64) -> bool {
        let mut events = self.events.lock();
        if events.unstored.last_mut().is_some_and(|last| last.event.join(event)) {
            return false;
        }
        let own = match event {
            RunEvent::Child { event, .. } => event,
            event => event,
        };
        // A reply is journalled just after its last event.
        let is_stop = matches!(own, RunEvent::Model { event: ModelEvent::Stop(_) });
        events.push(Event::Run(event.clone()), records + u64::from(is_stop));
        events.unstored.len() == 1
    }

    pub(crate) fn has_unstored(&self) -> bool {
        !self.events.lock().unstored.is_empty()
    }

    /// How many records the store has.
    pub(crate) fn saved(&self) -> u64 {
        self.journal.lock().records
    }

    /// Takes the events that may be stored with a journal of this many `records`.
    pub(crate) fn seal(&self, records: u64) -> Result<Option<Sealed>, StoreError> {
        let (events, open_run) = {
            let Events { unstored, open_run, .. } = &mut *self.events.lock();
            let ready = unstored.iter().take_while(|it| it.records <= records).count();
            (
                Vec::from_iter(unstored.drain(..ready).map(|it| (it.number, it.event))),
                open_run.clone(),
            )
        };
        let Some(&(last, _)) = events.last() else { return Ok(None) };
        let lines = event::encode(&events).map_err(|error| StoreError::Failed(error.into()))?;
        Ok(Some(Sealed { chunk: Chunk { last, open_run, lines }, events }))
    }

    /// Gives the lease back, and returns how long it is until the session is due.
    pub(crate) async fn finish(
        &self,
        done: &[String],
        data: Option<String>,
        next: Next<'_>,
        lag: Duration,
    ) -> Result<Option<Duration>, Error> {
        let queue = &self.hub.queue;
        let released = self.with_events(u64::MAX, async |events| {
            queue.release(&self.claim, Release { events, done, data, next, lag }).await
        });
        let wait = released.await;
        self.ended.cancel();
        Ok(wait?)
    }

    /// Makes a write that carries the events of the first `records`. If it fails, the tenure ends as a crash would end it.
    async fn with_events<T>(
        &self,
        records: u64,
        write: impl AsyncFnOnce(Option<&Chunk>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let _in_order = self.writing.lock().await;
        if self.ended.is_cancelled() {
            return Err(StoreError::Leased);
        }
        let failed = self.ended.clone().drop_guard();
        let sealed = self.seal(records)?;
        let written = write(sealed.as_ref().map(|it| &it.chunk)).await?;
        failed.disarm();
        sealed.into_iter().for_each(|it| self.hub.publish(self.key(), it.events));
        Ok(written)
    }
}

impl Events {
    fn push(&mut self, event: Event, records: u64) {
        self.last += 1;
        self.unstored.push(Unstored { number: self.last, event, records });
    }
}

/// The session's own holder is ignored: the claim's is the one that the database knows.
impl SessionStore for Tenure {
    async fn load(
        &self,
        session: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        if !self.ended.is_cancelled() {
            let known = self.journal.lock();
            let line = known.ends.iter().flatten().find(|(seq, _)| *seq == from && limit == 1);
            if from >= known.records || line.is_some() {
                return Ok(Vec::from_iter(line.map(|(_, line)| line.clone())));
            }
        }
        let lines = self.hub.queue.store().load(session, from, limit).await?;
        let Known { records, ends } = &mut *self.journal.lock();
        if let Some((first, last)) = lines.first().zip(lines.last()) {
            ends[0].get_or_insert_with(|| (from, first.clone()));
            if from + lines.len() as u64 == *records {
                ends[1] = Some((*records - 1, last.clone()));
            }
        }
        Ok(lines)
    }

    async fn write(&self, _: &SessionRef, _: &str, write: Write<'_>) -> Result<(), StoreError> {
        let records = write.at + write.records.len() as u64;
        self.with_events(records, async |events| {
            self.hub.queue.write(&self.claim, write, events).await
        })
        .await?;
        *self.journal.lock() = Known { records, ends: [None, None] };
        Ok(())
    }

    async fn append(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
    ) -> Result<(), StoreError> {
        self.write(
            session,
            holder,
            Write { at, records, replaced: &[], standing: &Standing::running() },
        )
        .await
    }

    async fn save_checkpoint(
        &self,
        session: &SessionRef,
        _: &str,
        checkpoint: &str,
    ) -> Result<(), StoreError> {
        self.hub.queue.store().save_checkpoint(session, &self.claim.holder, checkpoint).await
    }

    async fn load_checkpoint(&self, session: &SessionRef) -> Result<Option<String>, StoreError> {
        self.hub.queue.store().load_checkpoint(session).await
    }

    async fn lease(&self, _: &SessionRef, _: &str) -> Result<Duration, StoreError> {
        // The claim is renewed by `keep`.
        if self.ended.is_cancelled() {
            Err(StoreError::Leased)
        } else {
            Ok(Duration::from_hours(24))
        }
    }

    async fn release(&self, _: &SessionRef, _: &str) -> Result<(), StoreError> {
        Ok(())
    }
}
