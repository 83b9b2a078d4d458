use std::{collections::BTreeMap, fmt, sync::Arc};

use hames_kernel::{
    AgentBuilder, AnyTool, BoxError, IntoTool, ToolSource, seams::knowledge::SkillLoader,
};
use hames_protocol::Adapter;

use crate::skills::Skills;

type FindModel = dyn Fn(&str) -> Result<Arc<dyn Adapter>, BoxError> + Send + Sync;

/// The models, tools and skills that an [`AgentProfile`](crate::AgentProfile) can name. An agent gets only those
/// that its profile does name.
#[must_use]
pub struct Catalog {
    pub(super) find_model: Box<FindModel>,
    pub(super) entries: BTreeMap<String, Box<dyn Entry>>,
    /// A name that was given to two entries.
    pub(super) clash: Option<String>,
    pub(super) skills: Option<Skills>,
}

impl Catalog {
    /// A catalog that gets its models from `find_model`, such as `|name| hames::model(name)`.
    pub fn new<A: Adapter, E: Into<BoxError>>(
        find_model: impl Fn(&str) -> Result<A, E> + Send + Sync + 'static,
    ) -> Self {
        let find_model: Box<FindModel> =
            Box::new(move |name| Ok(Arc::new(find_model(name).map_err(Into::into)?)));
        Self { find_model, entries: BTreeMap::new(), clash: None, skills: None }
    }

    /// Adds a tool, under its own name.
    pub fn tool<M>(self, tool: impl IntoTool<M>) -> Self {
        let tool = tool.into_tool();
        self.entry(tool.name().into(), tool)
    }

    /// Adds tools that can change between turns. A profile takes them all by listing `name`.
    pub fn tool_source(self, name: impl Into<String>, source: impl ToolSource + Clone) -> Self {
        self.entry(name.into(), Source(source))
    }

    /// Sets where skills come from.
    pub fn skills(mut self, loader: impl SkillLoader) -> Self {
        self.skills = Some(Skills::new(loader));
        self
    }

    fn entry(mut self, name: String, entry: impl Entry + 'static) -> Self {
        if self.entries.insert(name.clone(), Box::new(entry)).is_some() {
            self.clash = Some(name);
        }
        self
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("tools", &self.entries.keys()).finish_non_exhaustive()
    }
}

/// What a name in a profile's `tools` stands for.
pub(super) trait Entry: Send + Sync {
    fn install(&self, agent: AgentBuilder) -> AgentBuilder;
    fn provides(&self, tool: &str) -> bool;
}

impl Entry for AnyTool {
    fn install(&self, agent: AgentBuilder) -> AgentBuilder {
        agent.tool(self.clone())
    }

    fn provides(&self, tool: &str) -> bool {
        self.name() == tool
    }
}

struct Source<S>(S);

impl<S: ToolSource + Clone> Entry for Source<S> {
    fn install(&self, agent: AgentBuilder) -> AgentBuilder {
        agent.tool_source(self.0.clone())
    }

    fn provides(&self, tool: &str) -> bool {
        self.0.may_provide(tool)
    }
}
