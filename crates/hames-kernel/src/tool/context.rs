use std::{
    cell::Cell,
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use hames_protocol::CancellationToken;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::TaskTracker;

use crate::{
    AnyTool, Call, Child, ChildId, FinishedCall, RunContext, RunEvent, RunResult, RunStop,
    SpawnError, ToolOutput,
    guard::lock,
    run::{children, nested},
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
    /// How many calls this one is nested in.
    pub(crate) nesting: usize,
    pub(crate) cancel: CancellationToken,
    /// Only a tool that looks for cancellation is given time to act on it.
    pub(crate) watches_cancel: AtomicBool,
    pub(crate) lane: Mutex<Option<OwnedSemaphorePermit>>,
    /// What may go on after the call has ended.
    pub(crate) work: TaskTracker,
    pub(crate) children: TaskTracker,
    pub(crate) children_started: AtomicUsize,
    /// A child that it waited for has paused, so "pending" means "call me again".
    pub(crate) child_paused: AtomicBool,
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

    /// Tells the consumer how the call is doing. It never waits: while the consumer lags, progress is skipped.
    pub fn progress(&self, message: impl Into<String>) {
        self.0.run.offer(RunEvent::ToolProgress { call: self.0.call.id, message: message.into() });
    }

    /// Fires when the call times out or its run ends. A tool that asked for it has one second to return; any
    /// other is dropped at once.
    pub fn cancellation(&self) -> &CancellationToken {
        self.0.watches_cancel.store(true, Relaxed);
        &self.0.cancel
    }

    /// A guard to move into work that cancellation cannot stop, such as a thread. Blocking tools have one already.
    ///
    /// If it outlives the call, the session's calls that may not overlap this one wait until it is dropped. From 60 s
    /// after the call's end they are denied instead.
    #[must_use]
    pub fn work_guard(&self) -> impl Send + 'static + use<> {
        self.0.work.token()
    }

    /// Calls another of the agent's visible tools, by the same path as the model's calls.
    ///
    /// A nested call cannot pause the run: with no approver, ask is denied. Dropping the future cancels the call.
    pub async fn call(&self, name: &str, input: Value) -> Arc<ToolOutput> {
        self.step_aside();
        nested::call(self, name, &input).await
    }

    /// Gives up this call's place among the running ones. A tool that only waits for other calls must, or they
    /// could be waiting for it. [`call`](Self::call) does this itself.
    pub fn step_aside(&self) {
        lock(&self.0.lane).take();
    }

    /// Runs a child to its end. When this call is run again, the same child goes on from where it was.
    ///
    /// Return the result as an [`Outcome`](crate::Outcome), with `.into()`, so that the call pauses if the child did.
    /// Dropping the future aborts the child.
    pub async fn child(
        &self,
        child: &Child,
        prompt: impl Into<hames_protocol::Message>,
    ) -> RunResult {
        children::attend(self, child, prompt.into()).await
    }

    /// Starts one of the tool's [declared children](crate::Attributes::children) in the background. Its report
    /// reaches the model as a signal. The run waits for it before completing, and suspends it to pause.
    pub fn spawn_child(
        &self,
        name: &str,
        prompt: impl Into<hames_protocol::Message>,
    ) -> Result<ChildId, SpawnError> {
        children::spawn(self, name, prompt.into())
    }

    /// Waits for a background child to end or pause. `None` if there is none, or it has already reported.
    ///
    /// If it [is suspended](RunStop::suspends), return [`Outcome::Pending`](crate::Outcome::Pending) to pause with it.
    pub async fn wait_child(&self, child: ChildId) -> Option<RunStop> {
        let stop = children::wait(self, child).await?;
        self.0.child_paused.fetch_or(stop.suspends(), Relaxed);
        Some(stop)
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

    /// Runs each [`AgentBuilder::repair`](crate::AgentBuilder::repair) function on `input`, in order.
    pub fn apply_agent_repairs(&self, input: &mut Value) -> Result<(), crate::BoxError> {
        self.run.config().repairs.iter().try_for_each(|repair| repair(input, self))
    }
}

impl Deref for RepairContext<'_> {
    type Target = RunContext;

    fn deref(&self) -> &RunContext {
        self.consulted.set(true);
        self.run
    }
}
