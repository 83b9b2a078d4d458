//! The values that a run of an agent exchanges with its caller: its limits, calls, their results, and how the run ended.
//!
//! They are plain data, so that a client or a store can read them without the kernel, which re-exports them.

mod call;
mod limits;
mod output;
mod result;
mod stop;

pub use call::{Awaiting, Call, CallId, ChildId, ChildRef, FinishedCall, Pending};
pub use limits::Limits;
pub use output::{MAX_RESULT_BYTES, Outcome, ToolOutput};
pub use result::RunResult;
pub use stop::{Budget, RunStop};
