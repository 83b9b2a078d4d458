//! Tools made of functions and closures.

mod arguments;
mod returned;
pub mod support;

use std::{fmt, panic::resume_unwind, pin::Pin, sync::Arc, time::Duration};

pub(crate) use arguments::{read, schema_of};
use hames_kernel::{
    Attributes, BoxError, Outcome, Permission, RepairContext, Requirement, ToolContext,
};
use hames_protocol::ToolSpec;
pub use returned::ToolReturn;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::tool::Tool;

type Running = Pin<Box<dyn Future<Output = Result<Outcome, BoxError>> + Send>>;
type Handler = dyn Fn(&Value, &ToolContext) -> Result<Running, BoxError> + Send + Sync;
type Predicate = dyn Fn(&Value) -> bool + Send + Sync;
type Repair = dyn Fn(&mut Value, &RepairContext<'_>) -> Result<(), BoxError> + Send + Sync;

/// A tool made of a closure. Its settings are the options of [`#[tool]`](macro@crate::tool).
///
/// ```
/// use hames_tools::FnTool;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Greeting {
///     /// Who to greet.
///     name: String,
/// }
///
/// let greet = FnTool::new("greet", "Greets someone.", |input: Greeting, _| async move {
///     Ok(format!("Hello, {}!", input.name))
/// })
/// .read_only();
/// ```
#[must_use]
pub struct FnTool {
    spec: ToolSpec,
    attributes: Attributes,
    validate: fn(&Value) -> Result<(), BoxError>,
    handler: Box<Handler>,
    read_only: Option<Box<Predicate>>,
    concurrency_safe: Option<Box<Predicate>>,
    repair: Option<Box<Repair>>,
}

impl FnTool {
    /// A tool whose parameters are the fields of `A`. For none, `A` is `()`.
    pub fn new<A, F, R, M>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: ToolReturn<M>,
    {
        let spec = ToolSpec::new(name, description, schema_of::<A>());
        // Read before the gates too, so that nobody is asked to approve a call that cannot run.
        Self { validate: |input| read::<A>(input).map(drop), ..Self::from_spec(spec, handler) }
    }

    /// Like [`new`](Self::new), for a closure that blocks. Each call runs on tokio's blocking pool.
    ///
    /// A thread cannot be stopped from outside, so long work should check [`ToolContext::cancellation`].
    pub fn blocking<A, R, M>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: impl Fn(A, ToolContext) -> Result<R, BoxError> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        R: ToolReturn<M>,
    {
        let handler = Arc::new(handler);
        Self::new(name, description, move |input: A, context: ToolContext| {
            let (handler, guard) = (handler.clone(), context.work_guard());
            off_the_runtime(Box::new(move || {
                let _working = guard;
                handler(input, context)?.into_outcome()
            }))
        })
    }

    /// A tool whose schema is known only at run time. Input is repaired and validated by that schema.
    pub fn with_schema<F, R, M>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        handler: impl Fn(Value, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: ToolReturn<M>,
    {
        Self::from_spec(ToolSpec::new(name, description, schema), handler)
    }

    fn from_spec<A, F, R, M>(
        spec: ToolSpec,
        handler: impl Fn(A, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + 'static,
        F: Future<Output = Result<R, BoxError>> + Send + 'static,
        R: ToolReturn<M>,
    {
        Self {
            spec,
            attributes: Attributes::default(),
            validate: |_| Ok(()),
            handler: Box::new(move |input, context| {
                let running = handler(read(input)?, context.clone());
                Ok(Box::pin(async move { running.await?.into_outcome() }))
            }),
            read_only: None,
            concurrency_safe: None,
            repair: None,
        }
    }

    /// Sets [`Attributes::read_only`], which by default also lets calls overlap.
    pub fn read_only(mut self) -> Self {
        self.attributes.read_only = true;
        self
    }

    /// Decides for each call whether it changes nothing; see [`Tool::is_read_only`].
    pub fn read_only_when(
        mut self,
        is_read_only: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.read_only = Some(Box::new(is_read_only));
        self
    }

    /// Sets [`Attributes::idempotent`].
    pub fn idempotent(mut self) -> Self {
        self.attributes.idempotent = true;
        self
    }

    /// Sets [`Attributes::permission`].
    pub fn permission(mut self, permission: Permission) -> Self {
        self.attributes.permission = permission;
        self
    }

    /// Sets [`Attributes::priority`].
    pub fn priority(mut self, priority: i32) -> Self {
        self.attributes.priority = priority;
        self
    }

    /// Sets [`Attributes::timeout`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.attributes.timeout = Some(timeout);
        self
    }

    /// Makes a run without a [`Dep<T>`](hames_kernel::Dep) end before its first model call.
    pub fn requires<T: 'static>(mut self) -> Self {
        self.attributes.requires.push(Requirement::of::<T>());
        self
    }

    /// Decides for each call whether it may overlap its neighbours; see [`Tool::is_concurrency_safe`].
    pub fn concurrency_safe(
        mut self,
        is_safe: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.concurrency_safe = Some(Box::new(is_safe));
        self
    }

    /// Fills in or corrects the input before it is validated; see [`Tool::repair`].
    pub fn repair(
        mut self,
        repair: impl Fn(&mut Value, &RepairContext<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.repair = Some(Box::new(repair));
        self
    }
}

async fn off_the_runtime(
    work: Box<dyn FnOnce() -> Result<Outcome, BoxError> + Send>,
) -> Result<Outcome, BoxError> {
    // Aborting keeps a call that still waits for a thread from starting after it was cancelled.
    match AbortOnDropHandle::new(tokio::task::spawn_blocking(work)).await {
        Ok(returned) => returned,
        Err(failure) => resume_unwind(failure.try_into_panic()?),
    }
}

impl Tool for FnTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn attributes(&self) -> Attributes {
        self.attributes.clone()
    }

    fn is_read_only(&self, input: &Value, attributes: &Attributes) -> bool {
        attributes.read_only
            || self.read_only.as_ref().is_some_and(|is_read_only| is_read_only(input))
    }

    fn is_concurrency_safe(&self, input: &Value, attributes: &Attributes) -> bool {
        match &self.concurrency_safe {
            Some(is_safe) => is_safe(input),
            None => self.is_read_only(input, attributes),
        }
    }

    fn repair(&self, input: &mut Value, context: &RepairContext<'_>) -> Result<(), BoxError> {
        self.repair.as_ref().map_or(Ok(()), |repair| repair(input, context))
    }

    fn validate(&self, input: &Value) -> Result<(), BoxError> {
        (self.validate)(input)
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        (self.handler)(input, context)?.await
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FnTool({})", self.spec.name())
    }
}
