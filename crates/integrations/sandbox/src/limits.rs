use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// What a process and all that it starts may use together. Passing a limit ends them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Wall time. Defaults to 2 minutes.
    pub time: Duration,
    /// Time spent computing, on all cores together. Defaults to no limit but `time`.
    pub cpu_time: Duration,
    /// Bytes of memory in use, with the files in `/tmp`. Defaults to 2 GiB.
    pub memory: u64,
    /// Processes at once. Defaults to 512.
    pub processes: usize,
    /// Bytes of output. Defaults to 1 MiB.
    pub output: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(120),
            cpu_time: Duration::MAX,
            memory: 2 << 30,
            processes: 512,
            output: 1 << 20,
        }
    }
}

/// How a process ended. Nothing that it started is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Ending {
    /// It exited with this code.
    Exited(i32),
    /// This signal ended it.
    Signalled(i32),
    /// [`Process::kill`](crate::Process::kill) ended it.
    Killed,
    /// It passed [`Limits::time`].
    Time(Duration),
    /// It passed [`Limits::cpu_time`].
    CpuTime(Duration),
    /// It passed [`Limits::memory`].
    Memory(u64),
    /// It passed [`Limits::processes`].
    Processes(usize),
    /// It passed [`Limits::output`].
    Output(usize),
}

impl Ending {
    /// Whether it exited with code 0.
    pub fn is_success(self) -> bool {
        self == Self::Exited(0)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exit code {code}"),
            Self::Signalled(signal) => write!(f, "ended by signal {signal}"),
            Self::Killed => write!(f, "killed"),
            Self::Time(limit) => write!(f, "killed at the time limit of {limit:?}"),
            Self::CpuTime(limit) => write!(f, "killed at the limit of {limit:?} of CPU time"),
            Self::Memory(limit) => write!(f, "killed at the limit of {limit} bytes of memory"),
            Self::Processes(limit) => write!(f, "killed at the limit of {limit} processes"),
            Self::Output(limit) => write!(f, "killed at the limit of {limit} bytes of output"),
        }
    }
}
