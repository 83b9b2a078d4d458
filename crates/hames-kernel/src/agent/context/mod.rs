//! [`RunContext`], the handle that hooks, tools and seams get, and the [`Scope`] behind it.

mod events;
pub(crate) mod rules;
mod scope;

use std::{any::type_name, ops::Deref, sync::Arc};

use hames_protocol::{
    CancellationToken, Message, ModelInfo,
    run::{ChildRef, RunStop},
};
use hames_session::Notes;
pub(crate) use scope::{Parent, Scope};
use tracing::Instrument;

use super::builder::Agent;
use crate::{
    budget::Remaining,
    deps::{Dep, MissingDep, TypeMap},
};

/// What hooks, tools and seams share within one run. It derefs to [`Notes`], and clones share it.
#[derive(Clone, Debug)]
pub struct RunContext(pub(crate) Arc<Scope>);

impl Deref for RunContext {
    type Target = Notes;

    fn deref(&self) -> &Notes {
        self.0.writer.notes()
    }
}

impl RunContext {
    /// The agent that is running.
    pub fn agent(&self) -> &Agent {
        &self.0.handle.0.agent
    }

    /// The name and limits of this turn's model.
    pub fn model_info(&self) -> ModelInfo {
        let chosen = self.0.state().model.clone();
        chosen.unwrap_or_else(|| self.0.model().info())
    }

    /// The conversation as this agent's model would see it now, with any new messages that `on_pre_llm` is screening.
    pub fn messages(&self) -> Vec<Message> {
        let stored = self.0.writer.notes().messages();
        [stored, self.0.state().screening.clone()].concat()
    }

    /// The children from the root down to this run; empty for the root.
    pub fn path(&self) -> Vec<ChildRef> {
        let mut path: Vec<_> = self.0.parents().map(|parent| parent.child.clone()).collect();
        path.reverse();
        path
    }

    /// A dependency of the run, the agent or an ancestor.
    pub fn dep<T: Send + Sync + 'static>(&self) -> Result<Dep<T>, MissingDep> {
        self.deps().find_map(TypeMap::get).map(Dep).ok_or(MissingDep(type_name::<T>()))
    }

    /// This run's one value of type `T`, made on first use. Unlike session state, it ends with the run.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let locals = &mut self.0.state().locals;
        let value = locals.get().unwrap_or_default();
        locals.insert(Arc::clone(&value));
        value
    }

    /// What is left of its budgets.
    pub fn remaining(&self) -> Remaining {
        let time = self.chain().filter_map(|run| run.0.account.time_left()).min();
        Remaining { time, ..self.0.account.remaining() }
    }

    /// Runs `work` beside the loop. The run's end fires the token that `work` is given, and then waits for it.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        work: impl FnOnce(CancellationToken) -> F,
    ) {
        self.0.tasks.spawn(work(self.0.cancel.child_token()).in_current_span());
    }

    /// Its background children that have not reported, running or paused, oldest first.
    pub fn background_children(&self) -> Vec<ChildRef> {
        self.0.writer.background_children().into_iter().map(|(child, _)| child).collect()
    }

    /// Ends the run with `stop` once the running calls have finished; nothing else starts. The first stop given stands.
    pub fn end_with(&self, stop: RunStop) {
        self.0.halt(stop);
    }

    /// This run, then each ancestor.
    pub(crate) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.0.parents().map(|parent| &parent.run))
    }

    pub(crate) fn deps(&self) -> impl Iterator<Item = &TypeMap> {
        self.chain().flat_map(|run| [&run.0.input.deps, &run.0.config().deps])
    }
}
