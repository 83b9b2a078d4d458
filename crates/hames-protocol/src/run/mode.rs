use serde::{Deserialize, Serialize};

/// A change to the stack of modes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModeChange {
    /// Enters a mode, to return from later.
    Push(String),
    /// Returns to the mode before; from the last, to the agent's initial mode.
    Pop,
    /// Replaces the mode on top.
    Set(String),
}

impl ModeChange {
    /// The mode that it enters, if it names one.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Push(name) | Self::Set(name) => Some(name),
            Self::Pop => None,
        }
    }

    /// Makes the change.
    pub fn apply(&self, stack: &mut Vec<String>) {
        if !matches!(self, Self::Push(_)) {
            stack.pop();
        }
        stack.extend(self.name().map(String::from));
    }
}
