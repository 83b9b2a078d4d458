//! An agent microkernel: agents governed by structure, not by prompts.
//!
//! An [`Agent`] is a model with tools and rules, a [`Session`] is its journal, and a [`Run`] takes a session forward.
//! Here the model asks to pay a bill, and nothing is paid until someone approves that very call:
//!
//! ```
//! use hames::prelude::*;
//! use hames_eval::{FauxAdapter, Turn};
//!
//! /// Pays a bill.
//! #[tool(permission = ask)]
//! async fn pay(cents: u64) -> String {
//!     format!("Paid {cents} cents.")
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), BoxError> {
//!     // A scripted model. A real one is `hames::model("anthropic/claude-sonnet-5-6")?`.
//!     let asks = Turn::new().call("pay", serde_json::json!({"cents": 500}));
//!     let model = FauxAdapter::new([asks, "The rent is paid.".into()]);
//!     let agent = Agent::builder(model).instructions("Be brief.").tool(pay).build()?;
//!
//!     let session = Session::new();
//!     let paused = agent.run(&session, "Pay the rent.").await;
//!     assert_eq!(paused.stop, RunStop::Paused);
//!
//!     let mut run = agent.run(&session, Input::resume().approve(paused.pending[0].call.id));
//!     while let Some(event) = run.next().await {
//!         if let RunEvent::ToolResult { call, output, .. } = event {
//!             println!("{}: {}", call.name, output.text());
//!         }
//!     }
//!     assert_eq!(run.await.answer()?, "The rent is paid.");
//!     Ok(())
//! }
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | reach a model, or write an adapter | [`protocol`], [`Adapter`] |
//! | give it tools | [`macro@tool`], [`FnTool`], [`tools`] |
//! | govern a run | [`hooks`], [`modes`], [`Limits`] |
//! | hold a long conversation | [`session`], [`compaction`] |
//! | get a typed answer | [`typed`] |
//! | delegate | [`sub_agents`] |
//! | declare an agent in a file | [`profile`] |
//! | keep sessions, meter spending, supply context | [`seams`]; the `hames-store` crate has SQLite and PostgreSQL |
//! | test an agent | the `hames-eval` crate |
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `http` | on | `model` and `Model`: the providers, over rustls |
//! | `bedrock`, `vertex` | off | those two vendors |
//! | `aws-config` | off | AWS's whole credential chain, for `bedrock` |
//! | `toml` | on | profiles in TOML, besides JSON |
//! | `mcp` | off | `hames::mcp`: the tools of MCP servers |
//! | `cells` | off | `hames::cells`: scripts that call tools, on an embedded QuickJS |
//! | `local` | off | `hames::local`, and `model("local/...")`: a small model that runs in the process |

#[cfg(feature = "http")]
mod model;

#[cfg(feature = "cells")]
pub use hames_cells as cells;
pub use hames_kernel::{
    AfterTool, Agent, AgentBuilder, AnyTool, Attributes, Awaiting, BoxError, Budget, BuildError,
    Call, Child, Clearing, CompactPolicy, Dep, Hook, HookResult, Input, Keep, Limits,
    MicroCompactPolicy, ModeProfile, Notice, Outcome, Pending, Permission, PostTool, PreLlm,
    PreTool, Remaining, RepairContext, Run, RunContext, RunEvent, RunHandle, RunResult, RunStop,
    Session, Speaker, ToolContext, ToolOutput, TurnPlan, Verdict, journal, seams,
};
#[cfg(feature = "local")]
pub use hames_local as local;
/// Makes a function or a method a tool; see [`hames_tools::tool`] for the options.
///
pub use hames_macros::facade_tool as tool;
#[cfg(feature = "mcp")]
pub use hames_mcp as mcp;
pub use hames_protocol as protocol;
pub use hames_protocol::{Adapter, Ask, Event, Media, Message, Settings, Usage};
#[doc(hidden)]
pub use hames_tools::__support;
pub use hames_tools::{
    AgentProfile, BackgroundAgents, Catalog, DeferredTools, Extract, FnTool, RunTyped, Runs,
    Skills, SubAgentTool, Tool, ToolShelf, Typed, schema, sub_agent_tool,
};
#[cfg(feature = "http")]
pub use {hames_protocol::Model, model::model};

/// What leaves the model's view, and the policy that chooses it.
pub mod compaction {
    pub use hames_kernel::{
        BodyKind, CallSeries, Candidate, Clearing, CompactPolicy, ContextView, Keep, Ledger,
        MicroCompactPolicy, READ_BACK, Size,
    };
}

/// The [`Hook`] trait, what each hook is shown, and what it answers.
pub mod hooks {
    pub use hames_kernel::{
        AfterTool, BeforeCompact, BeforeStop, Extension, Hook, HookResult, Paused, PostCompact,
        PostTool, PreCompact, PreLlm, PreStop, PreTool, Stopped, TurnPlan, Verdict,
    };
}

/// What an agent may see and do at one time.
pub mod modes {
    pub use hames_kernel::{
        ModeChange, ModeError, ModeProfile, Permission, StopPredicate, TurnSummary,
    };
}

/// Agents that are declared in files.
pub mod profile {
    pub use hames_tools::{
        AgentProfile, Catalog, LimitsSpec, ModeSpec, ProfileError, SkillsSpec, SubAgentSpec,
        ToolShelf,
    };
}

/// What a [`Session`] holds, and why an operation on it fails.
pub mod session {
    pub use hames_kernel::{
        Artifact, Notes, Said, Session, SessionError, SessionIdentity, SessionStatus, Speaker,
        Standing, StateError, Tagged,
    };
}

/// Agents that work for another.
pub mod sub_agents {
    pub use hames_kernel::{Child, ChildId, ChildRef, Narrowing, SpawnError};
    pub use hames_tools::{BackgroundAgents, SubAgentTool, sub_agent_tool};
}

/// Defining tools, and their calls.
pub mod tools {
    pub use hames_kernel::{
        AnyTool, Attributes, Call, CallId, FinishedCall, IntoTool, MissingDep, Outcome,
        PreparedInput, RawTool, RepairContext, Requirement, ToolContext, ToolOutput, ToolSelector,
        ToolSource,
    };
    pub use hames_tools::{FnTool, Runs, Tool, ToolReturn};
}

/// Answers of a Rust type.
pub mod typed {
    pub use hames_tools::{
        AnswerBy, Extract, ExtractError, FINAL_ANSWER, RunTyped, Typed, TypedResult, TypedRun,
    };
}

/// What most programs need: `use hames::prelude::*;`.
pub mod prelude {
    pub use crate::{
        Agent, Ask, BoxError, Dep, Extract, FnTool, Hook, HookResult, Input, Limits, Message,
        ModeProfile, Permission, RunEvent, RunStop, RunTyped, Session, ToolContext, ToolOutput,
        Verdict, tool,
    };
}
