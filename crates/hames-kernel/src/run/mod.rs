//! A run: the task that takes a session forward, and the caller's end of it.

mod assemble;
mod batch;
mod budget;
pub(crate) mod children;
mod context;
mod control;
mod dispatch;
mod fit;
mod gate;
mod lifecycle;
mod model;
pub(crate) mod nested;
mod prepare;
mod queue;
mod rounds;
mod strays;

use std::{
    pin::Pin,
    task::{Context, Poll},
};

pub use context::RunContext;
pub use control::RunHandle;
use futures_util::{Stream, StreamExt, future::BoxFuture};
use queue::Reader;
pub(crate) use strays::Strays;
use tokio::task::JoinHandle;
use tracing::Span;

use crate::{Agent, Input, RunEvent, RunResult, RunStop, Session};

/// One run of an agent: a stream of [`RunEvent`]s that can be awaited for its [`RunResult`].
///
/// It starts, in a task of its own, when first polled, and keeps at most 128 events ahead of its reader. Dropping it
/// aborts it; the session is then settled in the background, and its next run waits for that.
#[derive(Debug)]
#[must_use = "a run does nothing until it is polled, awaited or detached"]
pub struct Run {
    start: Option<Box<(Session, Input, Span)>>,
    task: Option<JoinHandle<RunResult>>,
    handle: RunHandle,
    events: Reader,
}

impl Run {
    pub(crate) fn new(agent: &Agent, session: &Session, input: Input) -> Self {
        let handle = RunHandle::new(agent, Default::default());
        Self {
            start: Some(Box::new((session.clone(), input, Span::current()))),
            task: None,
            handle,
            events: Reader::new(),
        }
    }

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
        self.events.queue.mute();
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
        if let Some(start) = self.start.take() {
            let (session, input, caller) = *start;
            // The span that polls it is its parent; failing that, the one that made it.
            let _parent = Span::current().is_none().then(|| caller.entered());
            let run =
                lifecycle::root(session, input, self.handle.clone(), self.events.queue.clone());
            self.task = Some(tokio::spawn(run));
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.events.queue.mute();
        self.handle.abort();
        if self.start.is_some() {
            self.handle.0.close();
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
