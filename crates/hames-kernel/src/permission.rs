use serde::{Deserialize, Serialize};

/// Whether a call may run. Where several apply, the strictest (greatest) wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// It runs.
    #[default]
    Allow,
    /// It runs once approved.
    Ask,
    /// It does not run.
    Deny,
}

/// A [`Permission`] with its reason. `Allow` only means no objection: it overrides nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// No objection.
    #[default]
    Allow,
    /// Needs approval. The approver reads the reason.
    Ask(String),
    /// Must not run. The model reads the reason.
    Deny(String),
}

impl Verdict {
    fn permission(&self) -> Permission {
        match self {
            Self::Allow => Permission::Allow,
            Self::Ask(_) => Permission::Ask,
            Self::Deny(_) => Permission::Deny,
        }
    }

    pub(crate) fn strictest(self, other: Self) -> Self {
        if other.permission() > self.permission() { other } else { self }
    }

    pub(crate) fn tighten(self, permission: Permission, who: impl FnOnce() -> String) -> Self {
        self.strictest(match permission {
            Permission::Allow => Self::Allow,
            Permission::Ask => Self::Ask(format!("{} requires approval for this call", who())),
            Permission::Deny => Self::Deny(format!("{} does not allow this call", who())),
        })
    }
}
