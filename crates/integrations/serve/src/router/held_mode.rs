//! The mode that a front end is taken to hold. A request that only repeats it has not chosen it.

use hames_kernel::RunEvent;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct HeldMode {
    /// The last request's. It counts once its run has a turn: a run that is stopped sooner may not have set it.
    asking: Option<String>,
    /// The last that a request had. `useChat` is sent no state, so it holds this one.
    pub(super) asked: Option<String>,
    /// The last that a run's stream left an AG-UI client with.
    pub(super) told: Option<String>,
}

impl HeldMode {
    /// A run starts, for a request with this `state.mode`.
    pub(super) fn start(&mut self, mode: Option<&str>) {
        self.asking = mode.map(Into::into);
    }

    /// Takes in an event of a run, before which the mode `in_force` had been chosen.
    pub(super) fn push(&mut self, event: &RunEvent, in_force: Option<&str>) {
        match event {
            RunEvent::TurnStart { .. } if self.asking.is_some() => {
                self.asked = self.asking.take();
                self.told = in_force.map(Into::into).or_else(|| self.asked.clone());
            }
            RunEvent::ModeChanged { mode } => self.told.clone_from(mode),
            _ => {}
        }
    }
}
