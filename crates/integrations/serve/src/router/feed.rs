//! A conversation's numbered AG-UI events, translated from the worker's log as they are read.
//!
//! The translation is a pure function of the log, so every replica gives an event the same number.

use std::collections::{BTreeSet, VecDeque};

use futures_util::{Stream, StreamExt, stream::BoxStream};
use hames_kernel::{RunEvent, RunStop};
use hames_worker::Event as Logged;
use serde::{Deserialize, Serialize};

use super::{
    error::ApiError,
    held_mode::HeldMode,
    request::Request,
    service::Thread,
    status::{Fingerprint, Status},
};
use crate::agui::{Custom, Event, RunInput, Translator};

/// Raise this when a log would translate to other events than before. Older checkpoints are then ignored.
const TRANSLATION: u32 = 3;

/// After a change outside a worker, numbers start from this many times the journal's length, so that none is used twice.
const NUMBERS_PER_RECORD: u64 = 100_000_000;

/// An event and its number.
pub(super) type Numbered = (u64, Event);

/// The state of the translation after some event of the log. Saved, it is a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    translation: u32,
    /// The number of the last event of the worker's log.
    pub(super) cursor: u64,
    /// The number of the last AG-UI event.
    pub(super) number: u64,
    /// The worker's number for the last run's start. Unlike a count of runs, it does not repeat after an erasure.
    pub(super) started: u64,
    /// The worker's id for the input of the last run that started.
    pub(super) input: Option<String>,
    /// The ids of the steering that has been shown as queued. The worker hands it over again after a pause or a crash.
    steering: BTreeSet<String>,
    pub(super) status: Status,
    pub(super) held: HeldMode,
    pub(super) translator: Translator,
}

impl Position {
    fn advance(&mut self, thread: &Thread, (cursor, logged): (u64, Logged)) -> Vec<Numbered> {
        self.cursor = cursor;
        // For a run that no request began, and for one that goes on after it was reported as failed.
        let unrequested = || RunInput::new(&thread.row.id, format!("run-{cursor}"));
        let (is_running, mut events) = (self.status.is_running(), Vec::new());
        match logged {
            Logged::Started { input, data } => {
                input.iter().for_each(|input| self.status.note_input(input));
                (self.input, self.started) = (input, cursor);
                let request = Request::from_data(&data);
                let keeps_mode = request.as_ref().is_some_and(|it| it.keeps_mode);
                let request = request.map_or_else(unrequested, |it| it.input);
                let is_behind = keeps_mode && request.mode() != self.status.mode.as_deref();
                self.held.start(request.mode());
                events = self.translator.start(request);
                if is_behind {
                    events.extend(self.mode_snapshot());
                }
            }
            Logged::Resumed if is_running => events = self.translator.resume(),
            Logged::Resumed => events = self.translator.start(unrequested()),
            Logged::Run(event) => {
                if matches!(&event, RunEvent::RunEnd { result } if result.stop != RunStop::Paused) {
                    self.steering.clear();
                }
                if is_running {
                    self.held.push(&event, self.status.mode.as_deref());
                }
                events = self.translator.push(event);
            }
            Logged::Steered { input, message } if self.steering.insert(input.clone()) => {
                self.status.note_input(&input);
                events.push(Event::Custom(Custom::Queued { text: message.text() }));
            }
            Logged::Retrying { error: message, delay, .. } if is_running => {
                let wait_ms = delay.as_millis().try_into().unwrap_or(u64::MAX);
                events.push(Event::Custom(Custom::Retry { message, code: None, wait_ms }));
            }
            Logged::Rewound { kept, .. } => events.push(Event::Custom(Custom::Rewound { kept })),
            Logged::Parked { reason, .. } if is_running => {
                events = self.translator.resume();
                events.push(Event::run_error(reason));
            }
            _ => {}
        }
        self.number(thread, events)
    }

    /// The front end's state with the mode that is in force, if one has been chosen.
    pub(super) fn mode_snapshot(&mut self) -> Vec<Event> {
        let Some(mode) = self.status.mode.clone() else { return Vec::new() };
        self.translator.push(RunEvent::ModeChanged { mode: Some(mode) })
    }

    fn number(&mut self, thread: &Thread, mut events: Vec<Event>) -> Vec<Numbered> {
        if !thread.service.shows_errors {
            events.iter_mut().for_each(hide_cause);
        }
        let numbered = events.into_iter().map(|event| {
            self.status.push(&event);
            self.number += 1;
            (self.number, event)
        });
        numbered.collect()
    }
}

