//! What the kernel knows of a tool.

mod context;
mod output;
mod read_back;
mod set;

use std::time::Duration;

pub(crate) use context::Running;
pub use context::{RepairContext, ToolContext};
use hames_protocol::ToolSpec;
pub use output::{Outcome, ToolOutput};
pub use read_back::READ_BACK;
pub(crate) use read_back::read_back;
use serde_json::Value;
pub use set::{AnyTool, IntoTool, ToolSource};
pub(crate) use set::{DynToolSource, Toolset};

use crate::{BoxError, Child, Permission, Requirement, erase::erase};

/// Something that a model can call. `#[tool]` writes this for you.
///
/// Every call takes one path: resolve, repair, validate, `on_pre_tool`, permission, journal, run, `on_post_tool`,
/// journal. An error or a panic in any method here becomes an error result that the model reads.
#[allow(unused_variables)]
pub trait Tool: Send + Sync + 'static {
    /// Its name, description and schema. Asked once.
    fn spec(&self) -> ToolSpec;

    /// How it is governed. Asked once.
    fn attributes(&self) -> Attributes {
        Attributes::default()
    }

    /// Whether this call may overlap its neighbours. Defaults to whether the tool, as configured, is read-only.
    ///
    /// It must hold both before and after [`repair`](Self::repair), so `input` may not be valid yet.
    fn is_concurrency_safe(&self, input: &Value, attributes: &Attributes) -> bool {
        attributes.read_only
    }

    /// Fills in or corrects the input, after the built-in repairs. It may be called more than once for a call.
    fn repair(&self, input: &mut Value, context: &RepairContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Checks what the schema cannot, before any gate sees the call.
    fn validate(&self, input: &Value) -> Result<(), BoxError> {
        Ok(())
    }

    /// Runs one call, in a task of its own.
    fn call(
        &self,
        input: &Value,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Outcome, BoxError>> + Send;
}

erase!(DynTool for Tool {
    async fn call(input: &'a Value, context: &'a ToolContext) -> Result<Outcome, BoxError>;
    fn is_concurrency_safe(input: &Value, attributes: &Attributes) -> bool;
    fn repair(input: &mut Value, context: &RepairContext<'_>) -> Result<(), BoxError>;
    fn validate(input: &Value) -> Result<(), BoxError>;
});

/// What a tool declares about itself. The default promises nothing.
#[derive(Clone, Debug, Default)]
pub struct Attributes {
    /// It changes nothing, so a mode's default permission spares it.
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
