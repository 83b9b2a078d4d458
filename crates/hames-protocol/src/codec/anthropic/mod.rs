//! Anthropic Messages.

mod read;
mod write;

pub(super) use read::Reader;
pub(super) use write::write;
