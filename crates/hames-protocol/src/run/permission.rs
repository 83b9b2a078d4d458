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

    /// The stricter of the two; this one if they are equally strict.
    #[must_use]
    pub fn strictest(self, other: Self) -> Self {
        if other.permission() > self.permission() { other } else { self }
    }

    /// This verdict, or `permission` if that is stricter. Its reason then names `who` set it.
    #[must_use]
    pub fn tighten(self, permission: Permission, who: impl FnOnce() -> String) -> Self {
        self.strictest(match permission {
            Permission::Allow => Self::Allow,
            Permission::Ask => Self::Ask(format!("{} requires approval for this call", who())),
            Permission::Deny => Self::Deny(format!("{} does not allow this call", who())),
        })
    }
}

/// An `Approver`'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Run it.
    Allow,
    /// Do not run it. The model reads the reason.
    Deny(String),
    /// Nobody can say now: pause the run.
    Later,
}

/// A `Meter`'s answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Make the call.
    Admit,
    /// End the run with [`Budget::Meter`](super::Budget::Meter), for this reason.
    Refuse(String),
}
