//! Counts cells against `CellLimits::running` for as long as they use a thread or memory.
//!
//! A thread cannot be killed, so a script may go on working after its cell and its run have ended. Such an orphaned
//! script counts against every run, or each new run could add more of them.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use hames_protocol::CancellationToken;
use parking_lot::Mutex;

/// How long the script of a cell that has ended gets to stop, before a new cell is refused because of it.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// Tells the cells of one run from those of others.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunKey(Arc<()>);

/// One cell's share of the limit.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    run: RunKey,
    /// Fires when the cell has its result.
    pub(crate) ended: CancellationToken,
    /// Fires when the sandbox has dropped its last clone of the cell's `Host`.
    pub(crate) released: CancellationToken,
    /// Whether the script has already outlasted [`STOP_GRACE`].
    overdue: bool,
}

/// The live cells of every run that uses one `Cells` or a clone of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Slots(Arc<Mutex<Vec<Slot>>>);

/// There is no free slot, and `orphans` of them are held by scripts whose cells have ended.
pub(crate) struct Full {
    pub(crate) orphans: usize,
}

impl Slots {
    /// Takes a slot, unless the cells of `run` and the orphaned scripts of all runs already number `limit`.
    pub(crate) async fn take(&self, run: &RunKey, limit: usize) -> Result<Slot, Full> {
        if let Ok(slot) = self.try_take(run, limit) {
            return Ok(slot);
        }
        let is_stopping = |slot: &&Slot| slot.ended.is_cancelled() && !slot.overdue;
        let stopping: Vec<_> = self.0.lock().iter().filter(is_stopping).cloned().collect();
        let stopped = join_all(stopping.iter().map(|slot| slot.released.cancelled()));
        if tokio::time::timeout(STOP_GRACE, stopped).await.is_err() {
            let was_awaited = |slot: &&mut Slot| stopping.iter().any(|it| it.ended == slot.ended);
            self.0.lock().iter_mut().filter(was_awaited).for_each(|slot| slot.overdue = true);
        }
        self.try_take(run, limit)
    }

    fn try_take(&self, run: &RunKey, limit: usize) -> Result<Slot, Full> {
        let mut slots = self.0.lock();
        slots.retain(|slot| !(slot.ended.is_cancelled() && slot.released.is_cancelled()));
        let (orphans, running): (Vec<_>, Vec<_>) =
            slots.iter().partition(|slot| slot.ended.is_cancelled());
        let own = running.iter().filter(|slot| Arc::ptr_eq(&slot.run.0, &run.0)).count();
        if own + orphans.len() >= limit {
            return Err(Full { orphans: orphans.len() });
        }
        let (ended, released) = Default::default();
        let slot = Slot { run: run.clone(), ended, released, overdue: false };
        slots.push(slot.clone());
        Ok(slot)
    }
}
