//! A run whose answer is a Rust value.

mod answer;

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

pub use answer::FINAL_ANSWER;
use answer::Sheet;
use futures_util::{Stream, future::BoxFuture};
use hames_kernel::{Agent, Input, Run, RunEvent, RunHandle, RunResult, RunStop, Session};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

/// Asks runs for a `T`. [`RunTyped::run_typed`] does so with the default settings.
///
/// The model keeps its tools and gets one more, [`FINAL_ANSWER`], whose input is the `T`. It is never forced to
/// call it, so this works with every provider and with reasoning. To resume a run, ask for the `T` again.
pub struct Typed<T> {
    retries: u32,
    answer: PhantomData<fn() -> T>,
}

impl<T: JsonSchema + DeserializeOwned + Send + 'static> Typed<T> {
    /// The default settings.
    pub fn new() -> Self {
        Self { retries: 3, answer: PhantomData }
    }

    /// How many refused or missing answers a run sends back. The next ends it with
    /// [`RunStop::ResultUnavailable`]. Defaults to 3.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Like [`Agent::run`].
    pub fn run(&self, agent: &Agent, session: &Session, input: impl Into<Input>) -> TypedRun<T> {
        let (input, sheet) = answer::ask(input.into(), self.retries, session);
        TypedRun { run: agent.run(session, input), sheet }
    }
}

impl<T: JsonSchema + DeserializeOwned + Send + 'static> Default for Typed<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Typed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Typed").field("retries", &self.retries).finish()
    }
}

/// Gives [`Agent`] its `run_typed`.
pub trait RunTyped {
    /// Like [`Agent::run`], for an answer of type `T`. See [`Typed`].
    fn run_typed<T>(&self, session: &Session, input: impl Into<Input>) -> TypedRun<T>
    where
        T: JsonSchema + DeserializeOwned + Send + 'static;
}

impl RunTyped for Agent {
    fn run_typed<T>(&self, session: &Session, input: impl Into<Input>) -> TypedRun<T>
    where
        T: JsonSchema + DeserializeOwned + Send + 'static,
    {
        Typed::new().run(self, session, input)
    }
}

/// A [`Run`] that is awaited for a [`TypedResult`]. It streams the same events.
#[derive(Debug)]
#[must_use = "a run does nothing until it is polled or awaited"]
pub struct TypedRun<T> {
    run: Run,
    sheet: Arc<Sheet<T>>,
}

impl<T> TypedRun<T> {
    /// A handle to steer or abort it with.
    pub fn handle(&self) -> RunHandle {
        self.run.handle()
    }

    /// The next event, or `None` after `RunEnd`.
    pub async fn next(&mut self) -> Option<RunEvent> {
        self.run.next().await
    }

    /// Skips the remaining events and waits for the result. Awaiting the run does the same.
    pub async fn finish(self) -> TypedResult<T> {
        let mut run = self.run.await;
        let mut value = self.sheet.take();
        if value.is_none() && run.stop == RunStop::Completed {
            match self.sheet.recall().await {
                Ok(earlier) => value = earlier,
                Err(error) => run.stop = RunStop::StoreFailed { message: error.to_string() },
            }
        }
        TypedResult { value, run }
    }
}

impl<T> Stream for TypedRun<T> {
    type Item = RunEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        Pin::new(&mut self.run).poll_next(cx)
    }
}

impl<T: Send + 'static> IntoFuture for TypedRun<T> {
    type Output = TypedResult<T>;
    type IntoFuture = BoxFuture<'static, TypedResult<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.finish())
    }
}

/// How a typed run ended.
#[derive(Clone, Debug, PartialEq)]
#[must_use = "`answer` says whether there is one"]
#[non_exhaustive]
pub struct TypedResult<T> {
    /// The answer that this run, or the one that it resumed, accepted.
    pub value: Option<T>,
    /// Its stop, usage and pending calls.
    pub run: RunResult,
}

impl<T> TypedResult<T> {
    /// The answer if the run completed with one; otherwise why it did not.
    pub fn answer(self) -> Result<T, RunStop> {
        match self.run.stop {
            RunStop::Completed => self.value.ok_or(RunStop::ResultUnavailable),
            stop => Err(stop),
        }
    }
}
