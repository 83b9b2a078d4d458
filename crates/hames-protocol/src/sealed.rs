use std::{
    collections::BTreeSet,
    fmt,
    hash::{Hash, Hasher},
    panic::RefUnwindSafe,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::digest::digest;

/// The dialect, endpoint and model that made a [`Sealed`]. It is stored, so it must hold no credential.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Origin {
    name: Arc<str>,
    /// Recognises the names that earlier releases gave this origin.
    #[serde(skip)]
    alias: Option<Alias>,
}

type Alias = Arc<dyn Fn(&str) -> bool + Send + Sync + RefUnwindSafe>;

impl Origin {
    /// Two origins are the same if their names are.
    pub fn new(name: impl Into<Arc<str>>) -> Self {
        Self { name: name.into(), alias: None }
    }

    #[cfg(feature = "http")]
    pub(crate) fn also_opening(
        self,
        alias: impl Fn(&str) -> bool + Send + Sync + RefUnwindSafe + 'static,
    ) -> Self {
        Self { alias: Some(Arc::new(alias)), ..self }
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Origin {}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Origin").field(&self.name).finish()
    }
}

/// What a provider needs back verbatim: a signature, encrypted reasoning, an item id, a server-side block.
///
/// Only its origin can open it, so it never reaches another provider.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed(Arc<Inner>);

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Inner {
    origin: Origin,
    data: String,
    bound: bool,
}

impl Sealed {
    /// Data that stays valid when earlier history is edited.
    pub fn new(origin: &Origin, data: impl Into<String>) -> Self {
        Self::seal(origin, data.into(), false)
    }

    /// Data that the provider ties to everything sent before it, so that an edit voids it.
    pub fn bound(origin: &Origin, data: impl Into<String>) -> Self {
        Self::seal(origin, data.into(), true)
    }

    fn seal(origin: &Origin, data: String, bound: bool) -> Self {
        Self(Arc::new(Inner { origin: origin.clone(), data, bound }))
    }

    /// The data, if `origin` made it.
    pub fn open(&self, origin: &Origin) -> Option<&str> {
        let made_by = &self.0.origin;
        (made_by == origin || origin.alias.as_ref().is_some_and(|alias| alias(&made_by.name)))
            .then_some(&self.0.data)
    }

    /// Whether an edit to earlier history voids it.
    pub fn is_bound(&self) -> bool {
        self.0.bound
    }

    /// The size of the data in bytes.
    pub fn size(&self) -> usize {
        self.0.data.len()
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sealed({} bytes)", self.size())
    }
}

/// The origins whose [`Sealed`] data a provider has refused. It can be stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
// Digests, because the name of an origin in a stored journal may hold a key.
pub struct RefusedSeals(BTreeSet<String>);

impl RefusedSeals {
    /// Whether nothing was refused.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `sealed` comes from a refused origin.
    pub fn contains(&self, sealed: &Sealed) -> bool {
        !self.is_empty() && self.0.contains(&digest(&sealed.0.origin.name, 0))
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

/// Refuses the origins of the given seals.
impl<'a> FromIterator<&'a Sealed> for RefusedSeals {
    fn from_iter<I: IntoIterator<Item = &'a Sealed>>(seals: I) -> Self {
        Self(seals.into_iter().map(|sealed| digest(&sealed.0.origin.name, 0)).collect())
    }
}
