//! The channel from a run to its reader.
//!
//! A writer adds first and waits for room afterwards, so a run that is being aborted can end without a reader.

use std::{
    collections::VecDeque,
    sync::Mutex,
    task::{Context, Poll, Waker},
};

use tokio::sync::Notify;

use crate::{RunEvent, guard::lock};

const CAPACITY: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    drained: Notify,
}

#[derive(Debug, Default)]
struct State {
    events: VecDeque<RunEvent>,
    reader: Option<Waker>,
    closed: bool,
}

impl Queue {
    /// Adds an event, and says whether the queue is now full.
    pub(crate) fn push(&self, event: RunEvent) -> bool {
        let mut state = lock(&self.state);
        if !state.closed {
            state.events.push_back(event);
        }
        let (full, reader) = (state.events.len() >= CAPACITY, state.reader.take());
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
        full
    }

    pub(crate) fn is_full(&self) -> bool {
        lock(&self.state).events.len() >= CAPACITY
    }

    pub(crate) async fn room(&self) {
        loop {
            let drained = self.drained.notified();
            if !self.is_full() {
                return;
            }
            drained.await;
        }
    }

    /// Swaps all that is queued into the empty `taken`, which stays empty only at the end.
    pub(crate) fn poll_take(&self, cx: &Context<'_>, taken: &mut VecDeque<RunEvent>) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.events.is_empty() && !state.closed {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        std::mem::swap(&mut state.events, taken);
        drop(state);
        if taken.len() >= CAPACITY {
            self.drained.notify_waiters();
        }
        Poll::Ready(())
    }

    /// Nothing more is written.
    pub(crate) fn close(&self) {
        let reader = {
            let mut state = lock(&self.state);
            state.closed = true;
            state.reader.take()
        };
        reader.into_iter().for_each(Waker::wake);
    }

    /// Nothing more is read.
    pub(crate) fn mute(&self) {
        *lock(&self.state) = State { closed: true, ..State::default() };
        self.drained.notify_waiters();
    }
}
