//! How much a provider may send. Past a limit the reply fails at once with [`ErrorKind::Protocol`].

use crate::error::{Error, ErrorKind};

const MIB: usize = 1 << 20;

/// One event or line of a stream, or a whole reply that is not streamed.
pub const EVENT_BYTES: usize = 64 * MIB;

/// The text, reasoning, arguments and sealed data of one reply.
pub const REPLY_BYTES: usize = 128 * MIB;

/// One response body, framing included.
pub const BODY_BYTES: usize = 2048 * MIB;

/// How much of an HTTP error's body is read. The status still decides the kind of error.
pub const ERROR_BODY_BYTES: usize = MIB;

/// How deeply the JSON of an event may nest.
pub const JSON_DEPTH: usize = 256;

pub(crate) fn exceeded(what: &str, limit: usize) -> Error {
    Error::new(ErrorKind::Protocol, format!("{what} is over the limit of {} MiB", limit / MIB))
}