/// The words of a provider, a store, a hook or a factory may name the server's accounts and addresses. `code` stays.
fn hide_cause(event: &mut Event) {
    match event {
        // A guardrail's reason is meant for the user.
        Event::RunError { code: Some(code), .. } if code == "rejected" => {}
        Event::RunError { message, code, .. } => {
            *message = format!("the run failed ({})", code.as_deref().unwrap_or("internal"));
        }
        Event::Custom(Custom::Retry { message, .. }) => *message = "an attempt failed".into(),
        _ => {}
    }
}

/// A reader of one conversation.
pub(super) struct Feed {
    thread: Thread,
    pub(super) position: Position,
    /// Whether the conversation has a row in the index.
    pub(super) is_listed: bool,
    /// Whether its earlier messages were made from the journal, and so lack the ids that a front end gave them.
    pub(super) is_restated: bool,
    /// The imported events, until they have been read.
    imported: Vec<Event>,
    /// The worker's events that have been fetched and not yet translated.
    fetched: VecDeque<(u64, Logged)>,
    live: Option<BoxStream<'static, Result<(u64, Logged), hames_worker::Error>>>,
}

impl Feed {
    /// A feed that starts no later than just after event number `after`: at the checkpoint, or else at the first event.
    pub(super) async fn open(thread: &Thread, after: u64) -> Result<Self, ApiError> {
        let Thread { service, key, row, .. } = thread;
        let saved = service.index.saved(row).await?;
        let mut feed = Self {
            thread: thread.clone(),
            position: Position { translation: TRANSLATION, ..Position::default() },
            is_listed: saved.is_some(),
            is_restated: false,
            imported: Vec::new(),
            fetched: VecDeque::new(),
            live: None,
        };
        let Some(saved) = saved else { return Ok(feed) };
        let first = saved.amended_at.saturating_mul(NUMBERS_PER_RECORD);
        (feed.position.number, feed.position.started) = (first, first);
        (feed.position.cursor, feed.is_restated) = (saved.skipped, first > 0);
        if let Some(Ok(checkpoint)) =
            saved.checkpoint.as_deref().map(serde_json::from_str::<Position>)
            && (checkpoint.translation == TRANSLATION
                && (first..=after).contains(&checkpoint.number))
            && let Some(before) = checkpoint.cursor.checked_sub(1)
        {
            // A checkpoint holds only while its last event does: the session may have been erased or deleted.
            let mut page = VecDeque::from(service.client.events(key, before).await?);
            if page.pop_front().is_some_and(|(cursor, _)| cursor == checkpoint.cursor) {
                return Ok(Self { position: checkpoint, fetched: page, ..feed });
            }
        }
        feed.imported = service.index.imported(row).await?;
        Ok(feed)
    }

    /// A feed that has read all that is stored, from the checkpoint on.
    pub(super) async fn at_end(thread: &Thread) -> Result<Self, ApiError> {
        let mut feed = Self::open(thread, u64::MAX).await?;
        feed.read_stored(u64::MAX, |_| {}).await?;
        Ok(feed)
    }

    /// A feed that has shown `visit` the conversation from its start to the worker's event `cursor`, or to its end.
    pub(super) async fn replayed(
        thread: &Thread,
        cursor: u64,
        visit: impl FnMut(&Event),
    ) -> Result<Self, ApiError> {
        let mut feed = Self::open(thread, 0).await?;
        feed.read_stored(cursor, visit).await?;
        Ok(feed)
    }

    async fn read_stored(
        &mut self,
        last: u64,
        mut visit: impl FnMut(&Event),
    ) -> Result<(), ApiError> {
        while self.position.cursor < last {
            if self.imported.is_empty() && self.fetched.is_empty() {
                let Thread { service, key, .. } = &self.thread;
                self.fetched = service.client.events(key, self.position.cursor).await?.into();
            }
            let Some(events) = self.next_fetched().await? else { break };
            events.iter().for_each(|(_, event)| visit(event));
        }
        Ok(())
    }

