use std::{
    any::type_name,
    collections::BTreeMap,
    ops::Deref,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use hames_protocol::{CancellationToken, Message};
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{RunHandle, budget::Account, children::Background, control::Control, queue::Queue};
use crate::{
    Agent, AnyTool, BoxError, Budget, Call, Child, ChildId, ChildRef, Dep, Input, Limits,
    MissingDep, ModeChange, ModeError, ModeProfile, Notes, Notice, Remaining, RunEvent, RunStop,
    StateError, Tagged,
    agent::Config,
    deps::TypeMap,
    guard::{caught_now, guarded, lock},
    hook::DynHook,
    journal::{Entry, Source},
    permission::{Layer, Rules},
    tool::{Toolset, read_back},
};

/// What hooks, tools and seams share within one run. It derefs to [`Notes`], and clones share it.
#[derive(Clone, Debug)]
pub struct RunContext(pub(crate) Arc<Scope>);

#[derive(Debug)]
pub(crate) struct Scope {
    notes: Notes,
    handle: RunHandle,
    queue: Arc<Queue>,
    pub(crate) parent: Option<Parent>,
    /// What the caller gave for this run alone.
    pub(crate) input: Input,
    pub(crate) account: Arc<Account>,
    pub(crate) tools: Mutex<Arc<Toolset>>,
    /// A safe call takes one lane, an unsafe one all of them.
    pub(crate) lanes: Arc<Semaphore>,
    pub(crate) tasks: TaskTracker,
    pub(crate) background: Mutex<BTreeMap<ChildId, Background>>,
    pub(crate) locals: Mutex<TypeMap>,
    /// Set once the run is to end: nothing more starts.
    halted: OnceLock<RunStop>,
    /// Set when descendants are to pause at their next turn.
    pub(crate) pausing: AtomicBool,
    pub(crate) result_limit: AtomicUsize,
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

impl Deref for RunContext {
    type Target = Notes;

    fn deref(&self) -> &Notes {
        &self.0.notes
    }
}

impl RunContext {
    /// The agent that is running.
    pub fn agent(&self) -> &Agent {
        &self.control().agent
    }

    /// The children from the root down to this run; empty for the root.
    pub fn path(&self) -> Vec<ChildRef> {
        let mut path: Vec<_> = self.parents().map(|parent| parent.child.clone()).collect();
        path.reverse();
        path
    }

    /// A dependency of the run, the agent or an ancestor.
    pub fn dep<T: Send + Sync + 'static>(&self) -> Result<Dep<T>, MissingDep> {
        self.deps().find_map(TypeMap::get).map(Dep).ok_or(MissingDep(type_name::<T>()))
    }

    /// This run's one value of type `T`, made on first use. Unlike session state, it ends with the run.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut locals = lock(&self.0.locals);
        let value = locals.get().unwrap_or_default();
        locals.insert(Arc::clone(&value));
        value
    }

    /// What is left of its budgets.
    pub fn remaining(&self) -> Remaining {
        self.0.account.remaining()
    }

    /// The tools that the model can call now.
    pub fn visible_tools(&self) -> Vec<AnyTool> {
        let (rules, tools) = (self.rules(), self.toolset());
        let built_in = self.thread(|thread| thread.history.abridged).then(read_back);
        tools.iter().filter(|tool| rules.shows(tool)).chain(built_in).cloned().collect()
    }

    /// The mode in force.
    pub fn mode(&self) -> Option<&ModeProfile> {
        let mut changed = false;
        self.control().drain_mode_changes(|change| {
            changed |= self.record(Entry::ModeChanged { change }).is_some();
        });
        let mode = self.thread(|thread| self.mode_on(&thread.modes));
        if changed {
            self.announce(mode);
        }
        mode
    }

    /// Changes the mode for every call and turn that has not started.
    pub fn change_mode(&self, change: ModeChange) -> Result<(), ModeError> {
        change.name().map(|name| self.config().mode(name)).transpose()?;
        if self.control().is_closed() {
            return Err(ModeError::Ended);
        }
        self.mode();
        let mut stack = self.thread(|thread| thread.modes.clone());
        change.apply(&mut stack);
        let mode = self.mode_on(&stack);
        if let Some((mode, ceiling)) =
            mode.zip(self.ceiling()).filter(|(mode, top)| !mode.is_within(top))
        {
            return Err(ModeError::PastCeiling {
                mode: mode.name.clone(),
                ceiling: ceiling.name.clone(),
            });
        }
        self.record(Entry::ModeChanged { change });
        self.announce(mode);
        Ok(())
    }

    /// Puts a notice in the run's stream, waiting while the consumer lags.
    pub async fn emit<T: Tagged>(&self, notice: T) -> Result<(), StateError> {
        let data = serde_json::to_value(notice).map_err(|fault| StateError::of::<T>(fault))?;
        let notice = Box::new(Notice { tag: T::TAG.into(), data });
        self.send(RunEvent::Notice { notice }).await;
        Ok(())
    }

    /// Runs `work` beside the loop. The run's end fires the token that `work` is given, and then waits for it.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        work: impl FnOnce(CancellationToken) -> F,
    ) {
        self.0.tasks.spawn(work(self.control().cancel.child_token()).in_current_span());
    }

    /// Ends the run with `stop` once the running calls have finished; nothing else starts. The first stop given stands.
    pub fn end_with(&self, stop: RunStop) {
        if self.check().is_ok() {
            self.halt(stop);
        }
    }

    /// Its background children that have not reported, running or paused, oldest first.
    pub fn background_children(&self) -> Vec<ChildRef> {
        self.journal.book().children(self.thread, |spawn| spawn.background)
    }

    /// Stops one background child and waits for its end. `None` if there is none, or it has already reported.
    pub async fn stop_child(&self, child: ChildId) -> Option<RunStop> {
        super::children::stop(self, child).await
    }
}

