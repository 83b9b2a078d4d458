//! The agent loop, governed by structure rather than by prompts.
//!
//! An [`Agent`] is a model with tools and rules. A [`Session`] is an append-only journal, and what the model sees
//! is replayed from it. A [`Run`] takes a session forward until it has a [`RunStop`].
//!
//! Start at `run/agent_loop.rs`. The modules follow a turn, and each uses only those after it: `run`, `sub_agent`, `turn`,
//! `call`, `agent`.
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
mod budget;
mod call;
mod channel;
mod compact;
mod deps;
mod failure;
mod run;
mod scheduler;
mod sub_agent;
mod turn;

pub use agent::{
    builder::{Agent, AgentBuilder, BuildError, Extension},
    child::{Child, Narrowing, SpawnError},
    context::RunContext,
    handle::RunHandle,
    hook::{
        AfterTool, BeforeCompact, BeforeStop, Hook, HookResult, Paused, PostCompact, PostTool,
        PreCompact, PreLlm, PreStop, PreTool, Stopped, TurnPlan,
    },
    input::Input,
    mode::{ModeError, ModeProfile, StopPredicate, TurnSummary},
    seams,
    tool::{
        AnyTool, Attributes, FromTool, IntoTool, PreparedInput, RawTool, RepairContext,
        ToolContext, ToolSelector, ToolSource,
    },
};
pub use budget::Remaining;
pub use compact::{CompactPolicy, ContextView, MicroCompactPolicy};
pub use deps::{Dep, MissingDep, Requirement};
pub use hames_protocol::{
    MAX_DEPTH, Size,
    guard::BoxError,
    run::{
        Awaiting, BodyKind, Budget, Call, CallId, CallSeries, ChildId, ChildRef, Clearing,
        FinishedCall, Ledger, Limits, MAX_RESULT_BYTES, ModeChange, Notice, Outcome, Pending,
        Permission, Repair, RunEvent, RunResult, RunStop, Said, SessionStatus, Speaker, Standing,
        StateError, Tagged, ToolOutput, Verdict,
    },
};
pub use hames_session::{
    Artifact, Candidate, Keep, Notes, READ_BACK, Session, SessionError, SessionIdentity,
};
pub use run::Run;

/// A session's journal: typed, versioned records that are only ever appended. It holds a session and all its children.
pub mod journal {
    pub use hames_protocol::run::{Source, Spend};
    pub use hames_session::{
        Answer, Entry, FORMAT, JournalError, ModelUsage, Prepared, Record, Spawn,
    };
}