    async fn next_fetched(&mut self) -> Result<Option<Vec<Numbered>>, ApiError> {
        if !self.imported.is_empty() {
            return Ok(Some(
                self.position.number(&self.thread, std::mem::take(&mut self.imported)),
            ));
        }
        let Some(logged) = self.fetched.pop_front() else { return Ok(None) };
        self.translate(logged).await.map(Some)
    }

    /// After a change outside a worker, the feed starts again with the conversation as the journal now has it.
    async fn translate(&mut self, logged: (u64, Logged)) -> Result<Vec<Numbered>, ApiError> {
        if let (cursor, Logged::Amended) = logged {
            let restated = Self::open(&self.thread, 0).await?;
            // A conversation that had no row then has nothing to replace its events.
            if restated.position.cursor >= cursor {
                *self = restated;
                return Ok(Vec::new());
            }
        }
        Ok(self.position.advance(&self.thread, logged))
    }

    /// Waits for the log's next event, and returns what it translates to, which may be nothing.
    pub(super) async fn next(&mut self) -> Result<Vec<Numbered>, ApiError> {
        if let Some(events) = self.next_fetched().await? {
            return Ok(events);
        }
        let Thread { service, key, .. } = &self.thread;
        let live =
            self.live.get_or_insert_with(|| service.client.follow(key, self.position.cursor));
        let logged = live.next().await.ok_or_else(|| ApiError::unavailable("the log ended"))??;
        self.translate(logged).await
    }

    /// Reads on until the run of `input` has started, and returns its first events. `visit` is shown those before.
    pub(super) async fn start_of(
        &mut self,
        input: &str,
        mut visit: impl FnMut(&Event),
    ) -> Result<Vec<Numbered>, ApiError> {
        loop {
            let events = self.next().await?;
            if self.position.input.as_deref() == Some(input) && self.position.status.is_running() {
                return Ok(events);
            }
            events.iter().for_each(|(_, event)| visit(event));
        }
    }

    /// The rest of the run of `input`, or with `None` of the run that is under way. Each item has the worker's cursor.
    pub(super) fn run(
        mut self,
        input: Option<String>,
    ) -> impl Stream<Item = Result<(u64, Vec<Numbered>), ApiError>> + Send {
        async_stream::try_stream! {
            if let Some(input) = input {
                let events = self.start_of(&input, |_| {}).await?;
                yield (self.position.cursor, events);
            }
            while self.position.status.is_running() {
                let events = self.next().await?;
                yield (self.position.cursor, events);
            }
        }
    }

    /// Whether a run is under way, or a request's run has yet to start.
    pub(super) async fn is_busy(&mut self) -> Result<bool, ApiError> {
        if self.position.status.is_running() {
            return Ok(true);
        }
        let requests = self.open_requests().await?;
        Ok(self.awaited(&requests).is_some())
    }

    /// The requests that are stored and whose runs have not ended, with the worker's ids for them.
    pub(super) async fn open_requests(&mut self) -> Result<Vec<(String, Request)>, ApiError> {
        let queued = self.thread.service.client.queued(&self.thread.key).await?.into_iter();
        Ok(queued.filter_map(|it| Some((it.id, Request::from_data(&it.data)?))).collect())
    }

    /// Whether the server has this message, be it a prompt or steering. The log must have been read to its end.
    pub(super) async fn has_message(&mut self, message: Fingerprint) -> Result<bool, ApiError> {
        let queued = self.thread.service.client.queued(&self.thread.key).await?;
        let is_queued = queued.iter().any(|it| Fingerprint::of_steering(&it.id) == Some(message));
        Ok(is_queued || self.position.status.knows(message))
    }

    /// The id of the last of `requests`, if its run has not started here.
    pub(super) fn awaited(&self, requests: &[(String, Request)]) -> Option<String> {
        requests
            .last()
            .map(|(id, _)| id.clone())
            .filter(|id| self.position.input.as_ref() != Some(id))
    }

    /// As [`replayed`](Self::replayed) to the end, and then on to the start of the last request's run.
    pub(super) async fn caught_up(
        thread: &Thread,
        mut visit: impl FnMut(&Event) + Send,
    ) -> Result<Self, ApiError> {
        let mut feed = Self::replayed(thread, u64::MAX, &mut visit).await?;
        let requests = feed.open_requests().await?;
        if let Some(input) = feed.awaited(&requests) {
            feed.start_of(&input, &mut visit).await?.iter().for_each(|(_, event)| visit(event));
        }
        Ok(feed)
    }
}
