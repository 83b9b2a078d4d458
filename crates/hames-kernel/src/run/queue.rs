//! The channel from a run to its reader.
//!
//! A writer adds first and waits for room afterwards, so a run that is being aborted can end without a reader.

use std::{
    collections::VecDeque,
    fmt,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker, ready},
};

use tokio::{sync::Notify, task::yield_now};

use crate::{RunEvent, guard::lock};

const CAPACITY: usize = 64;
/// How often a reader that is not in a burst checks for one.
const PROBE: u8 = 64;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    drained: Notify,
}

/// The reading end.
pub(crate) struct Reader {
    pub(crate) queue: Arc<Queue>,
    taken: VecDeque<RunEvent>,
    /// Waits since the last sign that events come faster than one to a wake-up.
    waits: u8,
    yielding: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
}

impl Reader {
    pub(crate) fn new() -> Self {
        Self { queue: Arc::default(), taken: VecDeque::new(), waits: 1, yielding: None }
    }

    /// While events pour in, going to the back of the runtime's queue is far cheaper than being woken for each.
    /// That waits for no timer and no count: with nothing else to run, the reader is polled again at once.
    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<RunEvent>> {
        if let Some(event) = self.taken.pop_front() {
            return Poll::Ready(Some(event));
        }
        if self.waits.is_multiple_of(PROBE) {
            ready!(self.yielding.get_or_insert_with(|| Box::pin(yield_now())).as_mut().poll(cx));
        }
        let yielded = self.yielding.take().is_some();
        let first = self.queue.poll_take(cx, &mut self.taken);
        self.waits = if yielded && !self.taken.is_empty() { 0 } else { self.waits.wrapping_add(1) };
        first
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader({} events taken)", self.taken.len())
    }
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

    /// Takes the first event, and swaps any others into the empty `rest`.
    fn poll_take(&self, cx: &Context<'_>, rest: &mut VecDeque<RunEvent>) -> Poll<Option<RunEvent>> {
        let mut state = lock(&self.state);
        let was_full = state.events.len() >= CAPACITY;
        let first = state.events.pop_front();
        if first.is_none() && !state.closed {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        // A lone event, the usual case, then touches one buffer and not two in turn.
        if !state.events.is_empty() {
            std::mem::swap(&mut state.events, rest);
        }
        drop(state);
        if was_full {
            self.drained.notify_waiters();
        }
        Poll::Ready(first)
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
