//! Anthropic Messages.

mod read;
mod server_tools;
mod usage;
mod wire;
mod write;

pub(super) use read::Reader;
pub(super) use write::{head, is_adaptive, thinking, turn};
