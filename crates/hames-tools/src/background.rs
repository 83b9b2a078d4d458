use hames_kernel::{
    AgentBuilder, Attributes, BoxError, Child, ChildId, Extension, Outcome, ToolContext,
};
use hames_macros::tool;
use hames_protocol::ToolSpec;
use serde_json::Value;

use crate::{
    sub_agent::{Task, delegating},
    tool::Tool,
};

/// Sub-agents that work while their parent carries on. Each one's report reaches the parent's model as a signal.
///
/// It adds a tool for each child, named after it, that starts one; and [`WAIT`](Self::WAIT) and
/// [`STOP`](Self::STOP). Their safe calls overlap the parent's and each other's; an unsafe call runs alone.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct BackgroundAgents {
    starters: Vec<Start>,
}

impl BackgroundAgents {
    /// The name of the tool that waits for some or all of them.
    pub const WAIT: &str = "wait_agents";
    /// The name of the tool that stops one.
    pub const STOP: &str = "stop_agent";

    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a kind of child, of which any number can be started.
    pub fn child(mut self, child: Child, description: impl Into<String>) -> Self {
        self.starters.push(Start { child, description: description.into() });
        self
    }
}

impl Extension for BackgroundAgents {
    fn install(self, agent: AgentBuilder) -> AgentBuilder {
        if self.starters.is_empty() {
            return agent;
        }
        // Declaring the children hides these two from an agent that may not delegate.
        let attributes = delegating(self.starters.iter().map(|it| it.child.clone()).collect());
        let agent = self.starters.into_iter().fold(agent, AgentBuilder::tool);
        let tools =
            [wait_agents(), stop_agent()].map(|it| it.configure(|it| *it = attributes.clone()));
        tools.into_iter().fold(agent, AgentBuilder::tool)
    }
}

#[derive(Clone, Debug)]
struct Start {
    child: Child,
    description: String,
}

impl Tool for Start {
    fn spec(&self) -> ToolSpec {
        let description = format!(
            "{}\nIt works in the background: you get its id at once, and its report as a signal when it ends.",
            self.description
        );
        ToolSpec::new(self.child.name(), description, Task::schema())
    }

    fn attributes(&self) -> Attributes {
        delegating(vec![self.child.clone()])
    }

    fn validate(&self, input: &Value) -> Result<(), BoxError> {
        Task::read(input).map(drop)
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let id = context.spawn_child(self.child.name(), Task::read(input)?)?;
        Ok(format!("Started sub-agent {id}.").into())
    }
}

/// Waits for background sub-agents to end. Their reports follow as signals.
// It runs alone, to see the children that the calls before it start.
#[tool(read_only, concurrency_safe = |_| false)]
async fn wait_agents(
    /// Whom to wait for. Leave it out to wait for all.
    ids: Option<Vec<u64>>,
    context: &ToolContext,
) -> Outcome {
    let mut suspended = false;
    for id in ids.filter(|ids| !ids.is_empty()).unwrap_or_else(|| unreported(context)) {
        suspended |= context.wait_child(ChildId(id)).await.is_some_and(|stop| stop.suspends());
    }
    if suspended { Outcome::Pending(Value::Null) } else { roll_call(context).into() }
}

/// Stops one background sub-agent.
#[tool(read_only, concurrency_safe = |_| false)]
async fn stop_agent(id: u64, context: &ToolContext) -> Result<String, String> {
    match context.stop_child(ChildId(id)).await {
        Some(_) => Ok(format!("Sub-agent {id} has stopped.")),
        None => Err(format!("No sub-agent {id} is at work. {}", roll_call(context))),
    }
}

fn unreported(context: &ToolContext) -> Vec<u64> {
    context.background_children().iter().map(|child| child.id.0).collect()
}

fn roll_call(context: &ToolContext) -> String {
    let ids: Vec<_> = unreported(context).iter().map(u64::to_string).collect();
    if ids.is_empty() {
        return "All sub-agents have reported.".into();
    }
    format!("Still at work: {}.", ids.join(", "))
}
