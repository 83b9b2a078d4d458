//! One claim of a session, from its inbox to its release. It does at most one run.

use std::{sync::Arc, time::Duration};

use hames_kernel::{
    Agent, Input, ModeChange, RunEvent, RunResult, RunStop, Session, SessionError, journal::Entry,
    seams::ops::SessionStore,
};
use hames_protocol::{CancellationToken, guard::guarded};
use hames_session::Writer;
use hames_store::queue::{Claim, Inbox, Next};
use tokio::sync::watch;
use tracing::{Instrument, info, info_span, warn};

use crate::{
    batcher::Batcher,
    command::Action,
    error::Error,
    event::Event,
    factory::{DynFactory, Job},
    hub::Hub,
    plan::{self, Cause, Due, Work},
    run::{Arrivals, Live},
    tenure::Tenure,
};

const METRICS: &str = "hames_worker::metrics";
const FACTORY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_hours(1);

/// What a step needs of its worker.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub(crate) hub: Arc<Hub>,
    pub(crate) batcher: Arc<Batcher>,
    pub(crate) factory: Arc<dyn DynFactory>,
    pub(crate) max_attempts: u32,
    pub(crate) backoff: Duration,
    /// How long after a session is due the store counts it so. An engine with timers of its own sets it.
    pub(crate) lag: Duration,
    /// Fires when runs are to be suspended.
    pub(crate) stopping: CancellationToken,
    /// Fires when the runs that are left are to be dropped.
    pub(crate) out_of_time: CancellationToken,
}

struct Step<'a> {
    setup: &'a Setup,
    tenure: &'a Arc<Tenure>,
    inbox: Inbox,
    due: Due,
    /// The command whose run has begun, once that is logged.
    cause: Option<Cause>,
    /// The ids of the commands that are done.
    done: Vec<String>,
}

/// Takes a claimed session one run forward and releases it. Returns how long it is until the session is due again.
pub(crate) async fn step(setup: &Setup, claim: Claim) -> Result<Option<Duration>, Error> {
    let span = info_span!("advance", key = claim.session.key, attempt = claim.attempts);
    let tenure = Tenure::new(setup.hub.clone(), claim);
    let stepping = async {
        let changes = setup.hub.watch_inputs(tenure.key());
        // Its followers count on being handed its events for as long as it is watched.
        let _held = changes.clone();
        let inbox = tenure.begin().await?;
        let mut step =
            Step { setup, tenure: &tenure, inbox, due: Vec::new(), cause: None, done: Vec::new() };
        let worked = tokio::select! {
            biased;
            () = setup.out_of_time.cancelled() => {
                warn!("the grace period ended in mid-run");
                tenure.ended.cancel();
                let Claim { session, holder, .. } = &tenure.claim;
                setup.hub.queue.store().release(session, holder).await?;
                return Err(Error::Busy);
            }
            worked = Box::pin(step.work(changes)) => worked,
            () = tenure.keep() => return Err(Error::Busy),
        };
        match worked {
            Ok((session, goes_on)) => step.finish(&session, goes_on).await,
            Err(fault) => step.fail(fault).await,
        }
    };
    stepping.instrument(span).await
}

