//! The three tools that the model sees.

use std::{sync::Arc, time::Duration};

use hames_kernel::{Attributes, BoxError, Outcome, ToolContext};
use hames_protocol::ToolSpec;
use hames_tools::Tool;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cell::Registry,
    limits::CellLimits,
    names::{EXECUTE, TERMINATE, WAIT},
    sandbox::Sandbox,
    slots::Slots,
    status::CellId,
};

/// The longest that a model may ask to wait.
const MAX_YIELD_MS: u64 = 600_000;

/// These tools change nothing themselves: each call that a script makes is gated and scheduled on its own.
fn attributes() -> Attributes {
    Attributes { read_only: true, only_waits: true, ..Attributes::default() }
}

/// A cell that could start cells would multiply every limit.
fn registry(context: &ToolContext) -> Result<Arc<Registry>, BoxError> {
    match context.current().parent {
        Some(_) => Err("Not run: only the model can start, wait for or terminate a cell.".into()),
        None => Ok(context.local()),
    }
}

fn yield_schema(default: Duration) -> Value {
    let description = format!(
        "How long to wait for the cell to end before returning its output so far. Defaults to {}.",
        default.as_millis()
    );
    json!({"type": "integer", "minimum": 0, "maximum": MAX_YIELD_MS, "description": description})
}

fn cell_schema() -> Value {
    json!({"type": "string", "description": "The id that `execute` gave, such as `cell-12.0`."})
}

fn timeout(asked_ms: Option<u64>, default: Duration) -> Duration {
    asked_ms.map_or(default, |ms| Duration::from_millis(ms.min(MAX_YIELD_MS)))
}

pub(crate) struct Execute<S> {
    pub(crate) sandbox: Arc<S>,
    pub(crate) limits: CellLimits,
    pub(crate) slots: Slots,
    pub(crate) yield_after: Duration,
}

#[derive(Deserialize)]
struct Script {
    code: String,
    yield_ms: Option<u64>,
}

impl<S: Sandbox> Tool for Execute<S> {
    fn spec(&self) -> ToolSpec {
        let description = format!(
            "Runs a script in a new cell and returns its output. Use it to compute, and to make many tool \
             calls in one step. If it is slow, you get a cell id for `wait` and `terminate`, and it goes on \
             while you do other things. Cells end when you give your final answer.\n\n{}",
            self.sandbox.guide()
        );
        let properties = json!({
            "code": {"type": "string", "description": "The script."},
            "yield_ms": yield_schema(self.yield_after),
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["code"]});
        ToolSpec::new(EXECUTE, description, schema)
    }

    fn attributes(&self) -> Attributes {
        Attributes { read_only: self.sandbox.is_read_only(), ..attributes() }
    }

    /// A script may write, so it keeps its place among the calls of its reply.
    fn is_concurrency_safe(&self, _: &Value, _: &Attributes) -> bool {
        false
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let (cells, Script { code, yield_ms }) = (registry(context)?, Script::deserialize(input)?);
        let cell =
            cells.start(self.sandbox.clone(), code, self.limits, &self.slots, context).await?;
        Ok(cells.report(&cell, timeout(yield_ms, self.yield_after)).await.into())
    }
}

#[derive(Deserialize)]
struct Target {
    cell: CellId,
    yield_ms: Option<u64>,
}

pub(crate) struct Wait {
    pub(crate) yield_after: Duration,
}

impl Tool for Wait {
    fn spec(&self) -> ToolSpec {
        let properties = json!({"cell": cell_schema(), "yield_ms": yield_schema(self.yield_after)});
        let schema = json!({"type": "object", "properties": properties, "required": ["cell"]});
        ToolSpec::new(WAIT, "Waits for a running cell and returns its new output.", schema)
    }

    fn attributes(&self) -> Attributes {
        attributes()
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let (cells, Target { cell, yield_ms }) = (registry(context)?, Target::deserialize(input)?);
        Ok(cells.report(&cells.find(cell)?, timeout(yield_ms, self.yield_after)).await.into())
    }
}

pub(crate) struct Terminate;

impl Tool for Terminate {
    fn spec(&self) -> ToolSpec {
        let schema =
            json!({"type": "object", "properties": {"cell": cell_schema()}, "required": ["cell"]});
        ToolSpec::new(TERMINATE, "Ends a running cell and returns its new output.", schema)
    }

    fn attributes(&self) -> Attributes {
        attributes()
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let cells = registry(context)?;
        let cell = cells.find(Target::deserialize(input)?.cell)?;
        cell.terminate();
        Ok(cells.report(&cell, Duration::MAX).await.into())
    }
}
