//! One run on a worker: its events go to the log, and the commands that arrive meanwhile go to it.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use hames_kernel::{
    Agent, Awaiting, CallId, FinishedCall, Hook, Input, ModeChange, ModeError, RunContext,
    RunEvent, RunHandle, RunResult, RunStop, Session,
};
use hames_protocol::{CancellationToken, Event as ModelEvent, Message};
use hames_session::Writer;
use tokio::{sync::watch, time::sleep};

use crate::{
    batcher::{Batcher, MIN_WAIT},
    command::Action,
    error::Error,
    event::{self, Event},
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

struct Recorder(Arc<Tenure>, Arc<Batcher>);

impl Hook for Recorder {
    fn on_event(&self, event: &RunEvent, _: &RunContext) {
        // The end is logged with the release, and only if no worker is to go on.
        if !matches!(event, RunEvent::RunEnd { .. }) && self.0.log_run(event) {
            self.1.add(self.0.clone());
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
        let run =
            agent.run(self.session, input.hook(Recorder(tenure.clone(), self.batcher.clone())));
        let handle = run.handle();
        self.hand_over(arrivals.due, &handle);
        let mut finished = pin!(run.finish());
        // Dropping a run aborts it. This is dropped first, so that the abort is not saved and the run can be resumed.
        let crash = tenure.ended.clone().drop_guard();
        let (over, session) = (CancellationToken::new(), self.session);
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
                    match handle.change_mode(ModeChange::Set(name.clone())) {
                        Ok(()) => {
                            self.log(Event::Run(RunEvent::ModeChanged { mode: Some(name.clone()) }))
                        }
                        Err(ModeError::Ended) => continue,
                        Err(error) => tracing::warn!(%error, "ignored a change of mode"),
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
                    self.tenure.log_run(&result_of(done));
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

    /// Logs what a crashed run saved and did not live to announce: results, and calls that began to wait.
    pub(crate) async fn announce_saved(&self, last_event: u64) -> Result<(), Error> {
        let waiting = self.session.pending().into_iter().filter(|it| it.path.is_empty());
        let waiting = waiting.map(|it| match it.awaiting {
            Awaiting::Approval { reason } => RunEvent::ApprovalRequested { call: it.call, reason },
            Awaiting::Result { ticket } => RunEvent::ToolDeferred { call: it.call, ticket },
        });
        let finished = Writer::from(self.session).finished_calls().into_iter().map(result_of);
        let mut missing: Vec<_> = finished.chain(waiting).collect();
        let (queue, mut before) = (&self.tenure.hub.queue, last_event + 1);
        while !missing.is_empty() {
            let chunks = queue.events_before(self.tenure.key(), before, 16).await?;
            let Some(oldest) = chunks.last() else { break };
            before = oldest.last;
            let mut has_reply = false;
            for chunk in &chunks {
                for (_, event) in event::decode(chunk)? {
                    let Event::Run(event) = event else { continue };
                    has_reply |= matches!(event, RunEvent::Model { event: ModelEvent::Stop(_) });
                    missing.retain(|it| subject(it) != subject(&event));
                }
            }
            // These events follow the last reply, but for a call that was detached from an earlier one.
            if has_reply && missing.iter().all(|it| matches!(it, RunEvent::ToolResult { .. })) {
                break;
            }
        }
        missing.into_iter().for_each(|event| self.log(Event::Run(event)));
        Ok(())
    }
}

/// Saves the journal whenever events have waited for that too long, as they do while a run waits for its children.
/// It returns once the run is `over`, and never in mid-write.
async fn save_for_events(tenure: &Tenure, session: &Session, over: &CancellationToken) {
    let too_long = || tenure.needs_save.notified().then(|()| sleep(MIN_WAIT));
    while over.run_until_cancelled(too_long()).await.is_some() {
        let writer = Writer::from(session);
        // A failure ends the tenure, and with it the run.
        match tenure.awaits_journal() {
            true if writer.first_unsaved() < session.record_count() => _ = writer.save().await,
            true => _ = tenure.store_events().await,
            false => {}
        }
    }
}

fn result_of(FinishedCall { call, output }: FinishedCall) -> RunEvent {
    RunEvent::ToolResult { call, output, latency: Duration::ZERO }
}

/// The call that an event is about, and which of its events it is.
fn subject(event: &RunEvent) -> Option<(CallId, u8)> {
    match event {
        RunEvent::ApprovalRequested { call, .. } => Some((call.id, 0)),
        RunEvent::ToolDeferred { call, .. } => Some((call.id, 1)),
        RunEvent::ToolResult { call, .. } => Some((call.id, 2)),
        _ => None,
    }
}
