//! OpenAI Responses.

mod read;
mod seen;
mod wire;
mod write;

pub(super) use read::Reader;
pub(super) use write::{head, turn};
