//! One run on a worker: its events go to the log, and the commands that arrive meanwhile go to it.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use hames_kernel::{
    Agent, FinishedCall, Hook, Input, ModeChange, ModeError, RunContext, RunEvent, RunHandle,
    RunResult, RunStop, Session, journal::Entry,
};
use hames_protocol::{CancellationToken, Message};
use hames_session::Writer;
use tokio::sync::watch;

use crate::{
    batcher::Batcher,
    command::Action,
    error::Error,
    event::Event,
    plan::{self, Cause, Due},
    tenure::Tenure,
};

/// A run, and the live commands that it has been handed.
pub(crate) struct Live<'a> {
    pub(crate) tenure: &'a Arc<Tenure>,
    pub(crate) batcher: &'a Arc<Batcher>,
    pub(crate) session: &'a Session,
    pub(crate) cause: &'a Cause,
    pub(crate) steering: Vec<(String, Message)>,
    /// The ids of the changes of mode.
    pub(crate) modes: Vec<String>,
}

/// The inbox as it was last read, and word of more.
pub(crate) struct Arrivals<'a> {
    pub(crate) due: &'a mut Due,
    pub(crate) sent: u64,
    pub(crate) changes: watch::Receiver<Option<u64>>,
}

/// Logs the events of a run.
struct Recorder {
    tenure: Arc<Tenure>,
    batcher: Arc<Batcher>,
    session: Session,
}

impl Hook for Recorder {
    fn on_event(&self, event: &RunEvent, _: &RunContext) {
        // The end is logged with the release, and only if no worker is to go on.
        if !matches!(event, RunEvent::RunEnd { .. })
            && self.tenure.log_run(event, self.session.record_count())
        {
            self.batcher.add(self.tenure.clone());
        }
    }
}

