//! The values that a run of an agent exchanges with its caller: its limits, events, calls, their results, and how the run ended.
//!
//! They are plain data, so that a client or a store can read them without the kernel, which re-exports them.

mod call;
mod clearing;
mod event;
mod ledger;
mod limits;
mod mode;
mod output;
mod quote;
mod result;
mod said;
mod source;
mod stop;
mod tagged;

pub use call::{Awaiting, Call, CallId, ChildId, ChildRef, FinishedCall, Pending};
pub use clearing::{BodyKind, Clearing};
pub use event::{Notice, Repair, RunEvent};
pub use ledger::{CallSeries, Ledger};
pub use limits::Limits;
pub use mode::ModeChange;
pub use output::{MAX_RESULT_BYTES, Outcome, ToolOutput};
pub use quote::Quote;
pub use result::RunResult;
pub use said::{Said, Speaker};
pub use source::Source;
pub use stop::{Budget, RunStop};
pub use tagged::{StateError, Tagged};
