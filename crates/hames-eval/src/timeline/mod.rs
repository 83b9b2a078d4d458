//! A journal in reading order, which transcripts and viewers are made from.

mod tree;

use std::time::{Duration, SystemTime};

use hames_kernel::{
    ChildId,
    journal::{Entry, Record},
};
use hames_protocol::Usage;

/// One line of a [`timeline`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// What sort of thing happened.
    pub kind: StepKind,
    /// A few words, such as `user` or `call weather`.
    pub label: String,
    /// What was said, sent or returned. Media are named, not included.
    pub text: String,
    /// Whether it is an error, a denial or a run that did not get to its end.
    pub failed: bool,
    /// How many calls and children it stands under.
    pub depth: usize,
    /// The child that it belongs to, or begins; `None` for the root.
    pub child: Option<ChildId>,
    /// The number of the record that began it.
    pub record: u64,
    /// When that record was made.
    pub at: SystemTime,
    /// When it began, leaving out the time between runs.
    pub start: Duration,
    /// How long it took, for a reply, a child or a call whose tool ran.
    pub duration: Option<Duration>,
    /// How long the call had waited, for an answer to a request for approval.
    pub waited: Option<Duration>,
    /// What it cost in US dollars, for a turn whose price was known.
    pub cost: Option<f64>,
}

/// What a [`Step`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum StepKind {
    /// A message for the model.
    Message,
    /// An agent's request `number`, from 1, of `context` tokens (as reported, or else estimated), and its reply.
    Turn { number: u32, context: u64, usage: Usage },
    /// A reply's reasoning.
    Thinking,
    /// A call. Its approvals, children and result follow, one level deeper.
    Call,
    /// A call's result.
    Result,
    /// A child. Its steps follow, one level deeper.
    Child,
    /// An approval, a repair, a recorded decision, an accepted artifact or a change of mode.
    Decision,
    /// The system prompt or the tool list was set.
    Frame,
    /// Bodies were cleared.
    Compaction,
    /// A run ended.
    End,
}

/// A journal as a tree, depth first: results stand under their calls and children under the calls that began them,
/// so the order does not depend on which of several parallel calls finished first.
pub fn timeline(journal: &[Record]) -> Vec<Step> {
    tree::steps(journal)
}

/// The journal as text with no clock, token count or random id in it, to compare or to snapshot with insta.
pub fn transcript(journal: &[Record]) -> String {
    let mut text = String::new();
    for step in timeline(journal) {
        let indent = "  ".repeat(step.depth);
        let mut lines = step.text.lines();
        text += &match lines.next() {
            Some(first) => format!("{indent}{}: {first}", step.label).trim_end().to_owned(),
            None => format!("{indent}{}", step.label),
        };
        lines.for_each(|line| text += format!("\n{indent}  | {line}").trim_end());
        text.push('\n');
    }
    // Idempotency keys hold the session's id, and tools tend to quote them.
    journal.iter().fold(text, |text, record| match &record.entry {
        Entry::Created { id } if !id.is_empty() => text.replace(id, "[session]"),
        _ => text,
    })
}
