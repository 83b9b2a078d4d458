//! The values that a session exchanges with its store.

use std::sync::Arc;

use super::Standing;
use crate::guard::BoxError;

/// Where a session is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionRef {
    /// Names the session in its store.
    pub key: String,
    /// Sessions with the same affinity belong on one node or cache. It is sent to the provider as the cache key.
    pub affinity: Option<Arc<str>>,
}

impl SessionRef {
    /// A reference with no affinity.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), affinity: None }
    }

    /// Sets the affinity.
    #[must_use]
    pub fn with_affinity(mut self, affinity: impl Into<Arc<str>>) -> Self {
        self.affinity = Some(affinity.into());
        self
    }
}

impl<T: Into<String>> From<T> for SessionRef {
    fn from(key: T) -> Self {
        Self::new(key)
    }
}

/// One write to a session's journal.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    /// The number of the first of `records`.
    pub at: u64,
    /// The records to append.
    pub records: &'a [String],
    /// The records to put in place of those with these numbers.
    pub replaced: &'a [(u64, String)],
    /// Where the session stands after it.
    pub standing: &'a Standing,
}

/// Why a session store did not do as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another worker has the lease.
    #[error("another worker holds the session's lease")]
    Leased,
    /// Another worker wrote first.
    #[error("another worker has written to the session")]
    Conflict,
    /// The store itself failed.
    #[error("the session store failed: {0}")]
    Failed(#[source] BoxError),
}
