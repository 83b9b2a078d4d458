//! Runs: starting one, carrying its events to the log, and ending those whose replica has died.

use std::{collections::HashSet, sync::Arc, time::Duration};

use axum::http::StatusCode;
use futures_util::StreamExt;
use hames::{Adapter, Run, modes::ModeChange, prelude::*};
use hames_skills::SkillFolder;
use hames_store::SqlStore;
use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use crate::{
    MIGRATIONS,
    agui::{self, Answer, Approval, Custom, Echo, Event, RunInput, Said},
    assistant::{self, Trusted},
    error::ApiError,
    log::{Claim, Command, Log},
    notes::Notebook,
    translate::{Translator, new_id},
};

/// How soon a replica learns of another's events and commands.
const POLL: Duration = Duration::from_millis(200);
/// How long a run may be silent, without its session's lease, before it is taken for dead.
const GRACE: Duration = Duration::from_secs(15);

/// One replica of the assistant. Give it to [`Auth::bind`](crate::Auth::bind).
#[derive(Debug)]
pub struct Chat {
    pub(crate) log: Log,
    pub(crate) model: String,
    agent: Agent,
    store: SqlStore,
    /// The runners that are alive in this process.
    runners: Mutex<HashSet<String>>,
    /// Signals shutdown. Each run holds a receiver, and stops when the value becomes true.
    closing: watch::Sender<bool>,
}

impl Chat {
    /// Brings the chat's tables in the database of `store` up to date, and builds the agent.
    pub async fn open(
        store: SqlStore,
        model: impl Adapter,
        skills: SkillFolder,
    ) -> Result<Self, BoxError> {
        store.migrate("chat", MIGRATIONS).await?;
        let (info, database) = (model.info(), store.database().clone());
        Ok(Self {
            log: Log::new(database.clone()),
            model: format!("{}/{}", info.vendor, info.model),
            agent: assistant::build(model, Notebook { database }, skills)?,
            store,
            runners: Mutex::default(),
            closing: watch::Sender::new(false),
        })
    }

    /// Starts a run, and returns the number of its first event. It has a task of its own, which no disconnection drops.
    pub(crate) async fn start(self: Arc<Self>, request: RunInput) -> Result<i64, ApiError> {
        let (reply, started) = oneshot::channel();
        let closing = self.closing.subscribe();
        tokio::spawn(async move {
            let claim = Claim { thread: request.thread_id.clone(), runner: new_id() };
            self.runners.lock().insert(claim.runner.clone());
            match self.begin(&claim, request).await {
                Err(refusal) => _ = reply.send(Err(refusal)),
                Ok((first, run, translator)) => {
                    _ = reply.send(Ok(first));
                    report(self.relay(&claim, run, translator, closing).await);
                }
            }
            self.runners.lock().remove(&claim.runner);
        });
        started.await?
    }

    async fn begin(
        &self,
        claim: &Claim,
        request: RunInput,
    ) -> Result<(i64, Run, Translator), ApiError> {
        let RunInput { thread_id, run_id, mut messages, state, resume } = request;
        let history = messages.iter().rposition(|said| matches!(said, Said::Other));
        let messages = messages.split_off(history.map_or(0, |last| last + 1));
        let (prompt, resume) =
            (agui::prompt(&messages).map_err(ApiError::invalid)?, resume.unwrap_or_default());
        if prompt.is_none() && resume.is_empty() {
            return Err(ApiError::invalid(
                "end `messages` with a user's message, or give `resume`",
            ));
        }
        let title = title(prompt.as_ref());
        let mut input = prompt.map_or_else(Input::resume, Input::new);
        if let Some(mode) = state.and_then(|state| state.mode) {
            input = input.mode(mode.name());
        }

        let session = Session::open(self.store.clone(), session_key(&thread_id)).await?;
        let (pending, mut trusted) = (session.pending(), Vec::new());
        for agui::Resume { interrupt_id: id, answer } in resume {
            let Some(waiting) = pending.iter().find(|pending| pending.call.id == id) else {
                return Err(ApiError(StatusCode::CONFLICT, format!("call {id} awaits no answer")));
            };
            input = match answer {
                Answer::Resolved { payload: Approval { approved: true, always } } => {
                    trusted.extend(always.then(|| waiting.call.name.clone()));
                    input.approve(id)
                }
                _ => input.deny(id, "the user declined"),
            };
        }
        if !trusted.is_empty() {
            let trust = |Trusted(tools): &mut Trusted| tools.extend(trusted);
            session.edit(|notes| notes.update_state(trust)).await??;
        }

        let translator = Translator::new(thread_id.clone(), run_id.clone(), &pending);
        let echo = Echo { thread_id: thread_id.clone(), run_id: run_id.clone(), messages };
        let started = Event::RunStarted { thread_id, run_id, input: echo };
        let Some(first) = self.log.claim(claim, &title, &started).await? else {
            let fault = "a run is under way in this conversation: steer it, stop it or wait";
            return Err(ApiError(StatusCode::CONFLICT, fault.into()));
        };
        Ok((first, self.agent.run(&session, input), translator))
    }

