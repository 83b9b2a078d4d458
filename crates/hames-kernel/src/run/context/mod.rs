mod events;
mod halting;
mod rules;

use std::{
    any::type_name,
    collections::BTreeMap,
    ops::Deref,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use hames_protocol::CancellationToken;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{RunHandle, budget::Account, children::Background, control::Control, queue::Queue};
use crate::{
    Agent, Call, Child, ChildId, ChildRef, Dep, Input, Limits, MissingDep, Notes, Remaining,
    RunStop, agent::Config, deps::TypeMap, guard::lock, hook::DynHook, tool::Toolset,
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

    /// Runs `work` beside the loop. The run's end fires the token that `work` is given, and then waits for it.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        work: impl FnOnce(CancellationToken) -> F,
    ) {
        self.0.tasks.spawn(work(self.control().cancel.child_token()).in_current_span());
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
}
