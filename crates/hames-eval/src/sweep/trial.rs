//! One play of a workload, through as many processes as it takes.

use std::{sync::Arc, time::Duration};

use hames_kernel::{
    Agent, BoxError, Input, RunStop, Session,
    journal::{Entry, Source},
    seams::ops::{SessionRef, SessionStore},
};
use parking_lot::Mutex;

use super::{
    Ending, Open, Point, Workload,
    probe::{Log, Probed, Process, Watcher},
};
use crate::{
    guard::{require, within},
    store::fresh_key,
};

const PROCESS_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PROCESSES: usize = 100;

pub(super) struct Trial<W: Workload, S> {
    workload: Arc<W>,
    world: W::World,
    open: Open<S>,
    at: SessionRef,
    log: Arc<Mutex<Log>>,
}

pub(super) struct Played {
    pub(super) struck: bool,
    pub(super) events: usize,
    pub(super) writes: usize,
}

impl<W: Workload, S: SessionStore> Trial<W, S> {
    pub(super) async fn play(
        workload: &Arc<W>,
        open: &Open<S>,
        point: Option<Point>,
    ) -> Result<Played, String> {
        let world = within(PROCESS_TIMEOUT, workload.world()).await?;
        let log = Arc::new(Mutex::new(Log { point, ..Log::default() }));
        let (workload, open, at) = (workload.clone(), open.clone(), fresh_key("sweep"));
        let trial = Arc::new(Self { workload, world, open, at, log });
        let processes = trial.clone();
        let ending = tokio::task::spawn_blocking(move || processes.until_ended()).await;
        let ending = ending.map_err(|fault| fault.to_string())??;
        within(PROCESS_TIMEOUT, trial.workload.check(&trial.world, &ending)).await?;
        let Log { struck, events, writes, .. } = *trial.log.lock();
        Ok(Played { struck, events, writes })
    }

    fn until_ended(&self) -> Result<Ending, String> {
        for _ in 0..MAX_PROCESSES {
            let process = Process { log: self.log.clone(), ..Process::default() };
            // Checking for the crash after every task lets no other task outlive it.
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.event_interval(1).enable_all().build();
            let life = async { within(PROCESS_TIMEOUT, self.live(&process)).await };
            let life = process.crashed.run_until_cancelled(life);
            let ended = runtime.map_err(|fault| fault.to_string())?.block_on(life);
            if let Some(ending) = ended.transpose()?.flatten() {
                return Ok(ending);
            }
        }
        Err(format!("the session has not ended after {MAX_PROCESSES} processes"))
    }

    /// The life of one process. It finds the session ended, or takes it on until it pauses or ends.
    async fn live(&self, process: &Process) -> Result<Option<Ending>, BoxError> {
        let store = (self.open)().await?;
        // This stands in for waiting until a dead process's lease expires.
        let holder = self.log.lock().holder.take();
        if let Some(holder) = holder {
            store.release(&self.at, &holder).await?;
        }
        let lines = store.load(&self.at, 0, usize::MAX).await?;
        self.log.lock().audit.reopened(&lines)?;

        let probed = Probed { store, process: process.clone() };
        let session = Session::open(probed, self.at.clone()).await?;
        let records = session.record_count();
        self.log.lock().audit.write_failed = false;
        match self.workload.maintain(&self.world, &session).await {
            Err(fault) if !self.log.lock().audit.write_failed => return Err(fault),
            Ok(()) if session.record_count() == records => {}
            _ => return Ok(None),
        }
        let Some(input) = self.next_input(&session).await? else {
            let session = Session::import(&lines.join("\n"))?;
            let (records, stop) = (session.records().await?, session.last_stop());
            let log = self.log.lock();
            log.audit.ended(&records)?;
            let stop = stop.ok_or("the workload has no prompt")?;
            return Ok(Some(Ending { point: log.point, session, stop }));
        };
        let agent = self.workload.agent(&self.world).await?;
        if self.attend(&agent, &session, input, process).await? && !process.outage.is_cancelled() {
            // This waits for a dropped run to settle, and saves what a failed write left over.
            session.edit(|_| ()).await?;
            if let Some(input) = self.next_input(&session).await? {
                self.attend(&agent, &session, input, process).await?;
            }
        }
        Ok(None)
    }

    /// What an application would do next, going by the session alone.
    async fn next_input(&self, session: &Session) -> Result<Option<Input>, BoxError> {
        let records = session.records().await?;
        let of_root = records.iter().filter(|record| record.child.is_none());
        let sent = of_root
            .filter(|record| {
                matches!(
                    record.entry,
                    Entry::Added { source: Source::Prompt | Source::Event { .. }, .. }
                )
            })
            .count();
        Ok(match session.last_stop() {
            Some(RunStop::Paused) => Some(self.workload.answer(&self.world, &session.pending())),
            None | Some(RunStop::Aborted | RunStop::StoreFailed { .. }) if sent > 0 => {
                Some(Input::resume())
            }
            _ => self.workload.prompts().into_iter().nth(sent).or_else(|| {
                let pending = Some(session.pending()).filter(|pending| !pending.is_empty());
                pending.map(|pending| self.workload.answer(&self.world, &pending))
            }),
        })
    }

    /// Runs the agent once. True if the fault struck.
    async fn attend(
        &self,
        agent: &Agent,
        session: &Session,
        input: Input,
        process: &Process,
    ) -> Result<bool, BoxError> {
        let struck_before = {
            let mut log = self.log.lock();
            log.audit.write_failed = false;
            log.struck
        };
        let (handle, dropped) = Default::default();
        let watcher = Watcher { process: process.clone(), handle, dropped };
        let mut run = agent.run(session, input.hook(watcher.clone()));
        watcher.handle.get_or_init(|| run.handle());
        let consuming = async move {
            while let Some(event) = run.next().await {
                self.log.lock().audit.consumed(&event, process.crashed.is_cancelled());
            }
            run.finish().await
        };
        let result = watcher.dropped.run_until_cancelled(consuming).await;

        let log = self.log.lock();
        match result.map(|result| result.stop) {
            Some(RunStop::StoreFailed { .. }) if log.audit.write_failed => {}
            Some(
                stop
                @ (RunStop::StoreFailed { .. } | RunStop::Busy | RunStop::Misconfigured { .. }),
            ) => return Err(stop.into()),
            Some(stop @ (RunStop::Completed | RunStop::Paused)) => {
                require!(!log.audit.write_failed, "a write failed, yet the run {stop}");
            }
            _ => {}
        }
        Ok(log.struck && !struck_before)
    }
}