    /// Relays the run's events to the log, and the log's commands to the run, until the run ends.
    async fn relay(
        &self,
        claim: &Claim,
        run: Run,
        mut translator: Translator,
        mut closing: watch::Receiver<bool>,
    ) -> Result<(), BoxError> {
        let handle = run.handle();
        // Events that arrive during one write are batched into the next, so a slow database gets fewer writes.
        let mut batches = run.ready_chunks(256);
        let (mut version, mut seen, mut closed) = (self.log.watch(&claim.thread), i64::MAX, false);
        loop {
            let batch = tokio::select! {
                batch = batches.next() => batch.ok_or("the run was dropped")?,
                _ = version.wait_for(|version| *version > seen) => Vec::new(),
                _ = closing.wait_for(|closing| *closing), if !closed => {
                    closed = true;
                    handle.abort();
                    continue;
                }
            };
            let is_last = matches!(batch.last(), Some(RunEvent::RunEnd { .. }));
            let react = |commands: Vec<Command>| {
                for command in commands {
                    match command {
                        Command::Stop => handle.abort(),
                        Command::Steer { text } => translator.custom(match handle.steer(&text) {
                            Ok(()) => Custom::Queued { text },
                            Err(_) => Custom::Undelivered { text },
                        }),
                        // If the run has ended, the next request carries the mode instead.
                        Command::Mode { mode } => {
                            _ = handle.change_mode(ModeChange::Set(mode.name().into()));
                        }
                    }
                }
                batch.into_iter().for_each(|event| translator.push(event));
                translator.take()
            };
            seen = self.log.append(claim, react).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Polls for other replicas' writes and ends their dead runs. Never returns.
    pub(crate) async fn poll_replicas(&self) {
        for tick in 0_u64.. {
            report(self.log.poll().await);
            if tick % 10 == 0 {
                report(self.end_dead_runs().await);
            }
            sleep(POLL).await;
        }
    }

    async fn end_dead_runs(&self) -> Result<(), BoxError> {
        for claim in self.log.quiet_runs(GRACE).await? {
            if self.runners.lock().contains(&claim.runner) {
                continue;
            }
            let key = session_key(&claim.thread);
            let listed = self.store.list(&key, None, 1).await?;
            if listed.iter().any(|it| it.session.key == key && it.leased) {
                continue;
            }
            let close = |commands: Vec<Command>| {
                let unread = commands.into_iter().filter_map(|command| match command {
                    Command::Steer { text } => Some(Event::Custom(Custom::Undelivered { text })),
                    Command::Stop | Command::Mode { .. } => None,
                });
                let message = "the server stopped in mid-run; send a message to go on".into();
                unread.chain([Event::RunError { message }]).collect()
            };
            self.log.append(&claim, close).await?;
        }
        Ok(())
    }

    /// Stops this replica's runs, and waits until their ends are saved.
    pub(crate) async fn close(&self) {
        self.closing.send_replace(true);
        self.closing.closed().await;
    }
}

fn session_key(thread: &str) -> String {
    format!("chat/{thread}")
}

fn title(prompt: Option<&Message>) -> String {
    let text = prompt.map(Message::text).unwrap_or_default();
    let line = text.trim().chars().take_while(|it| !it.is_control());
    Some(line.take(80).collect::<String>()).filter(|it| !it.is_empty()).unwrap_or("Untitled".into())
}

fn report(result: Result<(), impl std::fmt::Display>) {
    if let Err(error) = result {
        eprintln!("error: {error}");
    }
}
