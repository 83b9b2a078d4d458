//! OpenAI Chat Completions, and the many servers that copy it.

mod balance;
mod calls;
mod details;
mod extras;
mod read;
mod think;
mod wire;
mod write;

pub(super) use read::Reader;
pub(super) use write::{head, turn};

/// The seals of reasoning text. Each names the field that the text came in, and must go back in.
const REASONING: &str = "reasoning";
const REASONING_CONTENT: &str = "reasoning_content";
/// Between tags at the start of `content`.
const THINK_TAGS: &str = "think";
/// In a field that no server takes back.
const ELSEWHERE: &str = "elsewhere";
const THINKING_PART: &str = "thinking";
