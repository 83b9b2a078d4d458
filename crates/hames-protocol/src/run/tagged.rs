//! A product's own values, which a journal holds as JSON.

use serde::{Serialize, de::DeserializeOwned};

/// A product's own type, with a stable name to store and send it under: session state or a notice.
pub trait Tagged: Serialize + DeserializeOwned {
    /// The name. Stored sessions depend on it.
    const TAG: &'static str;
}

/// A value of a [`Tagged`] type could not be written as JSON, or read back from what is stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the value tagged `{tag}` does not convert to or from JSON: {fault}")]
pub struct StateError {
    tag: &'static str,
    fault: String,
}

impl StateError {
    /// The error for a value of type `T`.
    pub fn of<T: Tagged>(fault: impl ToString) -> Self {
        Self { tag: T::TAG, fault: fault.to_string() }
    }
}
