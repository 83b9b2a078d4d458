//! The trait that tools implement, and the repair and validation that every such tool gets.

mod deferred;
mod search;

use std::sync::OnceLock;

pub use deferred::DeferredTools;
use hames_kernel::{
    AnyTool, Attributes, BoxError, FromTool, Outcome, PreparedInput, RawTool, Repair,
    RepairContext, ToolContext, ToolSelector,
};
use hames_protocol::ToolSpec;
use serde_json::Value;

use crate::schema::{self, UnusableSchema, Validator};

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

    /// Whether this call changes nothing. Defaults to whether the tool, as configured, is read-only.
    ///
    /// A mode's default permission spares such a call, and it is run again after a crash. The answer for the final
    /// input decides that, but `input` may not be valid yet when this is asked on behalf of concurrency.
    fn is_read_only(&self, input: &Value, attributes: &Attributes) -> bool {
        attributes.read_only
    }

    /// Whether this call may overlap its neighbours. Defaults to [`is_read_only`](Self::is_read_only).
    ///
    /// It must hold both before and after [`repair`](Self::repair), so `input` may not be valid yet.
    fn is_concurrency_safe(&self, input: &Value, attributes: &Attributes) -> bool {
        self.is_read_only(input, attributes)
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

/// Marks the conversion of a [`Tool`] to an [`AnyTool`]. The compiler infers it.
#[derive(Debug)]
pub struct Validated;

impl<T: Tool> FromTool<Validated, T> for AnyTool {
    fn from_tool(tool: T) -> AnyTool {
        AnyTool::new(Validating { spec: tool.spec(), tool, validator: OnceLock::new() })
    }
}

struct Validating<T> {
    tool: T,
    spec: ToolSpec,
    /// Compiled at the first call, since most of a large catalogue is never called.
    validator: OnceLock<Result<Validator, UnusableSchema>>,
}

impl<T: Tool> RawTool for Validating<T> {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn attributes(&self) -> Attributes {
        self.tool.attributes()
    }

    fn selector(&self) -> Option<ToolSelector> {
        Some(deferred::select)
    }

    fn prepare(
        &self,
        arguments: &str,
        attributes: &Attributes,
        context: &RepairContext<'_>,
    ) -> Result<PreparedInput, BoxError> {
        let (tool, schema) = (&self.tool, self.spec.schema());
        let validator = self.validator.get_or_init(|| Validator::new(schema));
        let validator = validator.as_ref().map_err(Clone::clone)?;
        let (mut input, mut repairs) = schema::repair(schema, arguments)?;
        if !input.is_object() {
            validator.validate(&input)?;
            return Err("expected a JSON object".into());
        }
        // Asked before repair too: a call that repair points at "the last result" has not become independent.
        let mut concurrency_safe = tool.is_concurrency_safe(&input, attributes);
        let sent = input.clone();
        tool.repair(&mut input, context)?;
        context.apply_agent_repairs(&mut input)?;
        if input != sent {
            repairs.extend(changes(&sent, &input));
            concurrency_safe = concurrency_safe && tool.is_concurrency_safe(&input, attributes);
        }
        validator.validate(&input)?;
        tool.validate(&input)?;
        let read_only = tool.is_read_only(&input, attributes);
        Ok(PreparedInput { input, repairs, concurrency_safe, read_only })
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        self.tool.call(input, context).await
    }
}

fn changes(before: &Value, after: &Value) -> Vec<Repair> {
    let keys = |value: &Value| {
        value.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let fields: std::collections::BTreeSet<_> =
        keys(before).into_iter().chain(keys(after)).collect();
    let change = |path: String| {
        let change = match (before.get(&path), after.get(&path)) {
            (old, new) if old == new => return None,
            (None, _) => "filled in",
            (_, None) => "removed",
            _ => "changed",
        };
        Some(Repair { path, change: format!("{change} by the product's repair") })
    };
    fields.into_iter().filter_map(change).collect()
}
