use hames_kernel::{BoxError, SessionError, seams::ops::StoreError};

/// Why a [`Client`](crate::Client) or a [`Worker`](crate::Worker) did not do as asked.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Error {
    /// The store failed.
    #[error(transparent)]
    Store(StoreError),
    /// The session could not be read or changed.
    #[error(transparent)]
    Session(#[from] SessionError),
    /// A run has the session.
    #[error("a run has the session; stop it, or wait for its end")]
    Busy,
    /// The command or key cannot be stored, for this reason. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// The session has no event number `after`, as its `last` is earlier. It was probably deleted.
    #[error("cannot follow from event {after}: the session has {last}")]
    Cursor { after: u64, last: u64 },
    /// A stored input or event is unreadable. A later release may have written it.
    #[error("a stored input or event is unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// Workers have given up on the session. The text says what to do.
    #[error("the session is parked: {0}")]
    Parked(String),
    /// The command is done, and no run of its own is in the log.
    #[error(
        "the command has no run to wait for: it started none, was cancelled, or its events were erased"
    )]
    NoRun,
    /// The engine failed.
    #[error("the engine failed: {0}")]
    Engine(#[source] BoxError),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Leased => Self::Busy,
            error => Self::Store(error),
        }
    }
}
