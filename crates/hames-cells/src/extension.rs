use std::{sync::Arc, time::Duration};

use hames_kernel::{
    AgentBuilder, BoxError, Extension, RunContext,
    seams::knowledge::{ContextProvider, Injection},
};

#[cfg(feature = "quickjs")]
use crate::quickjs::QuickJs;
use crate::{
    limits::CellLimits,
    names::{EXECUTE, callable},
    sandbox::Sandbox,
    slots::Slots,
    tools::{Execute, Terminate, Wait},
};

/// Adds `execute`, `wait` and `terminate` to an agent, and tells its model the signatures of its visible tools.
///
/// Clones share the count for [`CellLimits::running`], so give a clone to each agent that you build.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cells<#[cfg(feature = "quickjs")] S = QuickJs, #[cfg(not(feature = "quickjs"))] S> {
    sandbox: S,
    limits: CellLimits,
    slots: Slots,
    yield_after: Duration,
}

#[cfg(feature = "quickjs")]
impl Cells {
    /// Cells of JavaScript, on [`QuickJs`].
    pub fn new() -> Self {
        Self::on(QuickJs)
    }
}

#[cfg(feature = "quickjs")]
impl Default for Cells {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Sandbox> Cells<S> {
    /// Cells that run on `sandbox`.
    pub fn on(sandbox: S) -> Self {
        let (limits, slots) = Default::default();
        Self { sandbox, limits, slots, yield_after: Duration::from_secs(10) }
    }

    /// Sets what each cell may use.
    pub fn limits(mut self, limits: CellLimits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets how long `execute` and `wait` wait for a cell's end unless the model says otherwise. Defaults to 10 s.
    pub fn yield_after(mut self, time: Duration) -> Self {
        self.yield_after = time;
        self
    }
}

impl<S: Sandbox> Extension for Cells<S> {
    fn install(self, agent: AgentBuilder) -> AgentBuilder {
        let Self { sandbox, limits, slots, yield_after } = self;
        let sandbox = Arc::new(sandbox);
        agent
            .tool(Execute { sandbox: sandbox.clone(), limits, slots, yield_after })
            .tool(Wait { yield_after })
            .tool(Terminate)
            .context(Signatures(sandbox))
    }
}

/// Context rather than part of `execute`'s description, because the visible tools change with the mode.
struct Signatures<S>(Arc<S>);

impl<S: Sandbox> ContextProvider for Signatures<S> {
    async fn provide(&self, run: &RunContext) -> Result<Vec<Injection>, BoxError> {
        let tools = run.visible_tools();
        if !tools.iter().any(|tool| tool.name() == EXECUTE) {
            return Ok(Vec::new());
        }
        let lines: Vec<_> = callable(tools).iter().map(|it| self.0.signature(it.spec())).collect();
        let list = if lines.is_empty() { "none".into() } else { lines.join("\n") };
        let text = format!("The tools that a script in `{EXECUTE}` can call now:\n{list}");
        Ok(vec![Injection::new("cell_tools", text)])
    }
}
