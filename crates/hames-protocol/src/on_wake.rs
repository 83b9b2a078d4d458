//! Polling a token or a timer only once it has woken.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
};

use parking_lot::Mutex;

/// How often any of them has woken. With thousands of sessions this is in the CPU's cache, and a `Signal` is not.
static WAKES: AtomicU64 = AtomicU64::new(0);

/// A future that is watched at the cost of one atomic load. Polling it would take several locks, for every delta.
pub(crate) struct OnWake<F> {
    future: Pin<Box<F>>,
    signal: Arc<Signal>,
    /// Who polled it last, unless it was ready.
    task: Option<Waker>,
    /// [`WAKES`], as it was before `signal` was last read.
    wakes: u64,
}

struct Signal {
    woken: AtomicBool,
    /// Never taken, so that a late wake-up cannot use up a newer registration.
    task: Mutex<Waker>,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        WAKES.fetch_add(1, SeqCst);
        let task = self.task.lock().clone();
        task.wake();
    }
}

impl<F: Future> OnWake<F> {
    pub(crate) fn new(future: F) -> Self {
        let signal = Signal { woken: false.into(), task: Waker::noop().clone().into() };
        Self { future: Box::pin(future), signal: signal.into(), task: None, wakes: 0 }
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<F::Output> {
        let before = std::mem::replace(&mut self.wakes, WAKES.load(SeqCst));
        let is_watched = self.task.as_ref().is_some_and(|task| task.will_wake(cx.waker()));
        if is_watched && (before == self.wakes || !self.signal.woken.load(SeqCst)) {
            return Poll::Pending;
        }
        self.signal.task.lock().clone_from(cx.waker());
        self.signal.woken.store(false, SeqCst);
        let waker = Waker::from(self.signal.clone());
        let polled = self.future.as_mut().poll(&mut Context::from_waker(&waker));
        self.task = polled.is_pending().then(|| cx.waker().clone());
        polled
    }
}
