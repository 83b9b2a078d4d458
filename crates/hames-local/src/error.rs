use std::{io, path::PathBuf};

use hames_protocol::{ConfigError, Error, ErrorKind};

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a model could not be loaded. Each message includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant and its fields")]
pub enum LoadError {
    #[error("`{name}` is neither a folder nor a Hugging Face model written `owner/name`")]
    Name { name: String },
    #[error("cannot download {file} of `{model}` into {}: {}", cache.display(), causes(&**source))]
    Download { model: String, file: &'static str, cache: PathBuf, source: BoxError },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot use {}: {source}", path.display())]
    Invalid { path: PathBuf, source: BoxError },
    #[error(
        "{} is damaged ({source}); it was removed, and the next start downloads it again",
        path.display()
    )]
    Damaged { path: PathBuf, source: BoxError },
    #[error(
        "`{model}` {reason}, and only dense Granite 4.0 models run embedded; serve it with Ollama or \
         llama.cpp and name it `ollama/...` or `llamacpp/...`"
    )]
    Unsupported { model: String, reason: String },
    #[error(transparent)]
    Config(#[from] ConfigError),
}

/// `error` and its root cause, since an HTTP client's own message rarely says what went wrong.
fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let message = error.to_string();
    let root = std::iter::successors(error.source(), |error| error.source()).last();
    match root.map(ToString::to_string) {
        Some(root) if !message.contains(&root) => format!("{message}: {root}"),
        _ => message,
    }
}

/// A request that the model cannot honour.
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRequest, message)
}

/// A failure while generating, which the same request would meet again.
pub(crate) fn failed(cause: impl std::fmt::Display) -> Error {
    let mut error = Error::new(ErrorKind::Server, format!("the embedded model failed: {cause}"));
    error.retryable = false;
    error
}
