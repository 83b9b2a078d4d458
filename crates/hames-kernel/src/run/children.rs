//! Starting, resuming and stopping children. Each is a run of its own, in its parent's journal and stream.

use std::sync::atomic::Ordering::Relaxed;

use hames_protocol::{CancellationToken, Message};
use tokio::sync::watch;

use super::{RunContext, context::Parent, lifecycle};
use crate::{
    Child, ChildId, ChildRef, RunEvent, RunResult, RunStop, SpawnError, ToolContext,
    guard::lock,
    history::Kind,
    journal::{Entry, Source, Spawn, Thread},
};

/// A background child that is running.
#[derive(Clone, Debug)]
pub(crate) struct Background {
    cancel: CancellationToken,
    ended: watch::Receiver<Option<RunStop>>,
}

/// Runs a child within a call.
pub(crate) async fn attend(host: &ToolContext, terms: &Child, prompt: Message) -> RunResult {
    let _counted = host.0.run.0.tasks.token();
    let child = match enrol(host, terms, prompt, false) {
        Ok((child, _)) => child,
        Err(SpawnError::MaxDepth) => return RunResult::new(RunStop::MaxDepth),
        Err(_) => return RunResult::new(RunStop::Aborted),
    };
    let run = adopt(host, child, terms, host.can_pause(&host.0.call));
    let _abort_on_drop = run.control().cancel.clone().drop_guard();
    // In a task of its own, so that it settles even if the tool is dropped. The call waits for that.
    let task = host.0.run.0.tasks.spawn(host.0.children.track_future(lifecycle::child(run)));
    let result = task.await.unwrap_or_else(|_| RunResult::new(RunStop::Aborted));
    host.0.child_paused.fetch_or(result.stop.suspends(), Relaxed);
    result
}

pub(crate) fn spawn(
    host: &ToolContext,
    name: &str,
    prompt: Message,
) -> Result<ChildId, SpawnError> {
    let _counted = host.0.run.0.tasks.token();
    let terms = host.0.tool.attributes().children.iter().find(|child| child.name() == name);
    let terms = terms.ok_or_else(|| SpawnError::Undeclared(name.into()))?;
    let (child, is_new) = enrol(host, terms, prompt, true)?;
    // An earlier one was revived as the run began.
    if is_new {
        launch(host, child.clone(), terms);
    }
    Ok(child.id)
}

/// Journals a new child (true), or finds the one that this call started before a pause or a crash.
fn enrol(
    host: &ToolContext,
    terms: &Child,
    prompt: Message,
    background: bool,
) -> Result<(ChildRef, bool), SpawnError> {
    let depth = host.parents().count() + 1;
    let allowed = |above: &Child| above.allow_nested && depth <= above.max_depth;
    if depth > terms.max_depth || !host.parents().all(|parent| allowed(&parent.terms)) {
        return Err(SpawnError::MaxDepth);
    }
    if host.0.cancel.is_cancelled() {
        return Err(SpawnError::Ended);
    }
    let (call, ordinal) = (host.0.call.id, host.0.children_started.fetch_add(1, Relaxed));
    let name = terms.name.clone();
    let mut book = host.journal.book();
    let earlier = book
        .fold
        .thread(host.thread)
        .and_then(|thread| thread.calls.unfinished(call)?.children.get(&ordinal).copied());
    if let Some(id) = earlier {
        return Ok((ChildRef { id, name }, false));
    }
    let spawn = Spawn {
        call,
        ordinal,
        tool: host.0.call.name.clone(),
        name: name.clone(),
        background,
        prompt,
    };
    let id = ChildId(book.record(host.thread, Entry::Spawned(spawn)).ok_or(SpawnError::Ended)?);
    Ok((ChildRef { id, name }, true))
}

fn adopt(run: &RunContext, child: ChildRef, terms: &Child, can_pause: bool) -> RunContext {
    run.for_child(Parent { run: run.clone(), child, terms: terms.clone(), can_pause })
}

