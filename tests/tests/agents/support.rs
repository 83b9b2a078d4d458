use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use hames::{
    AgentBuilder, AnyTool, Attributes, Child, Outcome, Run, RunResult, SubAgentTool, Tool,
    prelude::*,
    protocol::{Request, Role, ToolSpec},
    seams::knowledge::{SkillInfo, SkillLoader},
    sub_agent_tool,
};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::{Value, json};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// Makes tools, and remembers each call that ran, as `name what`.
#[derive(Clone, Default)]
pub(crate) struct Desk(Arc<Mutex<Vec<String>>>);

impl Desk {
    pub(crate) fn read(&self) -> AnyTool {
        self.tool("read").configure(|it| it.read_only = true)
    }

    pub(crate) fn write(&self) -> AnyTool {
        self.tool("write")
    }

    pub(crate) fn guarded_write(&self) -> AnyTool {
        self.write().configure(|it| it.permission = Permission::Ask)
    }

    pub(crate) fn tool(&self, name: &'static str) -> AnyTool {
        AnyTool::new(Logged(name, self.clone()))
    }

    pub(crate) fn ran(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

struct Logged(&'static str, Desk);

impl Tool for Logged {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "A tool.", json!({"type": "object"}))
    }

    fn is_concurrency_safe(&self, _: &Value, _: &Attributes) -> bool {
        self.0 == "read"
    }

    async fn call(&self, input: &Value, _: &ToolContext) -> Result<Outcome, BoxError> {
        let line = format!("{} {}", self.0, input["what"].as_str().ok_or("no `what`")?);
        self.1.0.lock().unwrap().push(line.clone());
        tokio::time::sleep(SECOND * input["seconds"].as_u64().unwrap_or(0) as u32).await;
        Ok(format!("did {line}").into())
    }
}

/// Enters the mode that `what` names.
pub(crate) struct Enter;

impl Tool for Enter {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("enter", "Enters a mode.", json!({"type": "object"}))
    }

    fn attributes(&self) -> Attributes {
        Attributes { read_only: true, ..Attributes::default() }
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        context
            .change_mode(hames::modes::ModeChange::Set(input["what"].as_str().unwrap().into()))?;
        Ok("entered".into())
    }
}

pub(crate) fn call(tool: &str, what: &str) -> Turn {
    Turn::new().call(tool, json!({"what": what}))
}

pub(crate) fn delegate<T: AsRef<str>>(tool: &str, tasks: impl IntoIterator<Item = T>) -> Turn {
    tasks
        .into_iter()
        .fold(Turn::new(), |turn, task| turn.call(tool, json!({"task": task.as_ref()})))
}

/// A model that replies from its first prompt and the count of its replies so far, so that instances and restarts
/// can share it.
pub(crate) fn staged(reply: impl Fn(&str, usize) -> Turn + Send + Sync + 'static) -> FauxAdapter {
    FauxAdapter::new(Script::from_fn(move |request: &Request| {
        let replies = request.messages.iter().filter(|it| it.role() == Role::Assistant).count();
        reply(&request.messages[0].text(), replies)
    }))
}

/// A model that plays `turns` in each conversation, and then always says "Done.".
pub(crate) fn plays<const N: usize>(turns: [Turn; N]) -> FauxAdapter {
    staged(move |_, turn| turns.get(turn).cloned().unwrap_or_else(|| "Done.".into()))
}

pub(crate) fn on(model: &FauxAdapter) -> AgentBuilder {
    Agent::builder(model.clone())
}

pub(crate) fn worker(agent: AgentBuilder) -> Child {
    Child::new("worker", agent.build().unwrap())
}

pub(crate) fn hire(child: Child) -> SubAgentTool {
    sub_agent_tool(child, "Does a task.")
}

pub(crate) async fn go(agent: AgentBuilder) -> RunResult {
    agent.build().unwrap().run(&Session::new(), "Go").await
}

pub(crate) async fn watch(mut run: Run) -> (Vec<RunEvent>, RunResult) {
    let mut events = Vec::new();
    while let Some(event) = run.next().await {
        events.push(event);
    }
    (events, run.await)
}

/// How each child's run ended, in the order that the parent's stream says so.
pub(crate) fn child_ends(events: &[RunEvent]) -> Vec<RunStop> {
    let ends = events.iter().filter_map(|event| match event {
        RunEvent::Child { event, .. } => match &**event {
            RunEvent::RunEnd { result } => Some(result.stop.clone()),
            _ => None,
        },
        _ => None,
    });
    ends.collect()
}

/// The tool results in the model's last request.
pub(crate) fn results(model: &FauxAdapter) -> Vec<String> {
    let messages = model.last_request().unwrap().messages;
    messages.iter().flat_map(Message::tool_results).map(|result| result.text()).collect()
}

/// The bodies of the messages with this tag in the model's last request.
pub(crate) fn tagged(model: &FauxAdapter, tag: &str) -> Vec<String> {
    let texts = model.last_request().unwrap().messages.into_iter().map(|it| it.text());
    let body = |text: String| {
        let inside = text.strip_prefix(&format!("<{tag}"))?.split_once('\n')?.1;
        Some(inside.rsplit_once('\n')?.0.to_owned())
    };
    texts.filter_map(body).collect()
}

/// The tools in the model's last request.
pub(crate) fn offered(model: &FauxAdapter) -> Vec<String> {
    model.last_request().unwrap().tools.iter().map(|tool| tool.name().into()).collect()
}

/// The session as another process would load it.
pub(crate) async fn restart(session: &Session) -> Session {
    Session::import(&session.export().await.unwrap()).unwrap()
}

/// Skills by name, each with its description and text, and the names that it was asked to load.
#[derive(Clone, Default)]
pub(crate) struct Shelf {
    skills: Arc<Mutex<BTreeMap<String, (String, String)>>>,
    pub(crate) asked: Arc<Mutex<Vec<String>>>,
}

impl Shelf {
    pub(crate) fn with(self, name: &str, description: &str, text: &str) -> Self {
        self.skills.lock().unwrap().insert(name.into(), (description.into(), text.into()));
        self
    }
}

impl SkillLoader for Shelf {
    async fn list(&self) -> Result<Vec<SkillInfo>, BoxError> {
        let skills = self.skills.lock().unwrap().clone().into_iter().rev();
        Ok(skills.map(|(name, (description, _))| SkillInfo { name, description }).collect())
    }

    async fn load(&self, name: &str) -> Result<Option<String>, BoxError> {
        self.asked.lock().unwrap().push(name.into());
        Ok(self.skills.lock().unwrap().get(name).map(|(_, text)| text.clone()))
    }
}
