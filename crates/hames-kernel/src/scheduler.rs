//! Keeps unsafe calls apart, across all the agents and nested calls of a session.
//!
//! A safe call holds one permit of a fair semaphore, and an unsafe call holds them all. What an unsafe call starts
//! runs within its exclusion, on a semaphore of its own.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{Instant, sleep_until},
};

const ALL: u32 = 1 << 24;
/// How long orphaned work is waited for, so that a thread that hangs cannot hang the run.
const PATIENCE: Duration = Duration::from_secs(60);

/// Clones share it.
#[derive(Clone, Debug)]
pub(crate) struct Scheduler {
    permits: Arc<Semaphore>,
    orphans: watch::Sender<Vec<Orphan>>,
    /// The unsafe call that this scheduler is within, and the scheduler to use once that call is over.
    within: Option<(Weak<Permit>, Arc<Self>)>,
}

/// Work that has outlasted its call, as a thread does.
#[derive(Debug)]
struct Orphan {
    tool: String,
    exclusive: bool,
    permit: Weak<Permit>,
    deadline: Instant,
}

/// A call's right to run. The call counts as running until the last reference is dropped.
#[derive(Debug)]
pub(crate) struct Permit {
    scheduler: Scheduler,
    pub(crate) exclusive: bool,
    /// The permits, and how many waits they are released for.
    held: Mutex<(Option<OwnedSemaphorePermit>, usize)>,
    _within: Option<Arc<Self>>,
}

impl Default for Scheduler {
    fn default() -> Self {
        let permits = Arc::new(Semaphore::new(ALL as usize));
        Self { permits, orphans: watch::Sender::default(), within: None }
    }
}

impl Scheduler {
    /// Waits until a call may run, or says why it cannot.
    pub(crate) async fn acquire(&self, exclusive: bool) -> Result<Arc<Permit>, String> {
        let mut scheduler = self;
        let within = loop {
            let Some((call, outer)) = &scheduler.within else { break None };
            match call.upgrade() {
                Some(call) => break Some(call),
                None => scheduler = outer,
            }
        };
        let held = Mutex::new((scheduler.take(exclusive).await?, 0));
        Ok(Arc::new(Permit { scheduler: scheduler.clone(), exclusive, held, _within: within }))
    }

    /// The scheduler for the nested calls and children of the call that has `permit`.
    pub(crate) fn nested(&self, permit: Option<&Arc<Permit>>) -> Self {
        let Some(permit) = permit.filter(|permit| permit.exclusive) else { return self.clone() };
        Self { within: Some((Arc::downgrade(permit), self.clone().into())), ..Self::default() }
    }

    /// The unsafe calls that this scheduler is within and `outer` is not, innermost first.
    pub(crate) fn unsafe_calls_below(&self, outer: &Self) -> Vec<Arc<Permit>> {
        let chain = std::iter::successors(Some(self), |it| Some(&it.within.as_ref()?.1));
        let below = chain.take_while(|it| !Arc::ptr_eq(&it.permits, &outer.permits));
        below.filter_map(|it| it.within.as_ref()?.0.upgrade()).collect()
    }

    async fn take(&self, exclusive: bool) -> Result<Option<OwnedSemaphorePermit>, String> {
        tokio::select! {
            biased;
            held = self.permits.clone().acquire_many_owned(share(exclusive)) => Ok(held.ok()),
            tool = self.overdue(exclusive) => Err(format!("an earlier call to `{tool}` is still running")),
        }
    }

    /// Waits until orphaned work that is in a call's way passes its deadline, and returns its tool.
    async fn overdue(&self, exclusive: bool) -> String {
        let mut orphans = self.orphans.subscribe();
        loop {
            let blocks = |it: &&Orphan| it.permit.strong_count() > 0 && (exclusive || it.exclusive);
            let first = |it: &Orphan| (it.tool.clone(), it.deadline);
            let first = orphans.borrow_and_update().iter().find(blocks).map(first);
            match first {
                Some((tool, deadline)) if deadline <= Instant::now() => return tool,
                Some((_, deadline)) => Box::pin(sleep_until(deadline)).await,
                None => _ = orphans.changed().await,
            }
        }
    }
}

impl Permit {
    /// Ends the call to `tool`. Any work that still has this permit is orphaned.
    pub(crate) fn end(self: Arc<Self>, tool: &str) {
        if Arc::strong_count(&self) > 1 {
            let (tool, permit, deadline) =
                (tool.into(), Arc::downgrade(&self), Instant::now() + PATIENCE);
            self.scheduler.orphans.send_modify(|orphans| {
                orphans.retain(|orphan| orphan.permit.strong_count() > 0);
                orphans.push(Orphan { tool, exclusive: self.exclusive, permit, deadline });
            });
        }
    }
}

fn share(exclusive: bool) -> u32 {
    if exclusive { ALL } else { 1 }
}

/// Waits for other calls with these permits released, innermost first, and then takes them back.
pub(crate) async fn released_for<T>(
    permits: impl IntoIterator<Item = Arc<Permit>>,
    wait: impl Future<Output = T>,
) -> T {
    let mut released: Vec<_> = permits.into_iter().map(Released::new).collect();
    let output = wait.await;
    while let Some(permit) = released.pop().map(|it| it.0.clone()) {
        if matches!(*permit.held.lock(), (None, 0)) {
            // Past the deadline of orphaned work, the call goes on without its permit.
            let taken = permit.scheduler.take(permit.exclusive).await.ok().flatten();
            let mut held = permit.held.lock();
            held.0 = held.0.take().or(taken).filter(|_| held.1 == 0);
        }
    }
    output
}

/// One wait. Dropping the last takes the permit back if it is free, which is all that an abandoned wait can do.
struct Released(Arc<Permit>);

impl Released {
    fn new(permit: Arc<Permit>) -> Self {
        let waits = &mut *permit.held.lock();
        *waits = (None, waits.1 + 1);
        Self(permit.clone())
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        let Permit { scheduler, exclusive, held, .. } = &*self.0;
        let mut held = held.lock();
        held.1 -= 1;
        if held.1 == 0 {
            held.0 = scheduler.permits.clone().try_acquire_many_owned(share(*exclusive)).ok();
        }
    }
}
