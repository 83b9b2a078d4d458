//! Stands between one process and its store, watches its events, and strikes.

use std::{future::pending, sync::Arc, time::Duration};

use hames_kernel::{
    Hook, HookResult, PreTool, RunContext, RunEvent, RunHandle, Verdict,
    seams::ops::{SessionRef, SessionStore, StoreError},
};
use hames_protocol::CancellationToken;
use parking_lot::Mutex;

use super::{Interruption, Point, audit::Audit};

/// What is kept through all the processes of a trial.
#[derive(Debug, Default)]
pub(super) struct Log {
    pub(super) point: Option<Point>,
    pub(super) struck: bool,
    pub(super) events: usize,
    pub(super) writes: usize,
    /// Whoever last asked for the lease.
    pub(super) holder: Option<String>,
    pub(super) audit: Audit,
}

impl Log {
    /// Counts an event or a write, and says what strikes there.
    fn pass(&mut self, is_event: bool) -> Option<Interruption> {
        let count = if is_event { &mut self.events } else { &mut self.writes };
        let here = std::mem::replace(count, *count + 1);
        let point = self.point.filter(|it| it.at == here)?;
        let strikes = point.interruption.is_at_event() == is_event;
        self.struck |= strikes;
        strikes.then_some(point.interruption)
    }
}

/// One process.
#[derive(Clone, Debug, Default)]
pub(super) struct Process {
    pub(super) log: Arc<Mutex<Log>>,
    pub(super) crashed: CancellationToken,
    pub(super) outage: CancellationToken,
}

impl Process {
    /// Never returns to a process that has crashed.
    async fn alive(&self) {
        if self.crashed.is_cancelled() {
            pending::<()>().await;
        }
    }

    async fn crash<T>(&self) -> T {
        self.crashed.cancel();
        pending().await
    }
}

/// One run.
#[derive(Clone, Debug)]
pub(super) struct Watcher {
    pub(super) process: Process,
    pub(super) handle: Arc<std::sync::OnceLock<RunHandle>>,
    pub(super) dropped: CancellationToken,
}

impl Hook for Watcher {
    fn on_event(&self, event: &RunEvent, _: &RunContext) {
        let mut log = self.process.log.lock();
        log.audit.event(event);
        match log.pass(true) {
            Some(Interruption::Abort) => self.handle.get().into_iter().for_each(RunHandle::abort),
            Some(Interruption::Drop) => self.dropped.cancel(),
            Some(_) => self.process.crashed.cancel(),
            None => {}
        }
    }

    async fn on_pre_tool(&self, call: PreTool<'_>) -> HookResult<Verdict> {
        self.process
            .log
            .lock()
            .audit
            .declared(call.call.id, call.attributes.idempotent || call.attributes.read_only);
        Ok(Verdict::Allow)
    }
}

pub(super) struct Probed<S> {
    pub(super) store: S,
    pub(super) process: Process,
}

impl<S> Probed<S> {
    /// Makes one write, unless a fault strikes it, and tells the audit once it has `landed`.
    async fn write(
        &self,
        write: impl Future<Output = Result<(), StoreError>>,
        landed: impl FnOnce(&mut Audit),
    ) -> Result<(), StoreError> {
        let Process { log, outage, .. } = &self.process;
        let fail = || {
            log.lock().audit.write_failed = true;
            Err(StoreError::Failed("the sweep failed this write".into()))
        };
        self.process.alive().await;
        let strike = log.lock().pass(false);
        match strike {
            Some(Interruption::CrashBeforeWrite) => return self.process.crash().await,
            Some(Interruption::FailedWrite) => return fail(),
            Some(Interruption::Outage) => outage.cancel(),
            _ => {}
        }
        if outage.is_cancelled() {
            return fail();
        }
        write.await?;
        landed(&mut log.lock().audit);
        match strike {
            Some(Interruption::CrashAfterWrite) => return self.process.crash().await,
            Some(Interruption::LostAcknowledgement) => return fail(),
            _ => self.process.alive().await,
        }
        Ok(())
    }
}

impl<S: SessionStore> SessionStore for Probed<S> {
    async fn load(
        &self,
        session: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        self.process.alive().await;
        self.store.load(session, from, limit).await
    }

    async fn append(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
    ) -> Result<(), StoreError> {
        self.write(self.store.append(session, holder, at, records), |audit| {
            audit.saved(at, records)
        })
        .await
    }

    async fn rewrite(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
        replaced: &[(u64, String)],
    ) -> Result<(), StoreError> {
        let note = |audit: &mut Audit| {
            audit.replaced(replaced);
            audit.saved(at, records);
        };
        self.write(self.store.rewrite(session, holder, at, records, replaced), note).await
    }

    async fn save_checkpoint(
        &self,
        session: &SessionRef,
        holder: &str,
        checkpoint: &str,
    ) -> Result<(), StoreError> {
        let failed_before = self.process.log.lock().audit.write_failed;
        let saved =
            self.write(self.store.save_checkpoint(session, holder, checkpoint), |_| ()).await;
        // A run goes on without its checkpoint.
        self.process.log.lock().audit.write_failed = failed_before;
        saved
    }

    async fn load_checkpoint(&self, session: &SessionRef) -> Result<Option<String>, StoreError> {
        self.process.alive().await;
        self.store.load_checkpoint(session).await
    }

    async fn lease(&self, session: &SessionRef, holder: &str) -> Result<Duration, StoreError> {
        self.process.alive().await;
        self.process.log.lock().holder = Some(holder.into());
        self.store.lease(session, holder).await
    }

    async fn release(&self, session: &SessionRef, holder: &str) -> Result<(), StoreError> {
        self.process.alive().await;
        self.store.release(session, holder).await
    }
}
