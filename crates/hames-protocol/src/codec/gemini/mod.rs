//! Gemini's `streamGenerateContent`.

mod partial;
mod read;
mod write;

pub(super) use read::Reader;
pub(super) use write::{head, turn};
