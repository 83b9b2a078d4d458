use std::{collections::HashMap, sync::Arc};

use hames_protocol::{ToolSpec, erase, guard::BoxError, is_too_deep, run::RunStop};
use hames_session::READ_BACK;

use super::{Attributes, DynTool, RawTool};
use crate::{
    agent::{builder::BuildError, child::Child, context::RunContext, seams::knowledge::Injection},
    deps::{MissingDep, TypeMap},
    failure::misconfigured,
};

/// Any tool, with its type erased. Clones share it.
#[derive(Clone, Debug)]
pub struct AnyTool(Arc<Erased>);

#[derive(Clone, Debug)]
struct Erased {
    spec: ToolSpec,
    attributes: Attributes,
    selector: Option<ToolSelector>,
    fault: Option<&'static str>,
    body: Arc<dyn DynTool>,
}

impl AnyTool {
    /// Erases `tool`.
    pub fn new<M>(tool: impl IntoTool<M>) -> Self {
        tool.into_tool()
    }

    fn from_raw(tool: impl RawTool) -> Self {
        let spec = tool.spec();
        let fault = if !ToolSpec::is_valid_name(spec.name()) {
            Some("needs a name of up to 64 letters, digits, `_` or `-`, led by a letter or `_`")
        } else if spec.name() == READ_BACK {
            Some("has the name of the built-in tool that reads cleared bodies; rename it")
        } else if !spec.schema().is_object() || is_too_deep(spec.schema()) {
            Some("needs a schema that is a JSON object, at most 100 levels deep")
        } else if spec.schema()["type"].as_str().is_some_and(|kind| kind != "object") {
            Some("needs named parameters: a struct, or a schema of `\"type\": \"object\"`")
        } else {
            None
        };
        let (attributes, selector) = (tool.attributes(), tool.selector());
        Self(Arc::new(Erased { spec, attributes, selector, fault, body: Arc::new(tool) }))
    }

    /// The same tool, governed differently: `tool.configure(|it| it.permission = Permission::Ask)`.
    ///
    /// A change to `read_only` also decides whether its calls may overlap, unless it has a rule of its own.
    #[must_use]
    pub fn configure(&self, change: impl FnOnce(&mut Attributes)) -> Self {
        let mut tool = Erased::clone(&self.0);
        change(&mut tool.attributes);
        Self(Arc::new(tool))
    }

    /// What the model calls it by.
    pub fn name(&self) -> &str {
        self.0.spec.name()
    }

    /// What the model is told of it.
    pub fn spec(&self) -> &ToolSpec {
        &self.0.spec
    }

    /// How it is governed.
    pub fn attributes(&self) -> &Attributes {
        &self.0.attributes
    }

    /// Whether its name and schema are ones that an agent accepts. A source of others' tools should ask.
    pub fn is_usable(&self) -> bool {
        self.0.fault.is_none()
    }

    /// Those of `visible` that the model is told of, and any that their selector adds.
    pub(crate) fn select(run: &RunContext, visible: Vec<Self>) -> Vec<Self> {
        let selector = visible.iter().find_map(|tool| tool.0.selector);
        selector.into_iter().fold(visible, |visible, select| select(run, visible))
    }

    pub(crate) fn body(&self) -> &dyn DynTool {
        &*self.0.body
    }

    pub(crate) fn child(&self, name: &str) -> Option<&Child> {
        self.0.attributes.children.iter().find(|child| child.name() == name)
    }

    pub(crate) fn are_same(these: &[Self], those: &[Self]) -> bool {
        these.iter().map(|it| Arc::as_ptr(&it.0)).eq(those.iter().map(|it| Arc::as_ptr(&it.0)))
    }
}

/// A `Tool`, a [`RawTool`], an [`AnyTool`], or a function that makes one, as `#[tool]` generates. The compiler infers `M`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "put `#[tool]` on the function, or implement `Tool`"
)]
pub trait IntoTool<M> {
    /// Erases it.
    fn into_tool(self) -> AnyTool;
}

