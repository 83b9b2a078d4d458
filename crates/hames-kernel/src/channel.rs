//! The channel from a run to its consumer.
//!
//! A sender adds first and waits for room afterwards, so a run that is being aborted can end without a consumer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll, ready},
};

use hames_protocol::run::RunEvent;
use tokio::sync::{Notify, mpsc};

/// With the event that the consumer is handling, a run is at most 128 ahead.
const CAPACITY: usize = 127;

#[derive(Clone, Debug)]
pub(crate) struct Sender(mpsc::UnboundedSender<RunEvent>, Arc<Backlog>);

#[derive(Debug)]
pub(crate) struct Receiver(mpsc::UnboundedReceiver<RunEvent>, Arc<Backlog>);

#[derive(Debug, Default)]
struct Backlog {
    len: AtomicUsize,
    drained: Notify,
}

pub(crate) fn channel() -> (Sender, Receiver) {
    let ((sender, receiver), backlog) = (mpsc::unbounded_channel(), Arc::<Backlog>::default());
    (Sender(sender, backlog.clone()), Receiver(receiver, backlog))
}

impl Sender {
    pub(crate) fn push(&self, event: RunEvent) {
        self.1.len.fetch_add(1, SeqCst);
        _ = self.0.send(event);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.1.len.load(SeqCst) >= CAPACITY && !self.0.is_closed()
    }

    /// Waits until the consumer has caught up, or has gone.
    pub(crate) async fn room(&self) {
        loop {
            let drained = self.1.drained.notified();
            if !self.is_full() {
                return;
            }
            drained.await;
        }
    }
}

impl Receiver {
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        let event = ready!(self.0.poll_recv(cx));
        if self.1.len.fetch_sub(1, SeqCst) == CAPACITY {
            self.1.drained.notify_waiters();
        }
        if matches!(event, Some(RunEvent::RunEnd { .. })) {
            self.close();
        }
        Poll::Ready(event)
    }

    /// Discards what is queued and all that is sent later.
    pub(crate) fn close(&mut self) {
        self.0.close();
        while self.0.try_recv().is_ok() {}
        self.1.drained.notify_waiters();
    }
}
