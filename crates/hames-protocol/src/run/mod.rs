//! The values that a run of an agent exchanges with its caller: its limits, events, calls, their results, and how the run ended.
//!
//! They are plain data, so that a client or a store can read them without the kernel, which re-exports them.

mod answer;
mod call;
mod clearing;
mod event;
mod ledger;
mod limits;
mod mode;
mod output;
mod permission;
mod quote;
mod result;
mod said;
mod source;
mod spend;
mod standing;
mod stop;
mod store;
mod tagged;
mod time;

pub use answer::{Answer, AnswerKind};
pub use call::{Awaiting, Call, CallId, ChildId, ChildRef, FinishedCall, Pending, Prepared};
pub use clearing::{BodyKind, Clearing};
pub use event::{Notice, Repair, RunEvent};
pub use ledger::{CallSeries, Ledger};
pub use limits::Limits;
pub use mode::ModeChange;
pub use output::{MAX_RESULT_BYTES, Outcome, ToolOutput};
pub use permission::{Admission, Decision, Permission, Verdict};
pub use quote::Quote;
pub use result::RunResult;
pub use said::{Artifact, Said, Speaker};
pub use source::Source;
pub use spend::{ModelUsage, Spend};
pub use standing::{SessionStatus, Standing};
pub use stop::{Budget, RunStop};
pub use store::{SessionRef, StoreError, Write};
pub use tagged::{StateError, Tagged};
pub use time::{from_unix_ms, to_unix_ms};
