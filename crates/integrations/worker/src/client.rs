//! Sending to sessions and following them, from any process.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use hames_kernel::{
    CallId, RunEvent, RunResult, Session, SessionError, SessionStatus, Speaker, ToolOutput,
};
use hames_protocol::Message;
use hames_store::{
    Database, MAX_KEY_BYTES, SqlStore,
    queue::{NewInput, Next, Queue},
};
use tokio::time::timeout;

use crate::{
    command::{Action, Command},
    error::Error,
    event::Event,
    follow,
    hub::Hub,
    tenure::Tenure,
};

/// After this long without an event, a wait checks that one can still come.
const QUIET: Duration = Duration::from_secs(3);

/// Sends [`Command`]s to sessions and follows their [`Event`]s. It needs only the store, whatever the engine.
///
/// Clones share one listener and one poll, so make one in each process, and give it to the process's worker too.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) hub: Arc<Hub>,
}

/// A command that is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sent {
    /// The session's key.
    pub key: String,
    /// The command's id.
    pub id: String,
    /// Where to [follow](Client::follow) from, to see all that the command causes.
    pub cursor: u64,
    /// False if the session had a command with this id already, so that nothing was added.
    pub is_new: bool,
}

impl Client {
    /// A client of the sessions in `store`.
    pub fn new(store: SqlStore) -> Self {
        let is_sqlite = matches!(store.database(), Database::Sqlite(_));
        let poll = Duration::from_millis(if is_sqlite { 100 } else { 1000 });
        Self { hub: Hub::new(Queue::new(store), poll).into() }
    }

    /// Sets how often it looks for what other processes have stored, where no notification says so: on SQLite, and
    /// behind a pooler. Defaults to 100 ms on SQLite and 1 s on PostgreSQL, and is held between 1 ms and an hour.
    #[must_use]
    pub fn with_poll(self, every: Duration) -> Self {
        let every = every.clamp(Duration::from_millis(1), Duration::from_hours(1));
        Self { hub: Hub::new(Queue::new(self.store().clone()), every).into() }
    }

    /// Its store, to list, open or delete sessions with.
    pub fn store(&self) -> &SqlStore {
        self.hub.queue.store()
    }

    /// Stores a command for the session `key`, which is created if need be. A worker takes it once, and in order.
    pub async fn send(&self, key: &str, command: impl Into<Command>) -> Result<Sent, Error> {
        let command = command.into();
        if key.len() > MAX_KEY_BYTES || key.contains('\0') {
            return Err(Error::Invalid(format!(
                "a key may have at most {MAX_KEY_BYTES} bytes, and no NUL"
            )));
        }
        command.check()?;
        let input = NewInput {
            id: &command.id,
            body: &serde_json::to_string(&command)?,
            at: command.at,
            is_live: command.is_live(),
            unparks: matches!(command.action, Action::Resume | Action::Stop)
                && command.answers.is_empty(),
        };
        let (cursor, is_new) = self.hub.queue.send(key, input).await?;
        self.hub.sent(key);
        Ok(Sent { key: key.into(), id: command.id, cursor, is_new })
    }

    /// Lets a pending call run.
    pub async fn approve(&self, key: &str, call: CallId) -> Result<Sent, Error> {
        self.send(key, Command::resume().approve(call)).await
    }

    /// Refuses a pending call. The model reads the reason.
    pub async fn deny(
        &self,
        key: &str,
        call: CallId,
        reason: impl Into<String>,
    ) -> Result<Sent, Error> {
        self.send(key, Command::resume().deny(call, reason)).await
    }

    /// Gives the result that a tool said would come later.
    pub async fn deliver(
        &self,
        key: &str,
        call: CallId,
        output: impl Into<ToolOutput>,
    ) -> Result<Sent, Error> {
        self.send(key, Command::resume().deliver(call, output)).await
    }

    /// Sends [`Command::steer`].
    pub async fn steer(&self, key: &str, message: impl Into<Message>) -> Result<Sent, Error> {
        self.send(key, Command::steer(message)).await
    }

    /// Sends [`Command::stop`].
    pub async fn stop(&self, key: &str) -> Result<Sent, Error> {
        self.send(key, Command::stop()).await
    }

    /// Wakes the session at a `time`, with a signal named `timer`.
    pub async fn wake_at(
        &self,
        key: &str,
        time: SystemTime,
        message: impl Into<Message>,
    ) -> Result<Sent, Error> {
        self.send(key, Command::signal("timer", message).at(time)).await
    }

    /// Takes back the command with this id, if its [time](Command::at) has not come. False if it has, or there is none.
    pub async fn cancel(&self, key: &str, id: &str) -> Result<bool, Error> {
        let cancelled = self.hub.queue.cancel(key, id).await?;
        self.hub.sent(key);
        Ok(cancelled)
    }

