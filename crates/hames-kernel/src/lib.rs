//! The agent loop, governed by structure rather than by prompts.
//!
//! An [`Agent`] is a model with tools and rules. A [`Session`] is an append-only journal, and what the model sees
//! is a fold over it. A [`Run`] takes a session forward until it has a [`RunStop`].
//!
//! ```
//! use hames_kernel::{Agent, RunStop, Session};
//! use hames_protocol::{Adapter, EventStream, Request, StopReason};
//!
//! struct Parrot;
//!
//! impl Adapter for Parrot {
//!     fn stream(&self, request: Request) -> EventStream {
//!         let last = futures_util::stream::iter(request.messages.last().cloned());
//!         EventStream::new(&request.cancel, last, |message, out| {
//!             out.text(message.text());
//!             out.stop(StopReason::EndTurn);
//!         })
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), hames_kernel::BuildError> {
//! let agent = Agent::builder(Parrot).instructions("Be brief.").build()?;
//! let result = agent.run(&Session::new(), "Hello").await;
//!
//! assert_eq!((result.text().as_str(), result.stop), ("Hello", RunStop::Completed));
//! # Ok(())
//! # }
//! ```

mod agent;
mod call;
mod child;
mod compact;
mod deps;
mod erase;
mod event;
mod guard;
mod history;
mod hook;
mod input;
pub mod journal;
mod json;
mod limits;
mod mode;
mod permission;
mod result;
mod run;
pub mod seams;
mod session;
mod telemetry;
mod tool;

pub use agent::{Agent, AgentBuilder, BuildError, Extension};
pub use call::{Awaiting, Call, CallId, FinishedCall, Pending};
pub use child::{Child, ChildId, ChildRef, Narrowing, SpawnError};
pub use compact::{BodyKind, Candidate, Clearing, CompactPolicy, ContextView, MicroCompactPolicy};
pub use deps::{Dep, MissingDep, Requirement};
pub use event::{Notice, RunEvent, Tagged};
pub use history::{CallSeries, Ledger, Size};
pub use hook::{
    AfterTool, BeforeCompact, BeforeStop, Hook, HookResult, Paused, PostCompact, PostTool,
    PreCompact, PreLlm, PreStop, PreTool, Stopped, TurnPlan,
};
pub use input::Input;
pub use json::{MAX_DEPTH, Repair, same_but_for_case};
pub use limits::{Limits, Remaining};
pub use mode::{Keep, ModeChange, ModeError, ModeProfile, StopPredicate, TurnSummary};
pub use permission::{Permission, Verdict};
pub use result::{Budget, RunResult, RunStop};
pub use run::{Run, RunContext, RunHandle};
pub use session::{Artifact, Notes, Session, SessionError, SessionIdentity, StateError};
pub use tool::{
    AnyTool, Attributes, FromTool, IntoTool, Outcome, PreparedInput, READ_BACK, RawTool,
    RepairContext, ToolContext, ToolOutput, ToolSource,
};

/// Any error. Hooks, tools and seams return it, so that `?` works on whatever they call.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