impl RunContext {
    pub(crate) fn new(
        notes: Notes,
        handle: RunHandle,
        queue: Arc<Queue>,
        input: Input,
        parent: Option<Parent>,
    ) -> Self {
        let config = &handle.0.agent.0;
        let limits = input.limits.unwrap_or(config.limits);
        Self(Arc::new(Scope {
            account: Account::new(limits, parent.as_ref().map(|parent| &parent.run.0.account)),
            tools: Mutex::new(config.tools.clone()),
            lanes: Arc::new(Semaphore::new(limits.max_parallel_calls.max(1).into())),
            tasks: TaskTracker::new(),
            background: Mutex::default(),
            locals: Mutex::default(),
            halted: OnceLock::new(),
            pausing: AtomicBool::new(false),
            result_limit: AtomicUsize::new(usize::MAX),
            notes,
            handle,
            queue,
            parent,
            input,
        }))
    }

    pub(crate) fn for_child(&self, parent: Parent) -> Self {
        let handle = RunHandle::new(&parent.terms.agent, self.control().cancel.child_token());
        let notes = self.of_child(parent.child.id);
        Self::new(notes, handle, self.0.queue.clone(), Input::resume(), Some(parent))
    }

    pub(crate) fn control(&self) -> &Control {
        &self.0.handle.0
    }

    pub(crate) fn config(&self) -> &Config {
        &self.agent().0
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.0.account.limits
    }

    pub(crate) fn toolset(&self) -> Arc<Toolset> {
        lock(&self.0.tools).clone()
    }

    pub(crate) fn result_limit(&self) -> usize {
        self.0.result_limit.load(Relaxed)
    }

    /// This run, then each ancestor.
    pub(crate) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |run| run.0.parent.as_ref().map(|parent| &parent.run))
    }

    pub(crate) fn parents(&self) -> impl Iterator<Item = &Parent> {
        self.chain().filter_map(|run| run.0.parent.as_ref())
    }

    pub(crate) fn hooks(&self) -> impl Iterator<Item = &Arc<dyn DynHook>> {
        self.config().hooks.iter().chain(&self.0.input.hooks)
    }

    /// The hooks that govern this run's calls, each with its own run, and with this child if that is an ancestor.
    pub(crate) fn tool_hooks(&self) -> Vec<(&Self, &dyn DynHook, Option<&ChildRef>)> {
        let me = self.0.parent.as_ref().map(|parent| &parent.child);
        let of_each = self.chain().enumerate().flat_map(|(height, run)| {
            run.hooks().map(move |hook| (run, &**hook, me.filter(|_| height > 0)))
        });
        of_each.collect()
    }

    /// Whether a later run could take this call up again.
    pub(crate) fn can_pause(&self, call: &Call) -> bool {
        call.parent.is_none() && self.parents().all(|parent| parent.can_pause)
    }

    pub(crate) fn deps(&self) -> impl Iterator<Item = &TypeMap> {
        self.chain().flat_map(|run| [&run.0.input.deps, &run.config().deps])
    }

    fn mode_on(&self, stack: &[String]) -> Option<&ModeProfile> {
        self.config().mode(stack.last().or(self.config().initial_mode.as_ref())?).ok()
    }

    fn ceiling(&self) -> Option<&ModeProfile> {
        self.config().mode(self.0.input.ceiling.as_ref().or(self.config().ceiling.as_ref())?).ok()
    }

    pub(crate) fn announce(&self, mode: Option<&ModeProfile>) {
        self.post(RunEvent::ModeChanged { mode: mode.map(|mode| mode.name.clone()) });
    }

    pub(crate) fn rules(&self) -> Rules<'_> {
        let layers = self.chain().map(|run| Layer {
            tools: run.toolset(),
            modes: [run.mode(), run.ceiling()],
            terms: run.0.parent.as_ref().map(|parent| &parent.terms),
        });
        Rules(layers.collect())
    }

    /// Shows an event to the hooks, each ancestor's included, and queues it. True if the queue is now full.
    pub(crate) fn post(&self, mut event: RunEvent) -> bool {
        for run in self.chain() {
            for hook in run.hooks() {
                if let Err(panic) = caught_now(|| hook.on_event(&event, run)) {
                    run.abort(RunStop::hook_failed("on_event")(panic));
                }
            }
            if let Some(parent) = &run.0.parent {
                event = event.under(parent.child.clone());
            }
        }
        self.0.queue.push(event)
    }

    /// Posts an event, then waits for the reader to keep up, unless the run is being aborted.
    pub(crate) async fn send(&self, event: RunEvent) {
        if self.post(event) {
            self.room().await;
        }
    }

    pub(crate) fn room(&self) -> impl Future<Output = Option<()>> {
        Box::pin(self.control().cancel.run_until_cancelled(self.0.queue.room()))
    }

    /// The queue, if posting does nothing but push to it.
    pub(crate) fn unobserved_queue(&self) -> Option<&Queue> {
        (self.0.parent.is_none() && self.hooks().next().is_none()).then_some(&self.0.queue)
    }

    /// Posts an event that may be skipped.
    pub(crate) fn offer(&self, event: RunEvent) {
        if !self.0.queue.is_full() {
            self.post(event);
        }
    }

    pub(crate) fn add_message(&self, source: Source, message: Message) {
        self.record(Entry::Added { source: source.clone(), message: message.clone() });
        self.post(RunEvent::MessageAdded { source: Box::new(source), message });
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
