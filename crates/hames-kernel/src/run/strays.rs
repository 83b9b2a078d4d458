//! Work that has outlasted its call, as a thread does. It still counts as running.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

use crate::guard::lock;

/// How long after its call's end work is waited for, so that a thread that hangs cannot hang the run.
const PATIENCE: Duration = Duration::from_secs(60);

/// A session's strays. Clones share them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strays(Arc<Mutex<Vec<Stray>>>);

#[derive(Clone, Debug)]
struct Stray {
    tool: String,
    alone: bool,
    work: TaskTracker,
    deadline: Instant,
}

impl Strays {
    /// Takes over what is left of the `work` of a call that has ended.
    pub(crate) fn adopt(&self, tool: &str, alone: bool, work: &TaskTracker) {
        if !work.is_empty() {
            work.close();
            let deadline = Instant::now() + PATIENCE;
            lock(&self.0).push(Stray { tool: tool.into(), alone, work: work.clone(), deadline });
        }
    }

    /// Waits for those that a call may not overlap, or says why that call cannot run.
    pub(crate) async fn wait(&self, alone: bool) -> Result<(), String> {
        while let Some(stray) = self.in_the_way(alone) {
            let ended = Box::pin(timeout_at(stray.deadline, stray.work.wait())).await;
            if ended.is_err() {
                return Err(format!("an earlier call to `{}` is still running", stray.tool));
            }
        }
        Ok(())
    }

    fn in_the_way(&self, alone: bool) -> Option<Stray> {
        let mut strays = lock(&self.0);
        strays.retain(|stray| !stray.work.is_empty());
        strays.iter().find(|stray| alone || stray.alone).cloned()
    }
}
