use std::time::Duration;

/// Why a cell ended early. The model reads it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CellError {
    /// The script is wrong. The text says how, and on which line.
    #[error("{0}")]
    Script(String),
    /// It passed [`CellLimits::memory`](crate::CellLimits::memory).
    #[error("The script passed its limit of {0} bytes of memory. Hold less data at once.")]
    Memory(usize),
    /// It passed [`CellLimits::cpu_time`](crate::CellLimits::cpu_time).
    #[error("The script passed its limit of {0:?} of CPU time. Look for an endless loop.")]
    CpuTime(Duration),
    /// It passed [`CellLimits::output`](crate::CellLimits::output).
    #[error("The script passed its limit of {0} bytes of output. Print only what you need.")]
    Output(usize),
    /// It passed [`CellLimits::media`](crate::CellLimits::media).
    #[error("The script passed its limit of {0} bytes of images. Show fewer or smaller ones.")]
    Media(usize),
    /// It passed [`CellLimits::calls`](crate::CellLimits::calls).
    #[error("The script passed its limit of {0} tool calls. Split the work between cells.")]
    Calls(usize),
    /// It passed [`CellLimits::input`](crate::CellLimits::input).
    #[error(
        "The script passed its limit of {0} bytes of tool input. Split the work between cells."
    )]
    Input(usize),
    /// The sandbox itself failed.
    #[error("The sandbox failed: {0}")]
    Sandbox(String),
    /// It was terminated, or its run ended.
    #[error("The cell was terminated. Calls that it had started may have taken effect.")]
    Terminated,
}
