//! Gemini's `streamGenerateContent`.

mod partial;
mod read;
mod server_tools;
mod write;

pub(super) use read::Reader;
pub(super) use write::{head, turn};

/// Before Gemini 3, calls have no ids, results hold no media, and thinking has a budget.
fn is_legacy(model: &str) -> bool {
    model.contains("gemini-1") || model.contains("gemini-2")
}
