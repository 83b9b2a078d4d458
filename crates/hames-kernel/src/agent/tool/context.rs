use std::{
    cell::Cell,
    ops::Deref,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use hames_protocol::{
    CancellationToken,
    guard::BoxError,
    run::{Call, FinishedCall, RunEvent},
};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::AnyTool;
use crate::{
    agent::context::RunContext,
    scheduler::{Permit, Scheduler, released_for},
};

/// What a running tool can see and do. It derefs to its [`RunContext`], and clones share it.
#[derive(Clone, Debug)]
pub struct ToolContext(pub(crate) Arc<Running>);

#[derive(Debug)]
pub(crate) struct Running {
    pub(crate) run: RunContext,
    pub(crate) call: Arc<Call>,
    pub(crate) tool: AnyTool,
    pub(crate) siblings: Arc<Vec<FinishedCall>>,
    pub(crate) permit: Weak<Permit>,
    /// What its nested calls and its children are made from.
    pub(crate) inner: Caller,
    pub(crate) activity: Activity,
}

/// Where calls are made from: a reply, or a tool.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// How many calls they are nested in.
    pub(crate) depth: usize,
    pub(crate) scheduler: Scheduler,
    /// Enforces `Limits::max_parallel_calls`.
    pub(crate) parallel: Arc<Semaphore>,
    pub(crate) cancel: CancellationToken,
}

/// What a tool has done with its context.
#[derive(Debug, Default)]
pub(crate) struct Activity {
    /// Only a tool that looks for cancellation is given time to act on it.
    pub(crate) watches_cancel: AtomicBool,
    skipped_progress: AtomicU64,
    pub(crate) children: TaskTracker,
    pub(crate) children_started: AtomicUsize,
    /// A child that it waited for has paused, so "pending" means "call me again".
    pub(crate) child_paused: AtomicBool,
}

impl Caller {
    pub(crate) fn new(
        run: &RunContext,
        depth: usize,
        scheduler: Scheduler,
        cancel: CancellationToken,
    ) -> Self {
        let parallel = Semaphore::new(run.0.account.limits.max_parallel_calls.max(1).into());
        Self { depth, scheduler, parallel: parallel.into(), cancel }
    }
}

impl ToolContext {
    /// The call that is running.
    pub fn current(&self) -> &Call {
        &self.0.call
    }

    /// Unique to this call, and the same when it is run again after a crash. Hand it to whatever has the effect.
    pub fn idempotency_key(&self) -> String {
        format!("{}:{}", self.session_id(), self.0.call.id)
    }

    /// The calls of the same reply that finished before this one's group began, in the order that they ran.
    pub fn siblings(&self) -> &[FinishedCall] {
        &self.0.siblings
    }

    /// Tells the consumer how the call is doing. It never waits: while the consumer lags, messages are skipped, and
    /// [`RunEvent::ProgressSkipped`] says how many.
    pub fn progress(&self, message: impl Into<String>) {
        if self.0.run.0.events.is_full() {
            self.0.activity.skipped_progress.fetch_add(1, Relaxed);
        } else {
            self.mark_skipped_progress();
            self.post(RunEvent::ToolProgress { call: self.0.call.id, message: message.into() });
        }
    }

    /// Streams a piece of output to the consumer, waiting while it lags, so that none is lost. It is no part of the
    /// result. A blocking tool waits for it with tokio's `Handle::block_on`.
    pub async fn stream_output(&self, text: impl Into<String>) {
        self.send(RunEvent::ToolOutputDelta { call: self.0.call.id, text: text.into() }).await;
    }

    /// Fires when the call times out or its run ends. A tool that asked for it has one second to return; any
    /// other is dropped at once.
    pub fn cancellation(&self) -> &CancellationToken {
        self.0.activity.watches_cancel.store(true, Relaxed);
        &self.0.inner.cancel
    }

    /// A guard to move into work that cancellation cannot stop, such as a thread. Blocking tools have one already.
    ///
    /// If it outlives the call, the session's calls that may not overlap this one wait until it is dropped. From 60 s
    /// after the call's end they are denied instead.
    #[must_use]
    pub fn work_guard(&self) -> impl Send + 'static + use<> {
        self.0.permit.upgrade()
    }

    /// Waits for calls that run within this one. A safe call releases its permit meanwhile, as they may be unsafe.
    pub(crate) async fn wait_for_nested<T>(&self, calls: impl Future<Output = T>) -> T {
        released_for(self.0.permit.upgrade().filter(|it| !it.exclusive), calls).await
    }

    /// Waits for a background child, whose calls wait for this one and for any unsafe call that it is nested in.
    pub(crate) async fn wait_for_background<T>(&self, child: impl Future<Output = T>) -> T {
        let own = self.0.permit.upgrade().filter(|it| !it.exclusive);
        let outer = self.0.inner.scheduler.unsafe_calls_below(&self.0.run.0.scheduler);
        released_for(own.into_iter().chain(outer), child).await
    }

    pub(crate) fn mark_skipped_progress(&self) {
        if let count @ 1.. = self.0.activity.skipped_progress.swap(0, Relaxed) {
            self.post(RunEvent::ProgressSkipped { call: self.0.call.id, count });
        }
    }
}

impl Deref for ToolContext {
    type Target = RunContext;

    fn deref(&self) -> &RunContext {
        &self.0.run
    }
}

/// What a repair can fill in from. It derefs to its [`RunContext`], for session state and dependencies.
#[derive(Debug)]
pub struct RepairContext<'a> {
    pub(crate) run: &'a RunContext,
    pub(crate) tool: &'a str,
    pub(crate) siblings: &'a [FinishedCall],
    /// Whether the repair looked at anything that an earlier call could still change.
    pub(crate) consulted: Cell<bool>,
}

impl RepairContext<'_> {
    /// The tool that is called.
    pub fn tool(&self) -> &str {
        self.tool
    }

    /// The calls of the same reply that have finished, in the order that they ran. An unsafe call sees all that
    /// come before it; safe neighbours never see each other.
    pub fn siblings(&self) -> &[FinishedCall] {
        self.consulted.set(true);
        self.siblings
    }

    /// Runs the agent's [repairs](crate::AgentBuilder::repair), as a [`RawTool`](crate::RawTool) does before it validates.
    pub fn apply_agent_repairs(&self, input: &mut Value) -> Result<(), BoxError> {
        self.run.0.config().repairs.iter().try_for_each(|repair| repair(input, self))
    }
}

impl Deref for RepairContext<'_> {
    type Target = RunContext;

    fn deref(&self) -> &RunContext {
        self.consulted.set(true);
        self.run
    }
}
