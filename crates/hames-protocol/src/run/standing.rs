use std::{fmt, str::FromStr, time::SystemTime};

use serde::{Deserialize, Serialize, de::value::StrDeserializer};

use super::{Awaiting, Pending, RunStop};

/// What a session is doing, in a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionStatus {
    /// It has nothing to do.
    #[default]
    Idle,
    /// A run has begun and has not ended. If nobody holds its lease, the run has crashed.
    Running,
    /// A call waits for approval.
    AwaitingApproval,
    /// A call waits for its result, and none for approval.
    AwaitingResult,
    /// It has work to do, now or at a set time: its run was suspended, or an input is queued.
    Due,
    /// Its last run ended in a failure.
    Failed,
    /// Workers have given up on it, because it kept crashing them or could not be started.
    Parked,
}

impl fmt::Display for SessionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for SessionStatus {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(StrDeserializer::new(name))
    }
}

/// Where a session stands: what a store keeps beside the journal, so that it can be listed without being opened.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Standing {
    /// What it is doing.
    pub status: SessionStatus,
    /// The calls that wait for an answer. Empty during a run.
    pub pending: Vec<Pending>,
}

impl Standing {
    /// During a run.
    pub fn running() -> Self {
        Self { status: SessionStatus::Running, pending: Vec::new() }
    }

    /// Between runs, of which the last ended with `stop`.
    pub fn at_rest(stop: Option<&RunStop>, pending: Vec<Pending>) -> Self {
        let is_approval = |it: &Pending| matches!(it.awaiting, Awaiting::Approval { .. });
        let status = match stop {
            Some(RunStop::Suspended | RunStop::StoreFailed { .. }) => SessionStatus::Due,
            _ if pending.iter().any(is_approval) => SessionStatus::AwaitingApproval,
            _ if !pending.is_empty() => SessionStatus::AwaitingResult,
            Some(stop) if stop.is_failure() => SessionStatus::Failed,
            _ => SessionStatus::Idle,
        };
        Self { status, pending }
    }

    /// The earliest deadline of a pending call.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.pending.iter().filter_map(|it| it.deadline).min()
    }
}
