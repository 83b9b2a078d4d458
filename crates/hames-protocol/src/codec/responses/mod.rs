//! OpenAI Responses.

mod read;
mod seen;
mod server_tools;
mod wire;
mod write;

pub(super) use read::Reader;
pub(super) use write::{head, turn};
