//! An agent microkernel: agents governed by structure, not by prompts.

#[cfg(feature = "cells")]
pub use hames_cells as cells;
pub use hames_kernel::{
    AfterTool, Agent, AgentBuilder, AnyTool, Artifact, Attributes, Awaiting, BeforeCompact,
    BeforeStop, BodyKind, BoxError, Budget, BuildError, Call, CallId, CallSeries, Candidate, Child,
    ChildId, ChildRef, Clearing, CompactPolicy, ContextView, Dep, Extension, FinishedCall, Hook,
    HookResult, Input, IntoTool, Keep, Ledger, Limits, MicroCompactPolicy, MissingDep, ModeChange,
    ModeError, ModeProfile, Narrowing, Notes, Notice, Outcome, Paused, Pending, Permission,
    PostCompact, PostTool, PreCompact, PreLlm, PreStop, PreTool, READ_BACK, Remaining,
    RepairContext, Requirement, Run, RunContext, RunEvent, RunHandle, RunResult, RunStop, Session,
    SessionError, SessionIdentity, Size, SpawnError, StateError, StopPredicate, Stopped, Tagged,
    Tool, ToolContext, ToolOutput, ToolSource, TurnPlan, TurnSummary, Verdict, journal, schema,
    seams,
};
/// Makes a function or a method a tool; see [`hames_tools::tool`] for the options.
///
pub use hames_macros::facade_tool as tool;
#[cfg(feature = "mcp")]
pub use hames_mcp as mcp;
pub use hames_protocol as protocol;
pub use hames_protocol::{Adapter, Event, Media, Message, Settings, Usage};
#[cfg(feature = "http")]
pub use hames_protocol::{Model, model};
#[doc(hidden)]
pub use hames_tools::__support;
pub use hames_tools::{
    AgentProfile, BackgroundAgents, Catalog, FINAL_ANSWER, FnTool, LimitsSpec, ModeSpec,
    ProfileError, RunTyped, Runs, Skills, SkillsSpec, SubAgentSpec, SubAgentTool, ToolReturn,
    ToolShelf, Typed, TypedResult, TypedRun, sub_agent_tool,
};

/// What most programs need: `use hames::prelude::*;`.
pub mod prelude {
    pub use crate::{
        Agent, BoxError, Dep, FnTool, Hook, HookResult, Input, Limits, Message, ModeProfile,
        Permission, RunEvent, RunStop, RunTyped, Session, ToolContext, ToolOutput, Verdict, tool,
    };
}
