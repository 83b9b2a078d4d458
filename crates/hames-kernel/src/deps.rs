use std::{
    any::{Any, TypeId, type_name},
    collections::HashMap,
    ops::Deref,
    sync::Arc,
};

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
    pub(crate) name: &'static str,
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

#[derive(Clone, Debug, Default)]
pub(crate) struct TypeMap(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl TypeMap {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: Arc<T>) {
        self.0.insert(TypeId::of::<T>(), value);
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.0.get(&TypeId::of::<T>())?.clone().downcast().ok()
    }

    pub(crate) fn meets(&self, requirement: &Requirement) -> bool {
        self.0.contains_key(&requirement.id)
    }
}
