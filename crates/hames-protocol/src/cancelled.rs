use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Wake, Waker},
};

use futures_util::task::AtomicWaker;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// Watches a token at the cost of one atomic load. Polling the token itself takes two locks, for every delta.
pub(crate) struct Cancelled {
    future: Pin<Box<WaitForCancellationFutureOwned>>,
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

impl Cancelled {
    pub(crate) fn new(token: &CancellationToken) -> Self {
        Self {
            future: Box::pin(token.clone().cancelled_owned()),
            signal: Arc::new(Signal { woken: AtomicBool::new(true), task: AtomicWaker::new() }),
            task: Waker::noop().clone(),
        }
    }

    /// Whether the token has fired. If not, the task is woken when it does.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> bool {
        if self.task.will_wake(cx.waker()) && !self.signal.woken.load(Ordering::SeqCst) {
            return false;
        }
        self.task.clone_from(cx.waker());
        self.signal.task.register(cx.waker());
        self.signal.woken.store(false, Ordering::SeqCst);
        let waker = Waker::from(self.signal.clone());
        self.future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready()
    }
}
