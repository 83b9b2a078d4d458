//! A server's and the SDK's words, made fit for an error message.

use std::error::Error;

use hames_protocol::Secrets;

use crate::{http::HttpError, transport::Stderr};

const MAX_FAULT: usize = 2000;

/// The whole chain, since the first message seldom names the cause.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    // The SDK does not give its client's error as a source.
    let error: &(dyn Error + 'static) = match error.downcast_ref() {
        Some(HttpError::Client(inner)) => inner,
        _ => error,
    };
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Redacts it and cuts it short.
pub(crate) fn tidy(secrets: &Secrets, fault: String) -> String {
    let mut fault = secrets.redact(fault);
    fault.truncate(fault.floor_char_boundary(MAX_FAULT));
    fault
}

/// A clause that quotes the end of a child's standard error, or nothing.
pub(crate) async fn last_words(stderr: Option<&Stderr>, secrets: &Secrets) -> String {
    let Some(stderr) = stderr else { return String::new() };
    let words = secrets.redact(stderr.last_words().await);
    match &words[words.ceil_char_boundary(words.len().saturating_sub(MAX_FAULT))..] {
        "" => String::new(),
        tail => format!("; its last output was:\n{tail}"),
    }
}