#[diagnostic::do_not_recommend]
impl<T, M> IntoTool<M> for T
where
    AnyTool: FromTool<M, T>,
{
    fn into_tool(self) -> AnyTool {
        AnyTool::from_tool(self)
    }
}

/// How a crate makes every implementor of its own tool trait [`IntoTool`], which the orphan rule forbids directly.
///
/// Implement it for [`AnyTool`], with a marker type of your own as `M`.
pub trait FromTool<M, T> {
    /// Erases `tool`.
    fn from_tool(tool: T) -> AnyTool;
}

impl FromTool<(), AnyTool> for AnyTool {
    fn from_tool(tool: AnyTool) -> AnyTool {
        tool
    }
}

impl<T: RawTool> FromTool<[(); 0], T> for AnyTool {
    fn from_tool(tool: T) -> AnyTool {
        AnyTool::from_raw(tool)
    }
}

impl<F: FnOnce() -> AnyTool> FromTool<fn(), F> for AnyTool {
    fn from_tool(make: F) -> AnyTool {
        make()
    }
}

/// Chooses which visible tools are described to the model, and may add its own. The others can still be called.
pub type ToolSelector = fn(&RunContext, Vec<AnyTool>) -> Vec<AnyTool>;

/// Tools that can come and go between turns. A change to the list is an edit, which costs the prompt cache.
pub trait ToolSource: Send + Sync + 'static {
    /// The tools now, in a stable order. It is asked as a run starts and before each turn, so keep the list ready.
    ///
    /// An error, or a name that is taken, ends the run with [`RunStop::SeamFailed`](crate::RunStop::SeamFailed).
    fn tools(
        &self,
        run: &RunContext,
    ) -> impl Future<Output = Result<Vec<AnyTool>, BoxError>> + Send;

    /// Context that goes with its tools. It is asked before each turn, as a context provider is.
    fn context(
        &self,
        _: &RunContext,
    ) -> impl Future<Output = Result<Vec<Injection>, BoxError>> + Send {
        async { Ok(Vec::new()) }
    }

    /// Whether it may one day provide this tool, so that a mode can name it.
    fn may_provide(&self, name: &str) -> bool {
        _ = name;
        false
    }
}

erase!(DynToolSource for ToolSource {
    async fn tools(run: &'a RunContext) -> Result<Vec<AnyTool>, BoxError>;
    async fn context(run: &'a RunContext) -> Result<Vec<Injection>, BoxError>;
    fn may_provide(name: &str) -> bool;
});

/// Tools with legal and distinct names, in the order that they are sent.
#[derive(Debug, Default)]
pub(crate) struct Toolset {
    tools: Vec<AnyTool>,
    by_name: HashMap<String, usize>,
}

impl Toolset {
    pub(crate) fn new(tools: Vec<AnyTool>) -> Result<Self, BuildError> {
        let mut by_name = HashMap::with_capacity(tools.len());
        for (index, tool) in tools.iter().enumerate() {
            if let Some(fault) = tool.0.fault {
                return Err(BuildError::InvalidTool { tool: tool.name().into(), fault });
            }
            if by_name.insert(tool.name().into(), index).is_some() {
                return Err(BuildError::DuplicateTool(tool.name().into()));
            }
        }
        Ok(Self { tools, by_name })
    }

    pub(crate) fn get(&self, name: &str) -> Option<&AnyTool> {
        self.tools.get(*self.by_name.get(name)?)
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, AnyTool> {
        self.tools.iter()
    }

    /// Fails if a tool, or one of a child's, requires what `deps` lack, so that nothing is spent before that is found.
    pub(crate) fn check_requirements(&self, deps: &[&TypeMap]) -> Result<(), RunStop> {
        for tool in &self.tools {
            let Attributes { requires, children, .. } = tool.attributes();
            if let Some(need) = requires.iter().find(|need| !deps.iter().any(|it| it.meets(need))) {
                return Err(misconfigured(format!(
                    "tool `{}`: {}",
                    tool.name(),
                    MissingDep(need.name)
                )));
            }
            for config in children.iter().map(|child| &child.agent.0) {
                config.tools.check_requirements(&[deps, &[&config.deps]].concat())?;
            }
        }
        Ok(())
    }
}
