use std::{fmt, sync::Arc};

use hames_protocol::{Adapter, Settings, ToolChoice, guard::BoxError, run::Limits};
use serde_json::Value;

use super::{
    hook::{DynHook, Hook},
    mode::{ModeError, ModeProfile},
    seams::{
        knowledge::{ContextProvider, DynContextProvider},
        ops::{DynMeter, Meter},
        surface::{Approver, DynApprover},
    },
    tool::{AnyTool, DynToolSource, IntoTool, RepairContext, ToolSource, Toolset},
};
use crate::{
    compact::{CompactPolicy, MicroCompactPolicy},
    deps::TypeMap,
    failure::listed,
};

type RepairFn = dyn Fn(&mut Value, &RepairContext<'_>) -> Result<(), BoxError> + Send + Sync;

/// A model with its instructions, tools and rules. It holds no conversation; clones share it.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<Config>);

pub(crate) struct Config {
    pub(crate) name: String,
    pub(crate) model: Arc<dyn Adapter>,
    pub(crate) instructions: Arc<str>,
    pub(crate) settings: Settings,
    pub(crate) limits: Limits,
    pub(crate) tools: Arc<Toolset>,
    pub(crate) sources: Vec<Box<dyn DynToolSource>>,
    pub(crate) repairs: Vec<Box<RepairFn>>,
    pub(crate) hooks: Vec<Arc<dyn DynHook>>,
    pub(crate) modes: Vec<ModeProfile>,
    pub(crate) initial_mode: Option<String>,
    pub(crate) ceiling: Option<String>,
    pub(crate) policy: Box<dyn CompactPolicy>,
    pub(crate) providers: Vec<Box<dyn DynContextProvider>>,
    pub(crate) approver: Option<Box<dyn DynApprover>>,
    pub(crate) meters: Vec<Box<dyn DynMeter>>,
    pub(crate) deps: TypeMap,
    pub(crate) trace_content: bool,
}

impl Config {
    pub(crate) fn mode(&self, name: &str) -> Result<&ModeProfile, ModeError> {
        self.modes.iter().find(|mode| mode.name == name).ok_or_else(|| ModeError::Unknown {
            mode: name.into(),
            known: self.modes.iter().map(|mode| mode.name.clone()).collect(),
        })
    }
}

impl Agent {
    /// Starts an agent on `model`.
    pub fn builder(model: impl Adapter) -> AgentBuilder {
        let config = Config {
            name: "agent".into(),
            model: Arc::new(model),
            instructions: Arc::default(),
            settings: Settings::default(),
            limits: Limits::default(),
            tools: Arc::default(),
            sources: Vec::new(),
            repairs: Vec::new(),
            hooks: Vec::new(),
            modes: Vec::new(),
            initial_mode: None,
            ceiling: None,
            policy: Box::new(MicroCompactPolicy::default()),
            providers: Vec::new(),
            approver: None,
            meters: Vec::new(),
            deps: TypeMap::default(),
            trace_content: false,
        };
        AgentBuilder { config, tools: Vec::new() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Agent({} on {:?})", self.0.name, self.0.model)
    }
}

/// Several tools, hooks or providers that are added together.
pub trait Extension {
    /// Adds them.
    fn install(self, agent: AgentBuilder) -> AgentBuilder;
}

/// Builds an [`Agent`].
#[must_use]
pub struct AgentBuilder {
    config: Config,
    tools: Vec<AnyTool>,
}

impl AgentBuilder {
    /// Names it, for traces and reports. Defaults to `agent`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.config.name = name.into();
        self
    }

    /// Sets the system prompt.
    pub fn instructions(mut self, text: impl Into<Arc<str>>) -> Self {
        self.config.instructions = text.into();
        self
    }

    /// Sets how the model generates. A forced tool choice holds from each prompt until a call is made.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.config.settings = settings;
        self
    }

    /// Sets what each run may spend.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.config.limits = limits;
        self
    }

    /// Sets [`Limits::max_turns`].
    pub fn max_turns(mut self, turns: u32) -> Self {
        self.config.limits.max_turns = turns;
        self
    }

    /// Adds a tool.
    pub fn tool<M>(mut self, tool: impl IntoTool<M>) -> Self {
        self.tools.push(tool.into_tool());
        self
    }

    /// Adds tools that can change between turns.
    pub fn tool_source(mut self, source: impl ToolSource) -> Self {
        self.config.sources.push(Box::new(source));
        self
    }

    /// Repairs the input of every tool, after the tool's own repair. An error goes to the model.
    pub fn repair(
        mut self,
        repair: impl Fn(&mut Value, &RepairContext<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.config.repairs.push(Box::new(repair));
        self
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.config.hooks.push(Arc::new(hook));
        self
    }

    /// Adds a mode that can be entered.
    pub fn mode(mut self, mode: ModeProfile) -> Self {
        self.config.modes.push(mode);
        self
    }

    /// Chooses the mode that is in force while a session's stack is empty.
    pub fn initial_mode(mut self, name: impl Into<String>) -> Self {
        self.config.initial_mode = Some(name.into());
        self
    }

    /// Holds every run within this mode's tools and permission. A hook or tool cannot enter a wider mode.
    pub fn ceiling(mut self, name: impl Into<String>) -> Self {
        self.config.ceiling = Some(name.into());
        self
    }

    /// Replaces the default [`MicroCompactPolicy`].
    pub fn compaction(mut self, policy: impl CompactPolicy) -> Self {
        self.config.policy = Box::new(policy);
        self
    }

    /// Adds a source of context, asked before each turn.
    pub fn context(mut self, provider: impl ContextProvider) -> Self {
        self.config.providers.push(Box::new(provider));
        self
    }

    /// Sets who is asked for approval. With none, the run pauses. Only the root's approver is ever asked.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.config.approver = Some(Box::new(approver));
        self
    }

    /// Adds a meter, which also governs this agent's descendants.
    pub fn meter(mut self, meter: impl Meter) -> Self {
        self.config.meters.push(Box::new(meter));
        self
    }

    /// Gives hooks and tools a [`Dep<T>`](crate::Dep) in every run.
    pub fn dep<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.config.deps.insert(Arc::new(value));
        self
    }

    /// Puts this agent's prompts, replies, tool inputs, results and error messages in its `tracing` spans. Off by
    /// default. A child has its own setting.
    pub fn trace_content(mut self, include: bool) -> Self {
        self.config.trace_content = include;
        self
    }

    /// Adds an extension.
    pub fn with(self, extension: impl Extension) -> Self {
        extension.install(self)
    }

    /// Checks that every name is legal, unique and refers to something.
    pub fn build(self) -> Result<Agent, BuildError> {
        let Self { mut config, tools } = self;
        config.tools = Arc::new(Toolset::new(tools)?);
        let check = |user: String, tool: &String| {
            let lazy = config.sources.iter().any(|source| source.may_provide(tool));
            if lazy || config.tools.get(tool).is_some() {
                return Ok(());
            }
            let known = config.tools.iter().map(|tool| tool.name().into()).collect();
            Err(BuildError::UnknownTool { user, tool: tool.clone(), known })
        };
        for (index, mode) in config.modes.iter().enumerate() {
            if config.modes.iter().take(index).any(|earlier| earlier.name == mode.name) {
                return Err(BuildError::DuplicateMode(mode.name.clone()));
            }
            let provided = &config.settings.provider_tools;
            let mut named =
                mode.named_tools().filter(|name| provided.iter().all(|it| it.name() != *name));
            named.try_for_each(|tool| check(format!("mode `{}`", mode.name), tool))?;
        }
        if let ToolChoice::Tool(tool) = &config.settings.tool_choice {
            check("the tool choice".into(), tool)?;
        }
        for name in config.initial_mode.iter().chain(&config.ceiling) {
            config.mode(name)?;
        }
        Ok(Agent(Arc::new(config)))
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AgentBuilder({} on {:?})", self.config.name, self.config.model)
    }
}

/// Why an agent could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum BuildError {
    /// A tool's name or schema cannot be used.
    #[error("tool `{tool}` {fault}")]
    InvalidTool { tool: String, fault: &'static str },
    /// Two tools share a name.
    #[error("two tools are named `{0}`; rename one")]
    DuplicateTool(String),
    /// Two modes share a name.
    #[error("two modes are named `{0}`; rename one")]
    DuplicateMode(String),
    /// `user`, a mode or the tool choice, names a tool that is not among those `known`.
    #[error("{user} lists unknown tool `{tool}`; registered tools are {}", listed(known))]
    UnknownTool { user: String, tool: String, known: Vec<String> },
    /// The initial mode or the ceiling is unknown.
    #[error(transparent)]
    Mode(#[from] ModeError),
}
