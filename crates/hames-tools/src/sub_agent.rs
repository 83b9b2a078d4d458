use crate::tool::Tool;
use hames_kernel::{Attributes, BoxError, Child, Outcome, ToolContext};
use hames_protocol::ToolSpec;
use serde::Deserialize;
use serde_json::{Value, json};

/// A tool, named after `child`, that hands it a task and returns its answer.
///
/// The tool counts as read-only, because each of the child's own calls passes the parent's gates. After a pause or
/// a crash the same child goes on from where it was.
///
/// ```
/// # use hames_kernel::{Agent, BuildError, Child};
/// # use hames_tools::sub_agent_tool;
/// # fn build(model: impl hames_protocol::Adapter + Clone) -> Result<Agent, BuildError> {
/// let researcher = Agent::builder(model.clone()).instructions("Cite your sources.").build()?;
/// let research = sub_agent_tool(Child::new("research", researcher), "Looks into one question.");
/// Agent::builder(model).tool(research.parallel(true)).build()
/// # }
/// ```
pub fn sub_agent_tool(child: Child, description: impl Into<String>) -> SubAgentTool {
    SubAgentTool { child, description: description.into(), parallel: false }
}

/// The tool that [`sub_agent_tool`] makes.
#[derive(Clone, Debug)]
#[must_use]
pub struct SubAgentTool {
    child: Child,
    description: String,
    parallel: bool,
}

impl SubAgentTool {
    /// Lets its calls overlap each other and their safe neighbours. Off by default, so that tasks run in the
    /// order given. Either way, each unsafe call of a child runs alone.
    pub fn parallel(mut self, parallel: bool) -> Self {
        self.parallel = parallel;
        self
    }
}

impl Tool for SubAgentTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.child.name(), &self.description, Task::schema())
    }

    fn attributes(&self) -> Attributes {
        delegating(vec![self.child.clone()])
    }

    fn is_concurrency_safe(&self, _: &Value, _: &Attributes) -> bool {
        self.parallel
    }

    fn validate(&self, input: &Value) -> Result<(), BoxError> {
        Task::read(input).map(drop)
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        Ok(context.child(&self.child, Task::read(input)?).await.into())
    }
}

/// What a tool that only starts, waits for or stops `children` declares.
pub(crate) fn delegating(children: Vec<Child>) -> Attributes {
    Attributes { read_only: true, idempotent: true, children, ..Attributes::default() }
}

/// The input of a tool that starts a child.
#[derive(Deserialize)]
pub(crate) struct Task {
    task: String,
}

impl Task {
    pub(crate) fn schema() -> Value {
        let about =
            "What to do, with all that is needed: the sub-agent does not see this conversation.";
        json!({
            "type": "object",
            "properties": {"task": {"type": "string", "description": about}},
            "required": ["task"],
            "additionalProperties": false
        })
    }

    pub(crate) fn read(input: &Value) -> Result<String, BoxError> {
        match Self::deserialize(input)? {
            Self { task } if task.trim().is_empty() => {
                Err("`task` is blank; say what to do".into())
            }
            Self { task } => Ok(task),
        }
    }
}
