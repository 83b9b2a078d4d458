//! Children. Each is a run of its own, in its parent's journal and event stream.

pub(crate) mod background;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use hames_protocol::{
    Message,
    run::{ChildRef, RunResult, RunStop},
};
use hames_session::Spawn;
use tokio_util::task::TaskTracker;

use crate::{
    agent::{
        child::{Child, SpawnError},
        context::{Parent, RunContext, Scope},
        handle::RunHandle,
        input::Input,
        tool::ToolContext,
    },
    budget::Account,
    scheduler::Scheduler,
};

impl ToolContext {
    /// Runs a child to its end. When this call is run again, the same child goes on from where it was.
    ///
    /// Return the result as an [`Outcome`](crate::Outcome), with `.into()`, so that the call pauses if the child did.
    /// Dropping the future aborts the child.
    pub async fn child(&self, child: &Child, prompt: impl Into<Message>) -> RunResult {
        let (run, activity) = (&self.0.run, &self.0.activity);
        let _counted = run.0.tasks.token();
        let id = match self.record_spawn(child, prompt.into(), false) {
            Ok((id, _)) => id,
            Err(SpawnError::MaxDepth) => return RunResult::new(RunStop::MaxDepth),
            Err(_) => return RunResult::new(RunStop::Aborted),
        };
        let can_pause = run.0.can_pause(&self.0.call);
        let parent = Parent { run: run.clone(), child: id, terms: child.clone(), can_pause };
        let child = child_context(parent, self.0.inner.scheduler.clone());
        let _abort_on_drop = child.0.handle.0.aborted.clone().drop_guard();
        // In a task of its own, so that it settles even if the tool is dropped. The call waits for that.
        let task = run.0.tasks.spawn(activity.children.track_future((run.0.run_child)(child)));
        let result = self.wait_for_nested(task).await.unwrap_or(RunResult::new(RunStop::Aborted));
        activity.child_paused.fetch_or(result.stop.suspends(), Relaxed);
        result
    }

    /// Journals a new child (true), or finds the one that this call started before a pause or a crash (false).
    fn record_spawn(
        &self,
        terms: &Child,
        prompt: Message,
        background: bool,
    ) -> Result<(ChildRef, bool), SpawnError> {
        let scope = &self.0.run.0;
        let depth = scope.parents().count() + 1;
        let allowed = |above: &Child| above.allow_nested && depth <= above.max_depth;
        if depth > terms.max_depth || !scope.parents().all(|parent| allowed(&parent.terms)) {
            return Err(SpawnError::MaxDepth);
        }
        if self.0.inner.cancel.is_cancelled() {
            return Err(SpawnError::Ended);
        }
        let (call, tool, name) = (self.0.call.id, self.0.call.name.clone(), terms.name.clone());
        let ordinal = self.0.activity.children_started.fetch_add(1, Relaxed);
        let spawn = Spawn { call, ordinal, tool, name, background, prompt };
        scope.writer.spawn(spawn).ok_or(SpawnError::Ended)
    }
}

fn child_context(parent: Parent, scheduler: Scheduler) -> RunContext {
    let above = &parent.run.0;
    let suspended =
        if parent.can_pause { above.handle.0.suspended.clone() } else { Default::default() };
    let handle = RunHandle::new(&parent.terms.agent, above.cancel.child_token(), suspended);
    RunContext(Arc::new(Scope {
        writer: above.writer.for_child(parent.child.id),
        events: above.events.clone(),
        account: Account::new(parent.terms.agent.0.limits, Some(&above.account)),
        input: Input::resume(),
        cancel: handle.0.aborted.child_token(),
        tasks: TaskTracker::new(),
        run_child: above.run_child,
        parent: Some(parent),
        scheduler,
        handle,
    }))
}
