//! What the agent knows: context for each turn, and skills on demand.

use hames_protocol::{Message, Part, Role, erase, guard::BoxError, run::ToolOutput};

use crate::agent::context::RunContext;

/// Supplies context before each turn: recall, the time, the state of a document.
pub trait ContextProvider: Send + Sync + 'static {
    /// All that should be in view this turn. What the model can already see is not added again.
    ///
    /// An error ends the run with [`RunStop::SeamFailed`](crate::RunStop::SeamFailed).
    fn provide(
        &self,
        run: &RunContext,
    ) -> impl Future<Output = Result<Vec<Injection>, BoxError>> + Send;
}

erase!(DynContextProvider for ContextProvider {
    async fn provide(run: &'a RunContext) -> Result<Vec<Injection>, BoxError>;
});

/// A piece of context. It is appended to the conversation and marked as not being the user's words.
#[derive(Clone, Debug, PartialEq)]
pub struct Injection {
    pub(crate) key: String,
    pub(crate) message: Message,
    pub(crate) pinned: bool,
}

impl Injection {
    /// `key` says what it is about. It is added only if it differs from the last piece with that key, and
    /// it is withdrawn from view once it is no longer provided.
    pub fn new(key: impl Into<String>, content: impl Into<Message>) -> Self {
        Self { key: key.into(), message: content.into(), pinned: false }
    }

    /// Spares it from compaction for good. If it is in view unpinned, it is added again.
    #[must_use]
    pub fn pinned(mut self) -> Self {
        self.pinned = true;
        self
    }

    pub(crate) fn extend(&mut self, more: Self) {
        let parts = [self.message.parts(), &[Part::text("\n")], more.message.parts()].concat();
        self.message = Message::new(Role::User, parts);
        self.pinned |= more.pinned;
    }
}

/// Finds instructions that the model loads only when it needs them.
pub trait SkillLoader: Send + Sync + 'static {
    /// The skills that there are now. It is asked again in mid-session.
    fn list(&self) -> impl Future<Output = Result<Vec<SkillInfo>, BoxError>> + Send;

    /// The whole text of a skill, or `None` if there is no such skill.
    fn load(&self, name: &str) -> impl Future<Output = Result<Option<String>, BoxError>> + Send;

    /// A file that comes with a skill, or `None`. The model wrote `path`, so it must not lead out of the skill.
    fn read_file(
        &self,
        name: &str,
        path: &str,
    ) -> impl Future<Output = Result<Option<ToolOutput>, BoxError>> + Send {
        _ = (name, path);
        async { Ok(None) }
    }
}

/// A skill's line in the index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkillInfo {
    /// What it is loaded by.
    pub name: String,
    /// When to use it.
    pub description: String,
}
