use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

/// Why a reply failed, sorted by what the caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing, wrong or not allowed to do this.
    Auth,
    /// Too many requests for now; waiting helps.
    RateLimit,
    /// Credit or a spending limit is used up; waiting does not help.
    Quota,
    /// The provider is short of capacity.
    Overloaded,
    /// The request holds more tokens or bytes than the model takes; a shorter history helps.
    ContextOverflow,
    /// The provider refuses this request or something in it: a setting, a file, or words that its moderation flags.
    InvalidRequest,
    /// No such model or endpoint.
    NotFound,
    /// The provider failed.
    Server,
    /// The connection failed, went silent or closed early.
    Transport,
    /// The reply could not be understood, or passed a size limit.
    Protocol,
}

impl ErrorKind {
    /// The name that this kind is serialised under.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::RateLimit => "rate_limit",
            Self::Quota => "quota",
            Self::Overloaded => "overloaded",
            Self::ContextOverflow => "context_overflow",
            Self::InvalidRequest => "invalid_request",
            Self::NotFound => "not_found",
            Self::Server => "server",
            Self::Transport => "transport",
            Self::Protocol => "protocol",
        }
    }
}

/// A failed reply. It never holds a credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Error {
    /// What sort of failure it was.
    pub kind: ErrorKind,
    /// The provider's own words, where it gave any.
    pub message: String,
    /// Whether sending the same request again may succeed.
    pub retryable: bool,
    /// The HTTP status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The provider's id for the request, to quote to its support.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// How long the provider asked us to wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Duration>,
    #[serde(skip)]
    pub(crate) source: Source,
}

/// The error that caused an [`Error`]. The message repeats its words, so it is not stored, compared or printed.
#[derive(Clone, Default)]
pub(crate) struct Source(Option<Arc<dyn std::error::Error + Send + Sync>>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}

impl Error {
    /// An error that is retryable if its kind usually is.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{Overloaded, RateLimit, Server, Transport};
        let retryable = matches!(kind, RateLimit | Overloaded | Server | Transport);
        Self {
            kind,
            message: message.into(),
            retryable,
            status: None,
            request_id: None,
            retry_after: None,
            source: Source::default(),
        }
    }

    /// Sets what [`std::error::Error::source`] returns.
    #[must_use]
    pub fn with_source(self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self { source: Source(Some(source.into().into())), ..self }
    }

    pub(crate) fn cut() -> Self {
        Self::new(ErrorKind::Transport, "the reply ended before it was complete")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind.as_str(), self.message)?;
        if let Some(status) = self.status {
            write!(f, " (HTTP {status})")?;
        }
        if let Some(id) = &self.request_id {
            write!(f, " (request {id})")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.0.as_deref()?)
    }
}
