use std::{
    any::{Any, TypeId, type_name},
    collections::HashMap,
    fmt,
    ops::Deref,
    sync::Arc,
};

use crate::{AnyTool, RunContext, RunStop};

/// A value that the caller gave to the agent or the run, found by its type.
#[derive(Debug)]
pub struct Dep<T>(pub(crate) Arc<T>);

impl<T> Clone for Dep<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Dep<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A dependency that a tool cannot run without. A run that lacks it ends before its first model call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requirement {
    id: TypeId,
    name: &'static str,
}

impl Requirement {
    /// Requires a [`Dep<T>`].
    pub fn of<T: 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

/// No dependency of the wanted type was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no dependency of type `{0}`; give one with `AgentBuilder::dep` or `Input::dep`")]
pub struct MissingDep(pub(crate) &'static str);

#[derive(Clone, Default)]
pub(crate) struct TypeMap(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl TypeMap {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: Arc<T>) {
        self.0.insert(TypeId::of::<T>(), value);
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.0.get(&TypeId::of::<T>())?.clone().downcast().ok()
    }

    fn meets(&self, requirement: &Requirement) -> bool {
        self.0.contains_key(&requirement.id)
    }
}

impl fmt::Debug for TypeMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values", self.0.len())
    }
}

/// Fails if one of `tools` requires a dependency that the run lacks.
pub(crate) fn check_requirements<'a>(
    run: &RunContext,
    tools: impl IntoIterator<Item = &'a AnyTool>,
) -> Result<(), RunStop> {
    let is_met = |need: &Requirement| run.deps().any(|deps| deps.meets(need));
    tools.into_iter().try_for_each(|tool| check_tool(tool, &is_met))
}

/// Checks its children's tools too, so that nothing is spent before a lack is found.
fn check_tool(tool: &AnyTool, is_met: &dyn Fn(&Requirement) -> bool) -> Result<(), RunStop> {
    let attributes = tool.attributes();
    if let Some(need) = attributes.requires.iter().find(|need| !is_met(need)) {
        let (tool, missing) = (tool.name(), MissingDep(need.name));
        return Err(RunStop::misconfigured(format!("tool `{tool}`: {missing}")));
    }
    attributes.children.iter().try_for_each(|child| {
        let config = &child.agent.0;
        let is_met = |need: &Requirement| config.deps.meets(need) || is_met(need);
        config.tools.iter().try_for_each(|tool| check_tool(tool, &is_met))
    })
}
