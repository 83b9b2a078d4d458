//! Anthropic Messages.

mod read;
mod wire;
mod write;

pub(super) use read::Reader;
pub(super) use write::{head, thinking, turn};
