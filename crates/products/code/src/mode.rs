use std::fmt;

use clap::ValueEnum;
use hames::{ModeProfile, Permission};

/// What the agent may do without asking, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Mode {
    /// Only reads; commands run in a read-only sandbox
    Plan,
    /// Shows each diff and command first
    #[default]
    Ask,
    /// Asks only to leave the sandbox
    Auto,
}

impl Mode {
    pub(crate) fn parse(name: &str) -> anyhow::Result<Self> {
        let mode = Self::from_str(name, true).ok();
        mode.ok_or_else(|| anyhow::anyhow!("there is no mode `{name}`; choose plan, ask or auto"))
    }

    pub(crate) fn profile(self) -> ModeProfile {
        let profile = ModeProfile::new(self.to_string());
        match self {
            Self::Plan => profile.permission(Permission::Deny).overlay(
                "You can read but not change anything. Investigate, then answer with a plan.",
            ),
            Self::Ask => profile.permission(Permission::Ask),
            Self::Auto => profile,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
