//! Finds what commands and cells change, by comparing the workspace before and after each.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use hames::{AfterTool, PostTool, PreTool, RunContext, prelude::*, session::Notes, tools::CallId};
use hames_cells::{CellState, CellStatus};
use hames_sandbox::Snapshot;
use parking_lot::Mutex;

use super::Turn;

/// The hook that adds those changes to a turn's edits. What changes while no command or cell runs is the user's doing.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    turn: Turn,
    snapshot: Arc<Mutex<Snapshot>>,
    running: Arc<Mutex<BTreeSet<CallId>>>,
}

impl Watch {
    pub(crate) fn new(turn: Turn, snapshot: Arc<Mutex<Snapshot>>) -> Self {
        Self { turn, snapshot, running: Arc::default() }
    }

    /// Records what was changed by calls that the run's end cut short.
    pub(crate) async fn finish(&self, session: &Session) -> Result<()> {
        if self.is_running() {
            session.edit(|notes| self.look(notes)).await??;
        }
        Ok(())
    }

    fn is_running(&self) -> bool {
        !self.running.lock().is_empty()
    }

    fn look(&self, notes: &Notes) -> Result<()> {
        let mut changed = self.snapshot.lock().update(&self.turn.project.workspace)?;
        // The session's state is JSON, which holds only names that are UTF-8.
        changed.retain(|(path, _)| self.is_running() && path.to_str().is_some());
        if changed.is_empty() {
            return Ok(());
        }
        let kept = changed.into_iter().map(|(path, earlier)| Ok((path, self.turn.keep(earlier)?)));
        self.turn.record(notes, kept.collect::<Result<_>>()?)
    }

    async fn look_on_a_thread(&self, run: &RunContext) -> HookResult<()> {
        let (watch, run) = (self.clone(), run.clone());
        Ok(tokio::task::spawn_blocking(move || watch.look(&run)).await??)
    }
}

fn runs_code(tool: &str) -> bool {
    matches!(tool, "bash" | "execute")
}

impl Hook for Watch {
    async fn on_pre_tool(&self, tool: PreTool<'_>) -> HookResult<Verdict> {
        // An edit records the file as it finds it, so what a running cell did to the file must be recorded first.
        let is_edit = matches!(&*tool.call.name, "write" | "edit");
        if runs_code(&tool.call.name) || is_edit && self.is_running() {
            self.look_on_a_thread(tool.run).await?;
        }
        Ok(Verdict::Allow)
    }

    fn on_event(&self, event: &RunEvent, _: &RunContext) {
        if let RunEvent::ToolDispatched { call, .. } = event
            && runs_code(&call.name)
        {
            self.running.lock().insert(call.id);
        }
    }

    async fn on_post_tool(&self, tool: PostTool<'_>) -> HookResult<AfterTool> {
        let ended = match CellStatus::of(tool.output) {
            Some(status) => (status.state != CellState::Running).then_some(status.cell.0),
            None => Some(tool.call.id),
        };
        if let Some(call) = ended.filter(|call| self.running.lock().contains(call)) {
            self.look_on_a_thread(tool.run).await?;
            self.running.lock().remove(&call);
        }
        Ok(AfterTool::default())
    }
}
