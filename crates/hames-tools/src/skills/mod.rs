//! Instructions that cost a line each until the model asks for them.

mod index;
mod tools;

use std::{collections::BTreeSet, fmt, pin::Pin, sync::Arc};

use hames_kernel::{
    AgentBuilder, BoxError, Extension, RunContext, ToolOutput,
    seams::knowledge::{ContextProvider, Injection, SkillInfo, SkillLoader},
};

/// Gives an agent the skills of a [`SkillLoader`].
///
/// The model sees an index, which is brought up to date before each turn. [`LOAD`](Self::LOAD) gives it a skill's
/// text, which compaction never clears; [`FIND`](Self::FIND) searches those that the index has no room for. A mode
/// that hides `LOAD` gets no index.
#[derive(Clone)]
#[must_use]
pub struct Skills {
    loader: Arc<dyn DynLoader>,
    only: Option<Arc<BTreeSet<String>>>,
    index_tokens: u64,
}

impl Skills {
    /// The name of the tool that loads a skill.
    pub const LOAD: &str = "load_skill";
    /// The name of the tool that searches names and descriptions.
    pub const FIND: &str = "find_skills";
    /// The longest skill, in bytes. A longer one is refused, since it would stay in the context for good.
    pub const MAX_BYTES: usize = 100_000;

    /// All that `loader` lists, now or later.
    pub fn new(loader: impl SkillLoader) -> Self {
        Self { loader: Arc::new(loader), only: None, index_tokens: 2_000 }
    }

    /// Leaves out every skill but these. The others can be neither found nor loaded.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.only = Some(Arc::new(names.into_iter().map(Into::into).collect()));
        self
    }

    /// The most estimated tokens that the index may take. Defaults to 2,000.
    pub fn index_tokens(mut self, tokens: u64) -> Self {
        self.index_tokens = tokens;
        self
    }

    /// By name, so that a loader's changing order is not taken for news.
    pub(crate) async fn list(&self) -> Result<Vec<SkillInfo>, BoxError> {
        let mut skills = self.loader.list().await?;
        skills.retain(|skill| self.only.as_ref().is_none_or(|only| only.contains(&skill.name)));
        skills.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(skills)
    }
}

impl Extension for Skills {
    fn install(self, agent: AgentBuilder) -> AgentBuilder {
        let skills = Arc::new(self);
        agent.tool(skills.load_skill()).tool(skills.find_skills()).context(Index(skills))
    }
}

impl fmt::Debug for Skills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { only, index_tokens, .. } = self;
        write!(f, "Skills(only {only:?}, in {index_tokens} tokens)")
    }
}

struct Index(Arc<Skills>);

impl ContextProvider for Index {
    async fn provide(&self, run: &RunContext) -> Result<Vec<Injection>, BoxError> {
        if !run.visible_tools().iter().any(|tool| tool.name() == Skills::LOAD) {
            return Ok(Vec::new());
        }
        let index = index::render(&self.0.list().await?, self.0.index_tokens);
        Ok(index.map(|text| Injection::new("skills", text)).into_iter().collect())
    }
}

type Asked<'a, T> = Pin<Box<dyn Future<Output = Result<T, BoxError>> + Send + 'a>>;

trait DynLoader: Send + Sync {
    fn list(&self) -> Asked<'_, Vec<SkillInfo>>;
    fn load<'a>(&'a self, name: &'a str) -> Asked<'a, Option<String>>;
    fn read_file<'a>(&'a self, name: &'a str, path: &'a str) -> Asked<'a, Option<ToolOutput>>;
}

impl<T: SkillLoader> DynLoader for T {
    fn list(&self) -> Asked<'_, Vec<SkillInfo>> {
        Box::pin(SkillLoader::list(self))
    }

    fn load<'a>(&'a self, name: &'a str) -> Asked<'a, Option<String>> {
        Box::pin(SkillLoader::load(self, name))
    }

    fn read_file<'a>(&'a self, name: &'a str, path: &'a str) -> Asked<'a, Option<ToolOutput>> {
        Box::pin(SkillLoader::read_file(self, name, path))
    }
}
