//! A run whose answer is a Rust value.

mod answer;
mod extract;
mod format;
mod json_prefix;
mod partial;

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use answer::Answer;
pub use extract::{Extract, ExtractError};
pub use format::{AnswerBy, FINAL_ANSWER};
use futures_util::{Stream, StreamExt, future::BoxFuture};
use hames_kernel::{Agent, Input, Run, RunEvent, RunHandle, RunResult, RunStop, Session};
use partial::Partial;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Asks runs for a `T`. [`RunTyped::run_typed`] does so with the default settings.
///
/// A model with no tools answers by the provider's structured output. One with tools gets one more,
/// [`FINAL_ANSWER`], whose input is the `T`. To resume a run, ask for the `T` again.
pub struct Typed<T> {
    by: AnswerBy,
    retries: u32,
    answer: PhantomData<fn() -> T>,
}

impl<T: JsonSchema + DeserializeOwned + Send + 'static> Typed<T> {
    /// The default settings.
    pub fn new() -> Self {
        Self { by: AnswerBy::Auto, retries: 3, answer: PhantomData }
    }

    /// How the model gives its answer. Defaults to [`AnswerBy::Auto`].
    #[must_use]
    pub fn by(self, by: AnswerBy) -> Self {
        Self { by, ..self }
    }

    /// How many refused or missing answers a run sends back. The next ends it with
    /// [`RunStop::ResultUnavailable`]. Defaults to 3.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Like [`Agent::run`].
    pub fn run(&self, agent: &Agent, session: &Session, input: impl Into<Input>) -> TypedRun<T> {
        let (input, answer) = answer::ask(input.into(), self.by, self.retries, session);
        TypedRun { run: agent.run(session, input), answer, partial: Partial::default() }
    }
}

impl<T: JsonSchema + DeserializeOwned + Send + 'static> Default for Typed<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Typed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Typed").field("by", &self.by).field("retries", &self.retries).finish()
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
    answer: Arc<Answer<T>>,
    partial: Partial,
}

impl<T> TypedRun<T> {
    /// A handle to steer or abort it with.
    pub fn handle(&self) -> RunHandle {
        self.run.handle()
    }

    /// The next event, or `None` after `RunEnd`.
    pub async fn next(&mut self) -> Option<RunEvent> {
        StreamExt::next(self).await
    }

    /// The answer as far as the events so far have written it, not yet validated.
    ///
    /// Strings, lists and objects grow; a number appears once it is whole. A new attempt starts from nothing.
    /// The value is built in place, so asking after every event takes time linear in the answer's size.
    pub fn partial(&mut self) -> Option<&Value> {
        let value = self.partial.value()?;
        if self.answer.is_wrapped { value.get("value") } else { Some(value) }
    }

    /// Skips events until more of the answer is written, and gives the [`partial`](Self::partial) answer. `None`
    /// once the run has ended.
    pub async fn next_partial(&mut self) -> Option<&Value> {
        loop {
            let event = self.run.next().await?;
            if self.observe(&event) && self.partial().is_some() {
                return self.partial();
            }
        }
    }

    fn observe(&mut self, event: &RunEvent) -> bool {
        self.partial.observe(event, self.answer.format.expects_text())
    }

    /// Skips the remaining events and waits for the result. Awaiting the run does the same.
    pub async fn finish(self) -> TypedResult<T> {
        let mut run = self.run.await;
        let mut value = self.answer.take();
        if value.is_none() && run.stop == RunStop::Completed {
            match self.answer.recall().await {
                Ok(None) if self.answer.format.expects_text() => {
                    value = self.answer.parse(&run.text()).ok()
                }
                Ok(earlier) => value = earlier,
                Err(error) => run.stop = RunStop::StoreFailed { message: error.to_string() },
            }
        }
        let rejection = self.answer.rejection.lock().take().filter(|_| value.is_none());
        TypedResult { value, rejection, run }
    }
}

impl<T> Stream for TypedRun<T> {
    type Item = RunEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        let event = ready!(self.run.poll_next_unpin(cx));
        Poll::Ready(event.inspect(|event| _ = self.observe(event)))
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
    /// If there is no answer, what the model was told about its last attempt at one.
    pub rejection: Option<String>,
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