impl Step<'_> {
    /// Returns the session, and whether its run is to go on.
    async fn work(
        &mut self,
        changes: watch::Receiver<Option<u64>>,
    ) -> Result<(Session, bool), Fault> {
        self.due = plan::due(&self.inbox)?;
        let Claim { session, attempts, .. } = &self.tenure.claim;
        if *attempts > self.setup.max_attempts.into() {
            return Err(
                format!("{} workers in a row stopped while they held it", attempts - 1).into()
            );
        }
        let session = Session::open(self.tenure.clone(), session.clone()).await?;
        let goes_on = match plan::next(&self.inbox, &self.due, &session, &mut self.done) {
            // The claim was on its way when the shutdown began.
            Work::Run(_) if self.setup.stopping.is_cancelled() => true,
            Work::Run(cause) => self.run(cause, &session, changes).await?,
            Work::SetMode(cause, name) => {
                self.set_mode(&cause, name, &session).await.map(|()| false)?
            }
            Work::Nothing => false,
        };
        Ok((session, goes_on))
    }

    /// Returns whether the run is to go on, with another worker or another agent.
    async fn run(
        &mut self,
        cause: Cause,
        session: &Session,
        changes: watch::Receiver<Option<u64>>,
    ) -> Result<bool, Fault> {
        let (Self { setup, tenure, .. }, id) = (&*self, &cause.command.id);
        let (setup, tenure) = (*setup, *tenure);
        let mut live = Live {
            tenure,
            batcher: &setup.batcher,
            session,
            cause: &cause,
            steering: Vec::new(),
            modes: Vec::new(),
        };
        self.start(cause.clone());
        if self.inbox.open_run.is_some() {
            tenure.log(Event::Resumed, Some(id));
            if session.last_stop().is_none() && session.record_count() > 1 {
                info!(target: METRICS, { monotonic_counter.hames.recoveries = 1_u64 }, "recovered a run");
            }
        }
        setup.batcher.add(tenure.clone());
        // A crash may have kept these from being marked.
        let passed = cause.split(&self.due).0.iter().filter(|(it, _)| it.action == Action::Stop);
        self.done.extend(passed.map(|(it, _)| it.id.clone()));

        if let Some(prompt) = cause.command.rewind {
            rewind(session, prompt).await?;
        }
        let (mut result, has_begun) = if cause.is_stopped(&self.due) {
            (live.abort(&self.due).await?, false)
        } else {
            let (built, records) = (self.build(&cause, session).await?, session.record_count());
            let arrivals = Arrivals { due: &mut self.due, sent: self.inbox.sent, changes };
            (live.run(built, arrivals, &setup.stopping).await?, session.record_count() > records)
        };
        let goes_on =
            has_begun && matches!(result.stop, RunStop::Suspended | RunStop::HandOff { .. });
        // Otherwise the session would be due again at once, for the same end.
        let is_stuck =
            plan::is_unfinished(session) || (!cause.is_sent && plan::is_overdue(session, cause.at));
        if is_stuck && !goes_on && result.stop != RunStop::Aborted {
            return Err(result.stop.into());
        }
        self.done.extend(live.modes.into_iter().filter(|_| has_begun));
        let keeps_steering = goes_on || matches!(result.stop, RunStop::Completed | RunStop::Paused);
        for (id, message) in live.steering {
            if !keeps_steering || Writer::from(session).notes().has_taken(&id) {
                self.done.push(id);
            } else if let Some(place) = result.undelivered.iter().rposition(|it| *it == message) {
                result.undelivered.remove(place);
            }
        }
        if !goes_on {
            self.end(id, result);
        }
        Ok(goes_on)
    }

    /// Logs the start of a run, unless an earlier claim has.
    fn start(&mut self, cause: Cause) {
        if self.inbox.open_run.is_none() {
            let delay = self.inbox.now.duration_since(cause.at).unwrap_or_default();
            if cause.is_sent {
                info!(target: METRICS, { histogram.hames.queue_delay = delay.as_secs_f64() }, "took an input");
            }
            let started = Event::Started { input: cause.input(), data: cause.command.data.clone() };
            self.tenure.log(started, Some(&cause.command.id));
        }
        self.cause = Some(cause);
    }

    fn end(&mut self, id: &str, result: RunResult) {
        info!(target: METRICS, { monotonic_counter.hames.runs = 1_u64, failed = result.stop.is_failure() }, "a run ended");
        self.tenure.log(Event::Run(RunEvent::RunEnd { result: result.into() }), None);
        self.done.push(id.into());
    }

    async fn set_mode(
        &mut self,
        cause: &Cause,
        name: String,
        session: &Session,
    ) -> Result<(), Fault> {
        let ((agent, input), change) =
            (self.build(cause, session).await?, ModeChange::Set(name.clone()));
        // The run is never started. Its handle only says whether the agent has the mode.
        let unstarted = agent.run(session, input);
        match unstarted.handle().change_mode(change.clone()) {
            Ok(()) => {
                self.tenure.log(Event::Run(RunEvent::ModeChanged { mode: Some(name) }), None);
                session
                    .edit(|_| Writer::from(session).append(Entry::ModeChanged { change }))
                    .await?;
            }
            Err(error) => warn!(%error, "ignored a change of mode"),
        }
        self.done.push(cause.command.id.clone());
        Ok(())
    }

    async fn build(
        &self,
        Cause { command, at, .. }: &Cause,
        session: &Session,
    ) -> Result<(Agent, Input), Fault> {
        let data = match (&command.data, &self.tenure.claim.data) {
            (serde_json::Value::Null, Some(last)) => serde_json::from_str(last)?,
            (own, _) => own.clone(),
        };
        let (key, input) = (self.tenure.key().into(), command.input().sent_at(*at));
        let job = Job { key, session: session.clone(), data, input };
        Ok(guarded(FACTORY_TIMEOUT, self.setup.factory.build(job)).await?)
    }

    async fn finish(&self, session: &Session, goes_on: bool) -> Result<Option<Duration>, Error> {
        let waiting = self.due.iter().filter(|(command, _)| plan::waits(command, session));
        let waiting: Vec<_> = waiting.map(|(command, _)| command.id.clone()).collect();
        let standing = session.standing();
        let at = if goes_on { Some(self.inbox.now) } else { standing.deadline() };
        let data = self.cause.as_ref().and_then(|it| it.command.data_to_keep());
        let next = Next::Work { status: standing.status, at, waiting: &waiting };
        self.tenure.finish(&self.done, data.map(ToString::to_string), next, self.setup.lag).await
    }

    /// Has the session tried again later, or parks it.
    async fn fail(&mut self, fault: Fault) -> Result<Option<Duration>, Error> {
        if self.tenure.ended.is_cancelled() {
            return Err(Error::Busy);
        }
        if let Some(first) = Cause::first(&self.inbox, &self.due).filter(|_| self.cause.is_none()) {
            self.start(first);
        }
        let (attempts, error) = (self.tenure.claim.attempts, fault.to_string());
        let input = self.cause.as_ref().and_then(Cause::input);
        let (event, next) = if attempts < self.setup.max_attempts.into() {
            let factor = 4_u32.saturating_pow(attempts as u32 - 1);
            let delay = self.setup.backoff.saturating_mul(factor).min(MAX_BACKOFF);
            warn!(%error, ?delay, "could not run a session");
            (Event::Retrying { input, error, delay }, Next::Retry(delay))
        } else {
            warn!(%error, "gave up on a session");
            info!(target: METRICS, { monotonic_counter.hames.parked = 1_u64 }, "parked a session");
            (Event::Parked { input, reason: error }, Next::Park)
        };
        self.tenure.log(event, self.cause.as_ref().map(|it| it.command.id.as_str()));
        self.tenure.finish(&self.done, None, next, self.setup.lag).await
    }
}

/// Rewinds all but the mode: a user who has chosen a stricter one since must not lose it by editing a message.
async fn rewind(session: &Session, prompt: u64) -> Result<(), SessionError> {
    let mode = session.identity().modes.pop();
    match session.rewind(prompt).await {
        // A run that is being recovered has rewound already.
        Err(SessionError::NoSuchMessage { .. }) => return Ok(()),
        rewound => rewound?,
    }
    let Some(change) = mode.map(ModeChange::Set) else { return Ok(()) };
    session.edit(|_| _ = Writer::from(session).append(Entry::ModeChanged { change })).await
}

/// Why a claim could not do its work.
type Fault = hames_kernel::BoxError;
