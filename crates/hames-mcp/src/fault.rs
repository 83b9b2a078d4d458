//! A server's and the SDK's words, made fit for an error message.

use std::error::Error;

use hames_protocol::Secrets;

pub(crate) const MAX_FAULT: usize = 2000;

/// The whole chain, since the first message seldom names the cause.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Redacts `fault` and cuts it short.
pub(crate) fn tidy(secrets: &Secrets, fault: String) -> String {
    let mut fault = secrets.redact(fault);
    fault.truncate(fault.floor_char_boundary(MAX_FAULT));
    fault
}
