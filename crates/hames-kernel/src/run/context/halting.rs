//! Deciding that a run is to end, and the waits that can decide it.

use std::time::Duration;

use super::RunContext;
use crate::{BoxError, Budget, RunStop, guard::guarded};

impl RunContext {
    /// Ends the run with `stop` once the running calls have finished; nothing else starts. The first stop given stands.
    pub fn end_with(&self, stop: RunStop) {
        if self.check().is_ok() {
            self.halt(stop);
        }
    }

    /// Lets nothing more start. The first reason given is the one that the run ends with.
    pub(crate) fn halt(&self, stop: RunStop) {
        _ = self.0.halted.set(stop);
        self.control().wake.notify_one();
    }

    /// Halts, and cancels what is running.
    pub(crate) fn abort(&self, stop: RunStop) {
        if !self.control().cancel.is_cancelled() {
            self.halt(stop);
            self.control().cancel.cancel();
        }
    }

    /// Why the run is ending, if it is.
    pub(crate) fn check(&self) -> Result<(), RunStop> {
        match self.0.halted.get() {
            Some(stop) => Err(stop.clone()),
            None if self.control().cancel.is_cancelled() => Err(RunStop::Aborted),
            // The timer that aborts the run may not have had its turn yet.
            None if self.0.account.time_left() == Some(Duration::ZERO) => Err(Budget::Time.into()),
            None => Ok(()),
        }
    }

    /// Saves what was recorded. After one failure, no run of the tree gets past this point again.
    pub(crate) async fn commit(&self) -> Result<(), RunStop> {
        if self.journal.backing.is_none() {
            return Ok(());
        }
        if self.journal.book().failure.is_none()
            && let Err(error) = Box::pin(self.journal.flush()).await
        {
            self.journal.book().failure = Some(error.to_string());
        }
        let Some(message) = self.journal.book().failure.clone() else { return Ok(()) };
        let stop = RunStop::StoreFailed { message };
        self.chain().for_each(|run| run.halt(stop.clone()));
        Err(stop)
    }

    /// Waits for `work` unless the run is aborted first.
    pub(crate) async fn unless_aborted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, RunStop> {
        let done = self.control().cancel.run_until_cancelled(work).await;
        done.ok_or_else(|| self.0.halted.get().cloned().unwrap_or(RunStop::Aborted))
    }

    /// Calls a hook or seam whose failure ends the run.
    pub(crate) async fn consult<T>(
        &self,
        failed: impl FnOnce(String) -> RunStop,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, RunStop> {
        Box::pin(self.unless_aborted(guarded(self.limits().hook_timeout, work)))
            .await?
            .map_err(failed)
    }
}
