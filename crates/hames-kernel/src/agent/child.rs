use std::{collections::BTreeSet, sync::Arc};

use hames_protocol::run::Permission;

use super::builder::Agent;

/// An agent to delegate to, and on what terms.
///
/// A child starts with no history. It is always bound by its ancestors' modes, tool hooks, budgets, meters and
/// cancellation, and shares their dependencies and session state.
#[derive(Clone, Debug)]
pub struct Child {
    pub(crate) name: Arc<str>,
    pub(crate) agent: Agent,
    pub(crate) narrowing: Narrowing,
    pub(crate) allow_nested: bool,
    pub(crate) max_depth: usize,
    pub(crate) forward_approvals: bool,
}

impl Child {
    /// A child that cannot delegate in turn, and whose requests for approval are denied.
    pub fn new(name: impl Into<Arc<str>>, agent: Agent) -> Self {
        Self {
            name: name.into(),
            agent,
            narrowing: Narrowing::default(),
            allow_nested: false,
            max_depth: 3,
            forward_approvals: false,
        }
    }

    /// What events and reports call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Takes more away from it. Nothing can give back what was taken.
    #[must_use]
    pub fn narrow(mut self, by: Narrowing) -> Self {
        self.narrowing.permission = self.narrowing.permission.max(by.permission);
        self.narrowing.hidden.extend(by.hidden);
        self
    }

    /// Lets it use its own delegating tools.
    #[must_use]
    pub fn allow_nested(mut self, allow: bool) -> Self {
        self.allow_nested = allow;
        self
    }

    /// How far below the root it and its descendants may be. Defaults to 3.
    #[must_use]
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.max_depth = depth;
        self
    }

    /// Sends its requests for approval to the root, which asks its approver or pauses.
    #[must_use]
    pub fn forward_approvals(mut self, forward: bool) -> Self {
        self.forward_approvals = forward;
        self
    }
}

/// What to take away from a [`Child`] and its descendants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Narrowing {
    /// The most lenient permission for tools that are not read-only.
    pub permission: Permission,
    /// Tools that are neither sent nor dispatchable.
    pub hidden: BTreeSet<String>,
}

/// Why a background child did not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpawnError {
    /// A resumed run finds a child by its tool's declaration, so there must be one.
    #[error("this tool declares no child `{0}`; list it in `Attributes::children`")]
    Undeclared(String),
    /// The caller may not delegate, or is as deep as it may be.
    #[error("the limit on nested delegation was reached")]
    MaxDepth,
    /// The run is over.
    #[error("the run has ended")]
    Ended,
}
