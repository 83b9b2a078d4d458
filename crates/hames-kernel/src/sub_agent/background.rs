//! Children that outlive the call that started them, and report with a signal.

use std::sync::atomic::Ordering::Relaxed;

use hames_protocol::{
    Message,
    run::{ChildId, ChildRef, RunEvent, RunResult, RunStop, Source},
};
use tokio::sync::watch;

use super::child_context;
use crate::{
    agent::{
        child::{Child, SpawnError},
        context::{Parent, RunContext},
        tool::ToolContext,
    },
    failure::misconfigured,
};

impl ToolContext {
    /// Starts one of the tool's [declared children](crate::Attributes::children) in the background. Its report
    /// reaches the model as a signal. The run waits for it before completing, and suspends it to pause.
    pub fn spawn_child(
        &self,
        name: &str,
        prompt: impl Into<Message>,
    ) -> Result<ChildId, SpawnError> {
        let _counted = self.0.run.0.tasks.token();
        let terms = self.0.tool.child(name).ok_or_else(|| SpawnError::Undeclared(name.into()))?;
        let (child, is_new) = self.record_spawn(terms, prompt.into(), true)?;
        // An earlier one was resumed as the run began.
        if is_new {
            launch(self, child.clone(), terms);
        }
        Ok(child.id)
    }

    /// Waits for a background child to end or pause. `None` if there is none, or it has already reported. Other calls
    /// run meanwhile, even if this one is unsafe.
    ///
    /// If it [is suspended](RunStop::suspends), return [`Outcome::Pending`](crate::Outcome::Pending) to pause with it.
    pub async fn wait_child(&self, child: ChildId) -> Option<RunStop> {
        let stop = self.wait_for_background(wait(self, child)).await?;
        self.0.activity.child_paused.fetch_or(stop.suspends(), Relaxed);
        Some(stop)
    }
}

impl RunContext {
    /// Stops one background child and waits for its end. `None` if there is none, or it has already reported.
    pub async fn stop_child(&self, child: ChildId) -> Option<RunStop> {
        self.0.state().background.get(&child).inspect(|(abort, _)| abort.cancel());
        let stop = wait(self, child).await?;
        let Some(paused) = unreported(self, child) else { return Some(stop) };
        report(self, paused, &RunResult::new(RunStop::Aborted));
        Some(RunStop::Aborted)
    }
}

/// Starts again the children that an earlier run left paused or unfinished.
pub(crate) fn resume_all(run: &RunContext) {
    for (child, tool) in run.0.writer.background_children() {
        match run.0.tools().get(&tool).and_then(|tool| tool.child(&child.name)) {
            Some(terms) => launch(run, child, terms),
            None => {
                let stop = misconfigured(format!("tool `{tool}` no longer declares it"));
                report(run, child, &RunResult::new(stop));
            }
        }
    }
}

/// Waits until each child has ended or paused.
pub(crate) async fn wait_all(run: &RunContext) {
    for child in run.background_children() {
        wait(run, child.id).await;
    }
}

fn launch(run: &RunContext, child: ChildRef, terms: &Child) {
    let parent =
        Parent { run: run.clone(), child: child.clone(), terms: terms.clone(), can_pause: true };
    let context = child_context(parent, run.0.scheduler.clone());
    let (end, ended) = watch::channel(None);
    run.0.state().background.insert(child.id, (context.0.handle.0.aborted.clone(), ended));
    let (running, parent) = ((run.0.run_child)(context), run.clone());
    run.0.tasks.spawn(async move {
        let result = running.await;
        if !result.stop.suspends() {
            report(&parent, child.clone(), &result);
            _ = parent.0.commit().await;
        }
        parent.0.state().background.remove(&child.id);
        end.send_replace(Some(result.stop));
        parent.0.handle.0.wake.notify_one();
    });
}

fn report(parent: &RunContext, child: ChildRef, result: &RunResult) {
    let message = Message::user(result.report());
    parent.0.writer.report(child.clone(), message.clone());
    parent.post(RunEvent::MessageAdded { source: Box::new(Source::Signal { child }), message });
}

async fn wait(run: &RunContext, child: ChildId) -> Option<RunStop> {
    let running = run.0.state().background.get(&child).cloned();
    match running {
        Some((_, mut ended)) => ended.wait_for(Option::is_some).await.ok()?.clone(),
        None => unreported(run, child).map(|_| RunStop::Paused),
    }
}

fn unreported(run: &RunContext, id: ChildId) -> Option<ChildRef> {
    run.background_children().into_iter().find(|child| child.id == id)
}
