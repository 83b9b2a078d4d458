//! Stopping a script that will not stop by itself.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::{Duration, Instant},
};

use cpu_time::ThreadTime;
use hames_protocol::CancellationToken;
use parking_lot::Mutex;
use rquickjs::{Ctx, Function, Persistent, Value};

use crate::{error::CellError, host::Host};

/// How far past the CPU limit a silent engine is waited for, since on a busy machine it may just not be running.
const STALL_GRACE: Duration = Duration::from_secs(2);
/// QuickJS calls its interrupt handler at every so many calls and jumps.
const POLL_PERIOD: usize = 10_000;
/// A script that has swallowed this many interrupts will swallow them all.
const MAX_INTERRUPTS: usize = 1000;

/// A script's state, shared by the engine's thread and the task that watches it.
pub(super) struct Guard {
    pub(super) host: Host,
    abandoned: CancellationToken,
    /// When the engine last checked its limits. `None` while it waits for a call or a timer.
    busy_since: Mutex<Option<Instant>>,
}

impl Guard {
    pub(super) fn new(host: Host) -> Self {
        Self { host, abandoned: CancellationToken::new(), busy_since: Mutex::new(None) }
    }

    pub(super) fn abandon_on_drop(&self) -> impl Sized + Send + use<> {
        self.abandoned.clone().drop_guard()
    }

    pub(super) fn set_busy(&self, busy: bool) {
        *self.busy_since.lock() = busy.then(Instant::now);
    }

    /// Whether built-in functions, which cannot be interrupted, have used up the CPU time.
    pub(super) fn is_stalled(&self) -> bool {
        let allowed = self.host.limits().cpu_time.saturating_add(STALL_GRACE);
        self.busy_since.lock().is_some_and(|since| since.elapsed() > allowed)
    }

    /// Fails once the script must stop. Only the engine's thread may ask, because it reads that thread's clock.
    pub(super) fn check(&self) -> Result<(), CellError> {
        self.set_busy(true);
        self.host.check()?;
        if self.abandoned.is_cancelled() {
            return Err(CellError::Terminated);
        }
        let used = ThreadTime::try_now().map_err(|fault| {
            self.host.stop(CellError::Sandbox(format!("cannot read the CPU clock: {fault}")))
        })?;
        let limit = self.host.limits().cpu_time;
        if used.as_duration() > limit {
            return Err(self.host.stop(CellError::CpuTime(limit)));
        }
        Ok(())
    }
}

/// The interrupt handler's state, on the engine's thread.
pub(super) struct Interrupter {
    guard: Arc<Guard>,
    interrupts: Cell<usize>,
    /// Freed to make room for the interrupt's error. Without room QuickJS throws `null`, which a script can catch.
    pub(super) reserve: RefCell<Option<Persistent<Value<'static>>>>,
}

impl Interrupter {
    pub(super) fn new(guard: Arc<Guard>) -> Self {
        Self { guard, interrupts: Cell::new(0), reserve: RefCell::new(None) }
    }

    pub(super) fn should_interrupt(&self) -> bool {
        if self.guard.check().is_ok() {
            return false;
        }
        self.reserve.take();
        self.interrupts.set(self.interrupts.get() + 1);
        // A thread cannot be killed. The cell has its result; all that is left is to stop using the CPU.
        while self.interrupts.get() > MAX_INTERRUPTS {
            std::thread::park();
        }
        true
    }

    pub(super) fn has_interrupted(&self) -> bool {
        self.interrupts.get() > 0
    }

    /// Makes the very next call or jump an interrupt.
    ///
    /// `new Promise(executor)` turns an interrupt into a rejection. A loop around it would never be hit, because
    /// each later interrupt would land inside the executor too.
    pub(super) fn interrupt_next(&self, ctx: &Ctx<'_>) {
        let Ok(nothing) = Function::new(ctx.clone(), || ()) else {
            ctx.catch();
            return;
        };
        let calls = |count| (0..count).try_for_each(|_| nothing.call::<_, ()>(()));
        // The first round ends at an interrupt, where the engine's count starts afresh.
        for count in [POLL_PERIOD, POLL_PERIOD - 1] {
            if calls(count).is_err() {
                ctx.catch();
            }
        }
    }
}
