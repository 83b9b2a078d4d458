use std::{fmt, str::FromStr};

use hames_kernel::{CallId, ToolOutput};
use serde::{Deserialize, Serialize};

/// Names a cell after the `execute` call that started it, which is the `parent` of its calls. Written `cell-12.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CellId(pub CallId);

impl fmt::Display for CellId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cell-{}", self.0)
    }
}

impl FromStr for CellId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let call = text.strip_prefix("cell-").and_then(|call| call.parse().ok());
        call.map(Self)
            .ok_or_else(|| format!("`{text}` is not a cell id; one looks like `cell-12.0`"))
    }
}

impl From<CellId> for String {
    fn from(id: CellId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CellId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// How far a cell has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CellState {
    /// It yielded, and goes on.
    Running,
    /// It ran to its end.
    Completed,
    /// It threw, or passed a limit.
    Failed,
    /// It was terminated, or its run ended.
    Terminated,
}

/// The `details` of a result of `execute`, `wait` or `terminate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CellStatus {
    /// The cell.
    pub cell: CellId,
    /// Its state when the result was made.
    pub state: CellState,
}

impl CellStatus {
    /// The status in `output`, if that is a report on a cell.
    pub fn of(output: &ToolOutput) -> Option<Self> {
        Self::deserialize(&output.details).ok()
    }
}
