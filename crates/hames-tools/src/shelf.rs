//! Tools that are registered while an agent lives.

use std::sync::Arc;

use hames_kernel::{AnyTool, BoxError, IntoTool, RunContext, ToolSource};
use parking_lot::Mutex;

/// Tools that can be added and removed at any time; the model sees the change from its next turn.
///
/// Give a clone to [`AgentBuilder::tool_source`](hames_kernel::AgentBuilder::tool_source) and keep another.
/// Clones share the tools, so a change reaches every session of that agent.
#[derive(Clone, Debug, Default)]
pub struct ToolShelf {
    tools: Arc<Mutex<Vec<AnyTool>>>,
    expected: Arc<[String]>,
}

impl ToolShelf {
    /// An empty shelf.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty shelf whose future tools a mode may already name.
    pub fn expecting(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { expected: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds a tool, in place of any on the shelf that has its name.
    pub fn add<M>(&self, tool: impl IntoTool<M>) {
        let tool = tool.into_tool();
        let mut tools = self.tools.lock();
        match tools.iter_mut().find(|old| old.name() == tool.name()) {
            Some(old) => *old = tool,
            None => tools.push(tool),
        }
    }

    /// Takes a tool away. Calls to it that the model has already made still run.
    pub fn remove(&self, name: &str) -> Option<AnyTool> {
        let mut tools = self.tools.lock();
        let index = tools.iter().position(|tool| tool.name() == name)?;
        Some(tools.remove(index))
    }
}

impl ToolSource for ToolShelf {
    async fn tools(&self, _: &RunContext) -> Result<Vec<AnyTool>, BoxError> {
        Ok(self.tools.lock().clone())
    }

    fn may_provide(&self, name: &str) -> bool {
        self.expected.iter().any(|it| it == name)
            || self.tools.lock().iter().any(|it| it.name() == name)
    }
}