impl Live<'_> {
    /// Runs the agent to its end, or to a safe point once `stopping` fires.
    pub(crate) async fn run(
        &mut self,
        (agent, input): (Agent, Input),
        mut arrivals: Arrivals<'_>,
        stopping: &CancellationToken,
    ) -> Result<RunResult, Error> {
        let tenure = self.tenure;
        let (batcher, session) = (self.batcher.clone(), self.session);
        let run = agent.run(
            session,
            input.hook(Recorder { tenure: tenure.clone(), batcher, session: session.clone() }),
        );
        let handle = run.handle();
        self.hand_over(arrivals.due, &handle);
        let mut finished = pin!(run.finish());
        // Dropping a run aborts it. This is dropped first, so that the abort is not saved and the run can be resumed.
        let crash = tenure.ended.clone().drop_guard();
        let over = CancellationToken::new();
        let attending = async {
            let commands = async {
                loop {
                    _ = arrivals.changes.changed().await;
                    if *arrivals.changes.borrow_and_update() != Some(arrivals.sent) {
                        let inbox = tenure.hub.queue.inbox(tenure.key()).await?;
                        (*arrivals.due, arrivals.sent) = (plan::due(&inbox)?, inbox.sent);
                        self.hand_over(arrivals.due, &handle);
                    }
                }
            };
            let suspending = async {
                stopping.cancelled().await;
                handle.suspend();
                std::future::pending().await
            };
            tokio::select! {
                biased;
                never = suspending => never,
                failed = commands => failed,
            }
        };
        let result = tokio::select! {
            biased;
            error = attending => return error,
            (result, ()) = async {
                let finished = finished.as_mut().inspect(|_| over.cancel());
                tokio::join!(finished, save_for_events(tenure, session, &over))
            } => result,
        };
        crash.disarm();
        Ok(result)
    }

    /// Gives the run the live commands that it has not had, up to a stop.
    fn hand_over(&mut self, due: &Due, handle: &RunHandle) {
        let ((before, after), own) = (self.cause.split(due), &self.cause.command.id);
        // Of the earlier commands, only steering that outlasted a pause is still to do.
        let earlier = before.iter().filter(|(it, _)| matches!(it.action, Action::Steer(_)));
        let mut is_next = true;
        for (command, _) in earlier.chain(after).filter(|(it, _)| it.id != *own) {
            let id = &command.id;
            match &command.action {
                Action::Stop => return handle.abort(),
                Action::Steer(message) if self.steering.iter().all(|(it, _)| it != id) => {
                    let is_new = !Writer::from(self.session).notes().has_taken(id);
                    if !is_new || handle.steer_once(id, message.clone()).is_ok() {
                        self.steering.push((id.clone(), message.clone()));
                        if is_new {
                            self.log(Event::Steered {
                                input: id.clone(),
                                message: message.clone(),
                            });
                        }
                    }
                }
                // A mode that was set after a queued prompt must also be set after that prompt's own.
                Action::SetMode(name) if is_next && !self.modes.contains(id) => {
                    let (writer, change) =
                        (Writer::from(self.session), ModeChange::Set(name.clone()));
                    match (!writer.notes().has_taken(id))
                        .then(|| handle.change_mode(change.clone()))
                    {
                        // Journalled here with its id, so that a crash can neither lose nor repeat it.
                        Some(Ok(())) => writer.atomically(|| {
                            writer.append(Entry::ModeChanged { change });
                            writer.append(Entry::Taken { id: id.clone() });
                            let changed = RunEvent::ModeChanged { mode: Some(name.clone()) };
                            self.tenure.log_run(&changed, self.session.record_count());
                            self.batcher.add(self.tenure.clone());
                        }),
                        Some(Err(ModeError::Ended)) => continue,
                        Some(Err(error)) => tracing::warn!(%error, "ignored a change of mode"),
                        None => {}
                    }
                    self.modes.push(id.clone());
                }
                Action::Steer(_) | Action::SetMode(_) => {}
                _ => is_next = false,
            }
        }
    }

    fn log(&self, event: Event) {
        self.tenure.log(event, Some(&self.cause.command.id));
        self.batcher.add(self.tenure.clone());
    }

    /// Ends the run without an agent, which may be what cannot be built, and hands back what it was sent.
    pub(crate) async fn abort(&mut self, due: &Due) -> Result<RunResult, Error> {
        let (writer, command) = (Writer::from(self.session), &self.cause.command);
        if plan::is_open(self.session) {
            let close = |_: &_| {
                let cause = format!("the run ended ({})", RunStop::Aborted);
                for done in writer.close_calls(&cause, |it| !(it.is_detached && writer.waits(it))) {
                    let FinishedCall { call, output } = done;
                    let result = RunEvent::ToolResult { call, output, latency: Duration::ZERO };
                    self.tenure.log_run(&result, self.session.record_count());
                }
                writer.end_run(RunStop::Aborted);
            };
            self.session.edit(close).await?;
        }
        let mut result = RunResult::new(RunStop::Aborted);
        result.pending = self.session.pending();
        if !writer.notes().has_taken(&command.id) {
            result.undelivered.extend(command.message().cloned());
            result.unused_answers.extend(command.answers.iter().map(|(call, _)| *call));
        }
        for (earlier, _) in self.cause.split(due).0 {
            if let Action::Steer(message) = &earlier.action {
                self.steering.push((earlier.id.clone(), message.clone()));
                result
                    .undelivered
                    .extend((!writer.notes().has_taken(&earlier.id)).then(|| message.clone()));
            }
        }
        Ok(result)
    }
}

/// Saves the journal whenever events have waited for that, as they do while a run waits for its children. It returns
/// once the run is `over`, and never in mid-write.
async fn save_for_events(tenure: &Tenure, session: &Session, over: &CancellationToken) {
    while over.run_until_cancelled(tenure.needs_save.notified()).await.is_some() {
        // A failure ends the tenure, and with it the run.
        _ = Writer::from(session).save().await;
    }
}