fn launch(parent: &RunContext, child: ChildRef, terms: &Child) {
    let run = adopt(parent, child.clone(), terms, true);
    let (tell, ended) = watch::channel(None);
    let cancel = run.control().cancel.clone();
    lock(&parent.0.background).insert(child.id, Background { cancel, ended });
    let (tasks, parent) = (&parent.0.tasks, parent.clone());
    let life = lifecycle::child(run);
    tasks.spawn(async move {
        let result = life.await;
        if !result.stop.suspends() {
            signal(&parent, child.clone(), &result);
            _ = parent.commit().await;
        }
        lock(&parent.0.background).remove(&child.id);
        tell.send_replace(Some(result.stop));
        parent.control().wake.notify_one();
    });
}

fn signal(parent: &RunContext, child: ChildRef, result: &RunResult) {
    let (source, message) = parent.journal.book().signal(parent.thread, child, result);
    parent.post(RunEvent::MessageAdded { source: Box::new(source), message });
}

/// Starts again the background children that an earlier run left paused or unfinished.
pub(crate) fn revive(run: &RunContext) {
    for (id, spawn) in run.thread(|thread| thread.children.clone()) {
        let tools = run.toolset();
        let mut declared =
            tools.get(&spawn.tool).into_iter().flat_map(|tool| &tool.attributes().children);
        let child = ChildRef { id, name: spawn.name.clone() };
        match declared.find(|terms| terms.name == spawn.name) {
            _ if !spawn.background => {}
            Some(terms) => launch(run, child, terms),
            None => {
                let gone = format!("tool `{}` no longer declares it", spawn.tool);
                signal(run, child, &RunResult::new(RunStop::misconfigured(gone)));
            }
        }
    }
}

/// Whether an ancestor is pausing. Below a nested call, which nothing could resume, a child goes on to its end.
pub(crate) fn must_pause(run: &RunContext) -> bool {
    let mut resumable = run.parents().take_while(|parent| parent.can_pause);
    resumable.any(|parent| parent.run.0.pausing.load(Relaxed))
}

/// Whether an idle model should hear the remaining reports all at once. A turn for each could use up the run's
/// turns, and so end the children that it waits for; half of the turns are kept back.
pub(crate) fn reports_can_wait(run: &RunContext) -> bool {
    let is_report = |kind: &&Kind| matches!(kind, Kind::Added(Source::Signal { .. }));
    let is_idle = |thread: &Thread| {
        let mut latest = thread.history.items.iter().rev().map(|item| &item.kind).peekable();
        latest.next_if(is_report).is_some()
            && matches!(latest.find(|kind| !is_report(kind)), Some(Kind::Reply))
    };
    let are_running = !lock(&run.0.background).is_empty();
    are_running && run.remaining().turns <= run.limits().max_turns / 2 && run.thread(is_idle)
}

pub(crate) async fn wait(run: &RunContext, id: ChildId) -> Option<RunStop> {
    let running = lock(&run.0.background).get(&id).cloned();
    match running {
        Some(mut child) => child.ended.wait_for(Option::is_some).await.ok()?.clone(),
        None => paused(run, id).map(|_| RunStop::Paused),
    }
}

pub(crate) async fn wait_all(run: &RunContext) {
    let running: Vec<_> = lock(&run.0.background).keys().copied().collect();
    for child in running {
        wait(run, child).await;
    }
}

pub(crate) async fn stop(run: &RunContext, id: ChildId) -> Option<RunStop> {
    lock(&run.0.background).get(&id).inspect(|child| child.cancel.cancel());
    let stop = wait(run, id).await?;
    let Some(child) = paused(run, id) else { return Some(stop) };
    signal(run, child, &RunResult::new(RunStop::Aborted));
    Some(RunStop::Aborted)
}

/// A background child that is not running, if it has not reported.
fn paused(run: &RunContext, id: ChildId) -> Option<ChildRef> {
    run.thread(|thread| {
        let spawn = thread.children.get(&id).filter(|spawn| spawn.background)?;
        Some(ChildRef { id, name: spawn.name.clone() })
    })
}
