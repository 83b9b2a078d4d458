use std::{collections::BTreeSet, fmt, sync::Arc};

use hames_protocol::{
    Message,
    run::{FinishedCall, Permission},
};
use hames_session::Keep;

use super::context::RunContext;
use crate::failure::listed;

/// A named set of rules. A session has a stack of them, and the top one is in force.
#[derive(Clone, Debug, Default)]
pub struct ModeProfile {
    /// What it is chosen by, and stored as.
    pub name: String,
    /// Added to the system prompt.
    pub system_overlay: Option<String>,
    /// The only tools that are sent and dispatchable. `None` is all of them.
    pub visible_tool_names: Option<BTreeSet<String>>,
    /// The most lenient permission for tools that are not read-only.
    pub permission_default: Permission,
    /// What compaction must also spare.
    pub compaction_keep_extra: Vec<Keep>,
    /// Checked after each turn; true ends the run with [`RunStop::ModeStop`](crate::RunStop::ModeStop).
    pub stop_predicate: Option<StopPredicate>,
}

impl ModeProfile {
    /// A mode that restricts nothing yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Sets [`system_overlay`](Self::system_overlay).
    #[must_use]
    pub fn overlay(mut self, text: impl Into<String>) -> Self {
        self.system_overlay = Some(text.into());
        self
    }

    /// Sets [`visible_tool_names`](Self::visible_tool_names).
    #[must_use]
    pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.visible_tool_names = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets [`permission_default`](Self::permission_default). `Deny` makes a read-only mode.
    #[must_use]
    pub fn permission(mut self, permission: Permission) -> Self {
        self.permission_default = permission;
        self
    }

    /// Adds to [`compaction_keep_extra`](Self::compaction_keep_extra).
    #[must_use]
    pub fn keep(mut self, keep: Keep) -> Self {
        self.compaction_keep_extra.push(keep);
        self
    }

    /// Sets [`stop_predicate`](Self::stop_predicate).
    #[must_use]
    pub fn stop_when(
        mut self,
        predicate: impl Fn(&TurnSummary<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.stop_predicate = Some(StopPredicate(Arc::new(predicate)));
        self
    }

    pub(crate) fn shows(&self, tool: &str) -> bool {
        self.visible_tool_names.as_ref().is_none_or(|names| names.contains(tool))
    }

    /// Whether it allows nothing that `ceiling` forbids.
    pub(crate) fn is_within(&self, ceiling: &Self) -> bool {
        let shows_no_more = match &self.visible_tool_names {
            Some(names) => names.iter().all(|name| ceiling.shows(name)),
            None => ceiling.visible_tool_names.is_none(),
        };
        shows_no_more && self.permission_default >= ceiling.permission_default
    }

    pub(crate) fn named_tools(&self) -> impl Iterator<Item = &String> {
        let kept = self.compaction_keep_extra.iter().filter_map(|keep| match keep {
            Keep::ToolResults(tool) => Some(tool),
            Keep::Context(_) | Keep::AssistantText => None,
        });
        self.visible_tool_names.iter().flatten().chain(kept)
    }
}

/// Decides whether a mode's work is done. Made by [`ModeProfile::stop_when`].
#[derive(Clone)]
pub struct StopPredicate(pub(crate) Arc<dyn Fn(&TurnSummary<'_>) -> bool + Send + Sync>);

impl fmt::Debug for StopPredicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StopPredicate")
    }
}

/// A finished turn, as a [`StopPredicate`] sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct TurnSummary<'a> {
    /// The run.
    pub run: &'a RunContext,
    /// What the model wrote.
    pub reply: &'a Message,
    /// Its calls and their results, in the order that they ran.
    pub calls: &'a [FinishedCall],
}

/// Why the mode did not change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum ModeError {
    /// The agent has no such mode, only those `known`.
    #[error("unknown mode `{mode}`; the agent's modes are {}", listed(known))]
    Unknown { mode: String, known: Vec<String> },
    /// The mode allows more than the caller's ceiling does.
    #[error("mode `{mode}` allows more than the ceiling, `{ceiling}`")]
    PastCeiling { mode: String, ceiling: String },
    /// The run is over.
    #[error("the run has ended")]
    Ended,
}
