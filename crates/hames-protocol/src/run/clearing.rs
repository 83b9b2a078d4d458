use serde::{Deserialize, Serialize};

/// One body to clear. Each is cleared at most once (a text may be cut shorter), and the journal keeps the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Clearing {
    /// The journal entry that holds it.
    pub id: u64,
    /// Which part of that entry.
    pub kind: BodyKind,
}

/// What can be cleared, in the order that `MicroCompactPolicy` takes it, up to `Message`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BodyKind {
    /// Stale injected context, a child's report or a hook's instruction.
    Context,
    /// A tool's result.
    Result,
    /// The large inputs of a reply's calls.
    Input,
    /// The images and files in a user's message, or any that the provider refused.
    Media,
    /// A long text, but for this many bytes at its start.
    Tail(usize),
    /// A reply's text.
    Text,
    /// What is left of a reply and its results, or of injected context. The ledger takes its place.
    Shell,
    /// What is left of a user's message or a summary. The ledger takes its place.
    Message,
    /// A user's message that a provider did not accept. It is read from stored journals, and is never a candidate.
    Unsent,
    /// A user's message that `Session::clear_where` chose. It is never a candidate.
    Words,
    /// The inputs of all a reply's calls, which `clear_where` chose. It is never a candidate.
    Arguments,
}
