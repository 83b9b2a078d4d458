//! What the kernel knows of a tool.

mod context;
mod read_back;
mod set;

use std::time::Duration;

pub(crate) use context::{Activity, Caller, Running};
pub use context::{RepairContext, ToolContext};
use hames_protocol::{
    ToolSpec, erase,
    guard::BoxError,
    run::{Outcome, Permission, Repair},
};
pub(crate) use read_back::read_back;
use serde_json::Value;
pub use set::{AnyTool, FromTool, IntoTool, ToolSelector, ToolSource};
pub(crate) use set::{DynToolSource, Toolset};

use super::child::Child;
use crate::deps::Requirement;

/// A tool that reads its own arguments. Most tools implement `hames::Tool` instead, which repairs and validates them.
///
/// An error or a panic in any method here becomes an error result that the model reads.
pub trait RawTool: Send + Sync + 'static {
    /// Its name, description and schema. Asked once.
    fn spec(&self) -> ToolSpec;

    /// How it is governed. Asked once.
    fn attributes(&self) -> Attributes {
        Attributes::default()
    }

    /// What narrows the tool list of an agent that has this tool. The first visible tool's is used. Asked once.
    fn selector(&self) -> Option<ToolSelector> {
        None
    }

    /// Parses and validates the text that the model sent. The kernel checks only the depth of the result.
    ///
    /// `attributes` are the tool's as configured. This may be called more than once for a call, before any gate.
    fn prepare(
        &self,
        arguments: &str,
        attributes: &Attributes,
        context: &RepairContext<'_>,
    ) -> Result<PreparedInput, BoxError>;

    /// Runs one call with its prepared input, in a task of its own.
    fn call(
        &self,
        input: &Value,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Outcome, BoxError>> + Send;
}

erase!(DynTool for RawTool {
    async fn call(input: &'a Value, context: &'a ToolContext) -> Result<Outcome, BoxError>;
    fn prepare(arguments: &str, attributes: &Attributes, context: &RepairContext<'_>) -> Result<PreparedInput, BoxError>;
});

/// A call's final input: what the gates see, the journal keeps and the tool runs with.
#[derive(Clone, Debug, PartialEq)]
pub struct PreparedInput {
    /// The valid input.
    pub input: Value,
    /// How the input differs from what the model sent.
    pub repairs: Vec<Repair>,
    /// Whether the call may overlap its neighbours.
    pub concurrency_safe: bool,
    /// Whether the call changes nothing.
    pub read_only: bool,
}

/// What a tool declares about itself. The default promises nothing.
#[derive(Clone, Debug, Default)]
pub struct Attributes {
    /// It changes nothing, so a mode's default permission spares it, and it is run again after a crash.
    pub read_only: bool,
    /// Running a call twice with the same key does no more than once, so it is run again after a crash.
    pub idempotent: bool,
    /// The most lenient permission that it can have.
    pub permission: Permission,
    /// Calls of a higher priority finish before lower ones of the same reply start. History keeps call order.
    pub priority: i32,
    /// How long a call may run before it is cancelled.
    pub timeout: Option<Duration>,
    /// No mode hides it. For tools that belong to the harness, such as one that takes the final answer.
    pub always_visible: bool,
    /// It only waits for other calls, so it takes no place among the running ones and never queues behind them.
    pub only_waits: bool,
    /// The dependencies that it needs.
    pub requires: Vec<Requirement>,
    /// The children that it delegates to. Such a tool is hidden from a child that may not nest.
    pub children: Vec<Child>,
}
