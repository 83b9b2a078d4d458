//! A cell's life: it runs beside the loop until it ends, and is forgotten once its end has been reported.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use hames_kernel::{ToolContext, ToolOutput};
use hames_protocol::{CancellationToken, Content};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    error::CellError,
    host::Host,
    limits::CellLimits,
    sandbox::Sandbox,
    slots::{Full, RunKey, Slot, Slots},
    status::{CellId, CellState, CellStatus},
};

#[derive(Clone, Debug)]
pub(crate) struct Cell {
    pub(crate) id: CellId,
    pub(crate) host: Host,
    ended: CancellationToken,
}

/// One run's cells.
#[derive(Debug, Default)]
pub(crate) struct Registry {
    run: RunKey,
    cells: Mutex<BTreeMap<CellId, Cell>>,
}

impl Registry {
    pub(crate) async fn start(
        &self,
        sandbox: Arc<impl Sandbox>,
        code: String,
        limits: CellLimits,
        slots: &Slots,
        context: &ToolContext,
    ) -> Result<Cell, String> {
        let slot = slots.take(&self.run, limits.running).await;
        let Slot { ended, released, .. } =
            slot.map_err(|full| self.refusal(limits.running, full))?;
        let (id, host) = (CellId(context.current().id), Host::new(context.clone(), limits));
        let cell = Cell { id, host: host.clone(), ended: ended.clone() };
        self.cells.lock().insert(id, cell.clone());

        // The guards are made here, so that the slot is freed even if the task is never polled.
        let (ended, lent) = (ended.drop_guard(), host.lend(released));
        // The call's token also fires at the end of the run.
        let cancelled = context.cancellation().clone();
        context.spawn(|_| async move {
            let _ended = ended;
            let script = AssertUnwindSafe(async { sandbox.run(&code, lent).await });
            let result = tokio::select! {
                biased;
                () = host.stopped() => Ok(()),
                () = cancelled.cancelled() => Err(CellError::Terminated),
                ran = script.catch_unwind() => {
                    ran.unwrap_or_else(|_| Err(CellError::Sandbox("it panicked".into())))
                }
            };
            if let Err(fault) = result {
                host.stop(fault);
            }
        });
        Ok(cell)
    }

    fn refusal(&self, limit: usize, Full { orphans }: Full) -> String {
        let mut text = format!("Not run: only {limit} cells may run at once.");
        if orphans > 0 {
            text += &format!(
                " {orphans} that have ended are still stopping, and count until they have."
            );
        }
        let cells = self.cells.lock();
        let mut running = cells.values().filter(|cell| !cell.ended.is_cancelled()).peekable();
        match running.peek() {
            Some(_) => format!("{text} Wait for or terminate one of: {}.", listed(running)),
            None => text + " Call your tools directly instead.",
        }
    }

    pub(crate) fn find(&self, id: CellId) -> Result<Cell, String> {
        let cells = self.cells.lock();
        cells.get(&id).cloned().ok_or_else(|| {
            format!(
                "There is no `{id}`. A cell is gone once its end has been reported or its run has ended. \
                 The cells now are: {}.",
                listed(cells.values())
            )
        })
    }

    /// Waits up to `timeout` for the cell to end, then tells the model what is new.
    pub(crate) async fn report(&self, cell: &Cell, timeout: Duration) -> ToolOutput {
        let Cell { id, host, ended } = cell;
        let has_ended = tokio::time::timeout(timeout, ended.cancelled()).await.is_ok();
        let mut content = host.take_output();
        content.retain(|piece| !matches!(piece, Content::Text { text } if text.is_empty()));
        let (state, headline) = match host.check() {
            _ if !has_ended => (
                CellState::Running,
                Some(format!("`{id}` is still running. Call `wait` for more, or `terminate`.")),
            ),
            Ok(()) if content.is_empty() => {
                (CellState::Completed, Some("The cell finished with no new output.".into()))
            }
            Ok(()) => (CellState::Completed, None),
            Err(fault @ CellError::Terminated) => (CellState::Terminated, Some(fault.to_string())),
            Err(fault) => (CellState::Failed, Some(fault.to_string())),
        };
        // First, so that it survives when a long result is cut.
        if let Some(headline) = headline {
            let lead = if content.is_empty() { "" } else { "\nOutput:" };
            content.insert(0, Content::text(headline + lead));
        }
        if has_ended {
            self.cells.lock().remove(id);
        }
        let details = json!(CellStatus { cell: *id, state });
        ToolOutput { content, is_error: state == CellState::Failed, details, ..Default::default() }
    }
}

impl Cell {
    pub(crate) fn terminate(&self) {
        if !self.ended.is_cancelled() {
            self.host.stop(CellError::Terminated);
        }
    }
}

fn listed<'a>(cells: impl Iterator<Item = &'a Cell>) -> String {
    let ids: Vec<_> = cells.map(|cell| format!("`{}`", cell.id)).collect();
    if ids.is_empty() { "none".into() } else { ids.join(", ") }
}
