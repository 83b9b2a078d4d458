//! Adapters that answer a failed attempt with another.

use std::{
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use tokio::time::sleep;

use crate::{
    adapter::Adapter,
    error::{Error, ErrorKind},
    event::Event,
    info::ModelInfo,
    request::Request,
    stop::StopReason,
    stream::{EventStream, Pull},
};

/// When and how often to send a request again. Only [retryable](Error::retryable) errors are retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPolicy {
    /// How many attempts to make in all. Defaults to 4.
    pub max_attempts: u32,
    /// The first wait, which doubles each time, less up to a quarter at random. Defaults to half a second.
    pub initial_delay: Duration,
    /// Where the doubling ends. A provider's own hint may be longer. Defaults to 8 seconds.
    pub max_delay: Duration,
    /// The most waiting for one reply. A wait that would pass it fails at once instead. Defaults to 2 minutes.
    pub max_wait: Duration,
    /// Whether to retry a reply that has begun, with [`Event::Restart`]. Defaults to `true`;
    /// turn it off for a surface that cannot unsend text.
    pub after_output: bool,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_attempts: 4,
            initial_delay: Duration::from_millis(500),
            max_delay: Duration::from_secs(8),
            max_wait: Duration::from_secs(120),
            after_output: true,
        }
    }
}

impl RetryPolicy {
    /// One attempt only.
    pub fn none() -> Self {
        Self { max_attempts: 1, ..Self::default() }
    }

    fn backoff(&self, failures: u32) -> Duration {
        let full = self.initial_delay.saturating_mul(2u32.saturating_pow(failures - 1));
        let full = full.min(self.max_delay);
        full - (full / 4).mul_f64(fastrand::f64())
    }
}

/// Sends a request to the same adapter again when an attempt fails in a way that may pass.
///
/// Failed attempts count in [`Stop::usage`](crate::Stop::usage). Cancelling the request ends a wait at once.
#[derive(Debug)]
pub struct Retry<A> {
    inner: Arc<A>,
    policy: RetryPolicy,
}

impl<A> Retry<A> {
    /// Wraps `inner`.
    pub fn new(inner: A, policy: RetryPolicy) -> Self {
        Self { inner: Arc::new(inner), policy }
    }

    /// The wrapped adapter.
    pub fn inner(&self) -> &A {
        &self.inner
    }
}

impl<A> Clone for Retry<A> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), policy: self.policy }
    }
}

impl<A: Adapter> Adapter for Retry<A> {
    fn stream(&self, request: Request) -> EventStream {
        let (inner, policy) = (self.inner.clone(), self.policy);
        let (mut failures, mut waited) = (0, Duration::ZERO);
        attempts(&*self.inner, request, policy.after_output, move |error| {
            failures += 1;
            let wait = error.retry_after.unwrap_or_else(|| policy.backoff(failures));
            waited = waited.saturating_add(wait);
            let again =
                error.retryable && failures < policy.max_attempts && waited <= policy.max_wait;
            again.then(|| (inner.clone() as Arc<dyn Adapter>, wait))
        })
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        self.inner.prepare()
    }
}

/// Tries other models, in order, when one cannot serve a request.
///
/// An invalid or oversized request is the caller's to fix, so it is not passed on. If every model fails, the
/// error is the last one's.
#[derive(Clone, Debug)]
pub struct Fallback {
    first: Arc<dyn Adapter>,
    others: Vec<Arc<dyn Adapter>>,
    when: fn(&Error) -> bool,
    after_output: bool,
}

impl Fallback {
    /// Starts with the preferred model.
    pub fn new(first: impl Adapter) -> Self {
        let when = |error: &Error| {
            // A 403 or 404 is the refusal of one route, such as its moderation, and no fault in the request.
            error.retryable
                || matches!(error.status, Some(403 | 404))
                || !matches!(error.kind, ErrorKind::InvalidRequest | ErrorKind::ContextOverflow)
        };
        Self { first: Arc::new(first), others: Vec::new(), when, after_output: true }
    }

    /// Adds the model to try next.
    #[must_use]
    pub fn or(mut self, next: impl Adapter) -> Self {
        self.others.push(Arc::new(next));
        self
    }

    /// Moves on after exactly the errors for which `moves_on` is true.
    #[must_use]
    pub fn when(mut self, moves_on: fn(&Error) -> bool) -> Self {
        self.when = moves_on;
        self
    }

    /// Whether to move on from a reply that has begun, as in [`RetryPolicy::after_output`].
    #[must_use]
    pub fn after_output(mut self, allowed: bool) -> Self {
        self.after_output = allowed;
        self
    }
}

impl Adapter for Fallback {
    fn stream(&self, request: Request) -> EventStream {
        let (mut others, when) = (self.others.clone().into_iter(), self.when);
        attempts(&*self.first, request, self.after_output, move |error| {
            let next = others.next().filter(|_| when(error))?;
            Some((next, Duration::ZERO))
        })
    }

    /// The first model's name and price, with limits that all the models meet.
    fn info(&self) -> ModelInfo {
        let mut info = self.first.info();
        let all = &mut info.capabilities;
        for other in self.others.iter().map(|other| other.info().capabilities) {
            all.context_window = all.context_window.min(other.context_window);
            all.max_output_tokens = all.max_output_tokens.min(other.max_output_tokens);
            all.max_request_bytes = all.max_request_bytes.min(other.max_request_bytes);
            all.max_images = all.max_images.min(other.max_images);
            all.vision &= other.vision;
            all.reasoning &= other.reasoning;
            all.audio &= other.audio;
            all.video &= other.video;
        }
        info
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        let all = [&self.first].into_iter().chain(&self.others).map(Adapter::prepare);
        let all = join_all(all);
        Box::pin(async { _ = all.await })
    }
}

/// Runs attempts into one emitter. After a failure, `next` names the adapter to try and how long to wait first.
fn attempts(
    first: &dyn Adapter,
    mut request: Request,
    after_output: bool,
    mut next: impl FnMut(&Error) -> Option<(Arc<dyn Adapter>, Duration)> + Send + 'static,
) -> EventStream {
    attempt(first, &request).or_else(move |out| {
        let failure = out.failure().filter(|_| after_output || !out.has_output());
        let error = Box::new(failure?.clone());
        let (adapter, wait) = next(&error)?;
        out.reopen();
        out.forward(Event::Retrying { error, wait });
        request.messages.remove_seals(out.refused_seals());
        Some(later(adapter, request.clone(), wait))
    })
}

fn attempt(adapter: &dyn Adapter, request: &Request) -> EventStream {
    adapter.stream(request.clone()).abort_on(&request.cancel).made_by(|| adapter.info())
}

/// An attempt that starts after a wait.
fn later(adapter: Arc<dyn Adapter>, request: Request, wait: Duration) -> Pull {
    let mut waiting = Box::pin(request.cancel.clone().run_until_cancelled_owned(sleep(wait)));
    let mut running: Option<Pull> = None;
    Box::new(move |cx, out| {
        if let Some(pull) = &mut running {
            return pull(cx, out);
        }
        if ready!(waiting.as_mut().poll(cx)).is_some() {
            running = attempt(&*adapter, &request).continue_in(out);
        }
        if running.is_none() {
            out.stop(StopReason::Aborted);
        }
        Poll::Ready(())
    })
}
