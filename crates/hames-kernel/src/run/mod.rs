//! A run: the task that takes a session forward, and the caller's end of it.

mod agent_loop;
mod decide;
mod lifecycle;
mod opening;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, future::BoxFuture};
use hames_protocol::run::{RunEvent, RunResult, RunStop};
use hames_session::{Session, Writer};
use opening::Opening;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;
use tracing::Span;

use crate::{
    agent::{
        builder::Agent,
        context::{RunContext, Scope},
        handle::RunHandle,
        input::Input,
    },
    budget::Account,
    channel::{Receiver, Sender, channel},
};

impl Agent {
    /// Takes `session` forward from a prompt or an [`Input`]. Nothing happens until the run is polled or detached.
    pub fn run(&self, session: &Session, input: impl Into<Input>) -> Run {
        let (sender, events) = channel();
        let start = Some(Box::new((session.clone(), input.into(), sender, Span::current())));
        let handle = RunHandle::new(self, Default::default(), Default::default());
        Run { start, task: None, handle, events }
    }
}

/// One run of an agent: a stream of [`RunEvent`]s that can be awaited for its [`RunResult`].
///
/// It starts, in a task of its own, when first polled, and keeps at most 128 events ahead of its consumer. Dropping it
/// aborts it; the session is then settled in the background, and its next run waits for that.
#[derive(Debug)]
#[must_use = "a run does nothing until it is polled, awaited or detached"]
pub struct Run {
    start: Option<Box<(Session, Input, Sender, Span)>>,
    task: Option<JoinHandle<RunResult>>,
    handle: RunHandle,
    events: Receiver,
}

impl Run {
    /// A handle to steer or abort it with.
    pub fn handle(&self) -> RunHandle {
        self.handle.clone()
    }

    /// The next event, or `None` after `RunEnd`.
    pub async fn next(&mut self) -> Option<RunEvent> {
        StreamExt::next(self).await
    }

    /// Skips the remaining events and waits for the result. Awaiting the run does the same.
    pub async fn finish(mut self) -> RunResult {
        self.events.close();
        self.launch();
        let result = match self.task.take() {
            Some(task) => task.await.ok(),
            None => None,
        };
        // The task has no result only if the runtime is shutting down.
        result.unwrap_or_else(|| RunResult::new(RunStop::Aborted))
    }

    /// Lets it go on unwatched. Hooks still see its events, and its handles still work.
    pub fn detach(self) -> JoinHandle<RunResult> {
        tokio::spawn(self.finish())
    }

    fn launch(&mut self) {
        let Some(start) = self.start.take() else { return };
        let (session, mut input, events, caller) = *start;
        let opening = Opening::take(&mut input);
        let run = RunContext(Arc::new(Scope {
            writer: Writer::from(&session),
            handle: self.handle.clone(),
            events,
            // The scheduler lasts as long as the session, because a thread can outlast its run.
            scheduler: Writer::from(&session).attachment(),
            account: Account::new(input.limits.unwrap_or(self.handle.0.agent.0.limits), None),
            input,
            parent: None,
            cancel: self.handle.0.aborted.child_token(),
            tasks: TaskTracker::new(),
            run_child: lifecycle::child,
        }));
        // The span that polls the run is its parent; failing that, the one that made it.
        let _parent = Span::current().is_none().then(|| caller.entered());
        self.task = Some(tokio::spawn(lifecycle::root(run, opening)));
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.events.close();
        self.handle.abort();
        if self.start.is_some() {
            self.handle.close();
        }
    }
}

impl Stream for Run {
    type Item = RunEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        self.launch();
        self.events.poll_next(cx)
    }
}

impl IntoFuture for Run {
    type Output = RunResult;
    type IntoFuture = BoxFuture<'static, RunResult>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.finish())
    }
}
