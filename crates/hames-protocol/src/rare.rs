use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures_util::task::AtomicWaker;

/// A future that seldom wakes, watched at the cost of one atomic load. Polling a token or a timer takes several
/// locked instructions, for every delta.
pub(crate) struct Rare<F> {
    future: Pin<Box<F>>,
    signal: Arc<Signal>,
    task: Waker,
}

struct Signal {
    woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

impl<F: Future> Rare<F> {
    pub(crate) fn new(future: F) -> Self {
        Self {
            future: Box::pin(future),
            signal: Arc::new(Signal { woken: AtomicBool::new(true), task: AtomicWaker::new() }),
            task: Waker::noop().clone(),
        }
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<F::Output> {
        if self.task.will_wake(cx.waker()) && !self.signal.woken.load(Ordering::SeqCst) {
            return Poll::Pending;
        }
        self.task.clone_from(cx.waker());
        self.signal.task.register(cx.waker());
        self.signal.woken.store(false, Ordering::SeqCst);
        let waker = Waker::from(self.signal.clone());
        self.future.as_mut().poll(&mut Context::from_waker(&waker))
    }
}