    /// The session's commands that are not done, in order: the one that is running, those that wait, and timers.
    pub async fn queued(&self, key: &str) -> Result<Vec<Command>, Error> {
        self.hub
            .queue
            .queued(key)
            .await?
            .iter()
            .map(|it| Ok(serde_json::from_str(&it.body)?))
            .collect()
    }

    /// The number of the session's last event; 0 if it has none.
    pub async fn cursor(&self, key: &str) -> Result<u64, Error> {
        follow::last_event(&self.hub.queue, key).await
    }

    /// A page of the stored events after number `after`, each with its number. It is empty only at the end.
    pub async fn events(&self, key: &str, after: u64) -> Result<Vec<(u64, Event)>, Error> {
        Ok(follow::page(&self.hub.queue, key, after).await?.events)
    }

    /// The events after number `after`: those that are stored, and then each new one, wherever it happens.
    ///
    /// It ends only after an error. Follow again from the last number that it gave, and none is missed or repeated.
    pub fn follow(&self, key: &str, after: u64) -> BoxStream<'static, Result<(u64, Event), Error>> {
        follow::follow(self.hub.clone(), key.into(), after).boxed()
    }

    /// Waits for the end of the run that a prompt, a signal or a resume starts. Other commands may start none.
    pub async fn wait(&self, sent: &Sent) -> Result<RunResult, Error> {
        let (mut events, mut seen, mut has_started) =
            (self.follow(&sent.key, sent.cursor), sent.cursor, false);
        loop {
            let Ok(next) = timeout(QUIET, events.try_next()).await else {
                self.check_awaited(sent, seen).await?;
                continue;
            };
            let Some((number, event)) = next? else { return Err(Error::NoRun) };
            seen = number;
            match event {
                Event::Started { input, .. } => has_started = input.as_ref() == Some(&sent.id),
                Event::Run(RunEvent::RunEnd { result }) if has_started => return Ok(*result),
                Event::Parked { .. } => self.check_awaited(sent, seen).await?,
                _ => {}
            }
        }
    }

    /// Fails if no event after number `seen` can end the command's run.
    async fn check_awaited(&self, sent: &Sent, seen: u64) -> Result<(), Error> {
        if self.queued(&sent.key).await?.iter().all(|it| it.id != sent.id) {
            return self.events(&sent.key, seen).await?.first().map(drop).ok_or(Error::NoRun);
        }
        match self.store().info(&sent.key).await?.map(|it| it.status) {
            Some(SessionStatus::Parked) => Err(Error::Parked("send it a resume or a stop".into())),
            _ => Ok(()),
        }
    }

    /// Does [`Session::rewind`], and logs [`Event::Rewound`]. Fails with [`Error::Busy`] until a run has ended or paused.
    pub async fn rewind(&self, key: &str, prompt: u64) -> Result<(), Error> {
        let info =
            self.store().info(key).await?.ok_or(SessionError::NoSuchMessage { id: prompt })?;
        if info.status == SessionStatus::Running {
            return Err(Error::Busy);
        }
        let tenure =
            Tenure::new(self.hub.clone(), self.hub.queue.claim(key).await?.ok_or(Error::Busy)?);
        let rewinding = async {
            let inbox = tenure.begin().await?;
            let session = Session::open(tenure.clone(), tenure.claim.session.clone()).await?;
            let is_open = inbox.open_run.is_some();
            let rewound = if is_open {
                Err(Error::Busy)
            } else {
                rewind_and_log(&tenure, &session, prompt).await
            };
            Ok::<_, Error>((session.standing(), is_open.then_some(inbox.now), rewound))
        };
        let (standing, goes_on, rewound) = tokio::select! {
            rewound = rewinding => rewound?,
            () = tenure.keep() => return Err(Error::Busy),
        };
        let next = Next::Work {
            status: standing.status,
            at: goes_on.or(standing.deadline()),
            waiting: &[],
        };
        if tenure.finish(&[], None, next, Duration::ZERO).await?.is_some() {
            self.hub.sent(key);
        }
        rewound
    }
}

async fn rewind_and_log(tenure: &Tenure, session: &Session, prompt: u64) -> Result<(), Error> {
    let (said, before) =
        (session.conversation(None, usize::MAX).await?, session.identity().modes.pop());
    let kept = said.iter().filter(|it| it.speaker == Speaker::User && it.id < prompt).count();
    session.rewind(prompt).await?;
    tenure.log(Event::Rewound { prompt, kept }, None);
    let mode = session.identity().modes.pop();
    if mode != before {
        tenure.log(Event::Run(RunEvent::ModeChanged { mode }), None);
    }
    Ok(())
}
