use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use hames_protocol::{
    Adapter, CancellationToken,
    guard::{BoxError, guarded},
    run::{Budget, Call, CallId, ChildRef, RunResult, RunStop},
};
use hames_session::{Entry, Writer};
use parking_lot::MutexGuard;
use tokio_util::task::TaskTracker;

use super::RunContext;
use crate::{
    agent::{
        builder::Config,
        child::Child,
        handle::{RunHandle, RunState},
        hook::DynHook,
        input::Input,
        tool::Toolset,
    },
    budget::Account,
    channel::Sender,
    scheduler::Scheduler,
};

/// What the loop shares with its calls and children. Hooks and tools cannot reach it.
#[derive(Debug)]
pub(crate) struct Scope {
    pub(crate) writer: Writer,
    pub(crate) handle: RunHandle,
    pub(crate) events: Sender,
    pub(crate) scheduler: Scheduler,
    pub(crate) account: Account,
    /// What the caller gave for this run alone.
    pub(crate) input: Input,
    pub(crate) parent: Option<Parent>,
    /// Fires on an abort and at the run's end, to stop all that is running.
    pub(crate) cancel: CancellationToken,
    /// What the run's end waits for.
    pub(crate) tasks: TaskTracker,
    /// The loop, for running children.
    pub(crate) run_child: fn(RunContext) -> BoxFuture<'static, RunResult>,
}

/// How a child hangs from its parent.
#[derive(Debug)]
pub(crate) struct Parent {
    pub(crate) run: RunContext,
    pub(crate) child: ChildRef,
    pub(crate) terms: Child,
    /// False under a nested call, which nothing could resume.
    pub(crate) can_pause: bool,
}

impl Scope {
    pub(crate) fn config(&self) -> &Config {
        &self.handle.0.agent.0
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, RunState> {
        self.handle.0.state.lock()
    }

    pub(crate) fn model(&self) -> &Arc<dyn Adapter> {
        self.input.model.as_ref().unwrap_or(&self.config().model)
    }

    pub(crate) fn tools(&self) -> Arc<Toolset> {
        self.state().tools.clone()
    }

    pub(crate) fn hooks(&self) -> impl Iterator<Item = &Arc<dyn DynHook>> {
        self.config().hooks.iter().chain(&self.input.hooks)
    }

    /// The link to this run's parent, then each further link up to the root.
    pub(crate) fn parents(&self) -> impl Iterator<Item = &Parent> {
        std::iter::successors(self.parent.as_ref(), |parent| parent.run.0.parent.as_ref())
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.parents().map(|parent| &*parent.run.0))
    }

    /// Whether a later run could take this call up again.
    pub(crate) fn can_pause(&self, call: &Call) -> bool {
        call.parent.is_none() && self.parents().all(|parent| parent.can_pause)
    }

    /// Why the run is ending, if it is.
    pub(crate) fn stop(&self) -> Option<RunStop> {
        let halted = self.state().stop.clone();
        match halted {
            Some(stop) if stop != RunStop::Paused => Some(stop),
            _ if self.cancel.is_cancelled() => Some(RunStop::Aborted),
            // The timer that aborts the run may not have had its turn yet.
            _ if self.account.time_left() == Some(Duration::ZERO) => Some(Budget::Time.into()),
            _ if self.handle.0.suspended.is_cancelled() => Some(RunStop::Suspended),
            pause => pause,
        }
    }

    /// Lets nothing more start. The first stop stands, except that a pause gives way. False if `stop` does not stand.
    pub(crate) fn halt(&self, stop: RunStop) -> bool {
        let mut state = self.state();
        let stands =
            matches!(state.stop, None | Some(RunStop::Paused)) && !self.cancel.is_cancelled();
        if stands {
            state.stop = Some(stop);
            self.handle.0.wake.notify_one();
        }
        stands
    }

    /// Halts, and cancels what is running.
    pub(crate) fn abort(&self, stop: RunStop) {
        self.halt(stop);
        self.handle.abort();
    }

    /// Saves the journal before a side effect. A failure halts this run and its ancestors.
    pub(crate) async fn commit(&self) -> Result<(), RunStop> {
        self.record_spend();
        let halt = |stop: &RunStop| self.chain().for_each(|run| _ = run.halt(stop.clone()));
        self.writer.commit().await.inspect_err(halt)
    }

    /// Journals what this run and its ancestors have taken of their budgets, for the runs that resume them.
    pub(crate) fn record_spend(&self) {
        for run in self.chain().filter(|run| run.account.limits.has_budget()) {
            self.writer.atomically(|| run.writer.append(Entry::Spent(run.account.total())));
        }
    }

    /// Journals the `entry` with which a call begins to wait, and the deadline of `Limits::max_wait`.
    pub(crate) fn begin_wait(&self, call: CallId, entry: Entry) {
        let wait = self.chain().filter_map(|run| run.account.limits.max_wait).min();
        let deadline = wait.and_then(|wait| SystemTime::now().checked_add(wait));
        // First, so that no save can have the wait without its end.
        deadline.inspect(|at| self.writer.notes().set_deadline(call, *at));
        self.writer.append(entry);
    }

    /// Drops the steering that the session has taken before, and locks the rest.
    pub(crate) fn without_repeats(&self) -> MutexGuard<'_, RunState> {
        self.writer.atomically(|| {
            let mut state = self.state();
            let is_taken = |id: &String| self.writer.notes().has_taken(id);
            state.next_turn.retain(|(.., id)| !id.as_ref().is_some_and(is_taken));
            state
        })
    }

    /// Waits for `work` unless the run is aborted first.
    pub(crate) async fn unless_aborted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, RunStop> {
        let done = self.cancel.run_until_cancelled(work).await;
        done.ok_or_else(|| self.stop().unwrap_or(RunStop::Aborted))
    }

    /// Calls a hook or seam whose failure ends the run.
    pub(crate) async fn consult<T>(
        &self,
        failed: impl FnOnce(String) -> RunStop,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, RunStop> {
        let work = guarded(self.account.limits.hook_timeout, work);
        Box::pin(self.unless_aborted(work)).await?.map_err(failed)
    }
}
