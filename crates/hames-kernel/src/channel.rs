//! The channel from a run to its consumer.
//!
//! A sender adds first and waits for room afterwards, so a run that is being aborted can end without a consumer.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_channel::mpsc;
use futures_util::{Stream, StreamExt};
use hames_protocol::run::RunEvent;
use tokio::{sync::Notify, task::yield_now};

/// With the event that the consumer is handling, a run is at most 128 ahead.
const CAPACITY: usize = 127;
/// After how many waits the receiver looks for a burst again.
const BURST_CHECK: u8 = 64;

#[derive(Clone, Debug)]
pub(crate) struct Sender(mpsc::UnboundedSender<RunEvent>, Arc<Notify>);

pub(crate) struct Receiver {
    events: mpsc::UnboundedReceiver<RunEvent>,
    /// Tells the senders that there is room again.
    drained: Arc<Notify>,
    /// How often it has waited since events last came in a burst.
    waits: u8,
    yielding: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.events.fmt(f)
    }
}

pub(crate) fn channel() -> (Sender, Receiver) {
    let ((sender, events), drained) = (mpsc::unbounded(), Arc::<Notify>::default());
    (Sender(sender, drained.clone()), Receiver { events, drained, waits: 1, yielding: None })
}

impl Sender {
    pub(crate) fn push(&self, event: RunEvent) {
        _ = self.0.unbounded_send(event);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= CAPACITY && !self.0.is_closed()
    }

    /// Waits until the consumer has caught up, or has gone.
    pub(crate) async fn room(&self) {
        loop {
            let drained = self.1.notified();
            if !self.is_full() {
                return;
            }
            drained.await;
        }
    }
}

impl Receiver {
    /// In a burst it yields to the runtime, which costs less than a wake-up for each event and waits for no timer.
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        if self.queued() == 0 && self.waits.is_multiple_of(BURST_CHECK) {
            let yielding = self.yielding.get_or_insert_with(|| Box::pin(yield_now()));
            ready!(yielding.as_mut().poll(cx));
        }
        let (yielded, queued) = (self.yielding.take().is_some(), self.queued());
        if yielded || queued == 0 {
            self.waits = if queued > 1 { 0 } else { self.waits.wrapping_add(1) };
        }
        let event = ready!(self.events.poll_next_unpin(cx));
        if self.queued() == CAPACITY - 1 {
            self.drained.notify_waiters();
        }
        if matches!(event, Some(RunEvent::RunEnd { .. })) {
            self.close();
        }
        Poll::Ready(event)
    }

    fn queued(&self) -> usize {
        self.events.size_hint().0
    }

    /// Discards what is queued and all that is sent later.
    pub(crate) fn close(&mut self) {
        self.events.close();
        while self.events.try_recv().is_ok() {}
        self.drained.notify_waiters();
    }
}
