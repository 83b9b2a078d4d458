use hames_kernel::{
    AgentBuilder, Attributes, BoxError, Child, ChildId, Extension, Outcome, Tool, ToolContext,
};
use hames_protocol::ToolSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::sub_agent::{Task, delegating};

/// Sub-agents that work while their parent carries on. Each one's report reaches the parent's model as a signal.
///
/// It adds a tool for each child, named after it, that starts one; and [`WAIT`](Self::WAIT) and
/// [`STOP`](Self::STOP). Their calls overlap the parent's and each other's, so give them separate things to change.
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
        agent.tool(Wait(attributes.clone())).tool(Stop(attributes))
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

struct Wait(Attributes);

#[derive(Deserialize)]
struct Several {
    #[serde(default)]
    ids: Option<Vec<ChildId>>,
}

impl Tool for Wait {
    fn spec(&self) -> ToolSpec {
        let ids = json!({
            "type": "array",
            "items": {"type": "integer", "minimum": 0},
            "description": "Whom to wait for. Leave it out to wait for all."
        });
        let description =
            "Waits for background sub-agents to end. Their reports follow as signals.";
        let schema =
            json!({"type": "object", "properties": {"ids": ids}, "additionalProperties": false});
        ToolSpec::new(BackgroundAgents::WAIT, description, schema)
    }

    fn attributes(&self) -> Attributes {
        self.0.clone()
    }

    /// It must see the children that the calls before it start.
    fn is_concurrency_safe(&self, _: &Value) -> bool {
        false
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        context.step_aside();
        let ids = Several::deserialize(input)?.ids.filter(|ids| !ids.is_empty());
        let mut suspended = false;
        for id in ids.unwrap_or_else(|| unreported(context)) {
            suspended |= context.wait_child(id).await.is_some_and(|stop| stop.suspends());
        }
        Ok(if suspended { Outcome::Pending(Value::Null) } else { roll_call(context).into() })
    }
}

struct Stop(Attributes);

#[derive(Deserialize)]
struct One {
    id: ChildId,
}

impl Tool for Stop {
    fn spec(&self) -> ToolSpec {
        let schema = json!({
            "type": "object",
            "properties": {"id": {"type": "integer", "minimum": 0}},
            "required": ["id"],
            "additionalProperties": false
        });
        ToolSpec::new(BackgroundAgents::STOP, "Stops one background sub-agent.", schema)
    }

    fn attributes(&self) -> Attributes {
        self.0.clone()
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let One { id } = One::deserialize(input)?;
        match context.stop_child(id).await {
            Some(_) => Ok(format!("Sub-agent {id} has stopped.").into()),
            None => Err(format!("No sub-agent {id} is at work. {}", roll_call(context)).into()),
        }
    }
}

fn unreported(context: &ToolContext) -> Vec<ChildId> {
    context.background_children().iter().map(|child| child.id).collect()
}

fn roll_call(context: &ToolContext) -> String {
    let ids: Vec<_> = unreported(context).iter().map(ChildId::to_string).collect();
    if ids.is_empty() {
        return "All sub-agents have reported.".into();
    }
    format!("Still at work: {}.", ids.join(", "))
}
