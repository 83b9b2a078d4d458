//! What compaction may touch. Whatever is not listed here is safe from every policy.

use hames_protocol::Size;
use serde::{Deserialize, Serialize};

use super::{Item, Kind, View};
use crate::entry::{BodyKind, Clearing, Source};

/// Something that may be cleared.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// What to put in the plan.
    pub clearing: Clearing,
    /// The tool, for a result.
    pub tool: Option<String>,
    /// What clearing it saves. For a shell, that is after its bodies are cleared.
    pub frees: Size,
    /// How many newer replies there are; for a result, newer results; for a shell with results, the fewer.
    pub age: usize,
    /// Whether the model has replied since it was added.
    pub seen: bool,
}

/// Something that a mode spares from compaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// The results of this tool.
    ToolResults(String),
    /// Injected context with this key.
    Context(String),
    /// What the model wrote.
    AssistantText,
}

/// What is newer than the item being looked at.
#[derive(Clone, Copy, Default)]
struct Newer {
    replies: usize,
    results: usize,
    prompt: bool,
}

impl View {
    /// All that may be cleared, oldest first, but what `keep` names and the context under the `current` keys.
    pub fn candidates(&self, keep: &[Keep], current: &[String]) -> Vec<Candidate> {
        let mut found = Vec::new();
        let mut newer = Newer::default();
        // A round is a reply with its results, or any other message alone.
        for round in self.items.chunk_by(|_, next| matches!(next.kind, Kind::Result { .. })).rev() {
            let (first, after_round) = (found.len(), newer);
            let mut foldable = newer.replies > 0;
            for item in round.iter().rev() {
                let bodies = self.bodies(item, newer, keep, current);
                foldable &= matches!(bodies, Bodies::Foldable(_));
                let (Bodies::Foldable(kinds) | Bodies::Staying(kinds)) = bodies;
                found.extend(kinds.iter().filter_map(|kind| self.body(item, *kind, newer)));
                match item.kind {
                    Kind::Reply => newer.replies += 1,
                    Kind::Result { .. } => newer.results += 1,
                    Kind::Added(Source::Prompt) => newer.prompt = true,
                    _ => {}
                }
            }
            if let (true, [head, ..]) = (foldable, round) {
                let bodies: Size = found[first..].iter().map(|body| body.frees).sum();
                found.push(Candidate {
                    clearing: Clearing { id: head.id, kind: BodyKind::Shell },
                    tool: None,
                    frees: round.iter().map(|item| item.size).sum::<Size>() - bodies,
                    // Folding takes the round's results with it.
                    age: match round.len() {
                        1 => after_round.replies,
                        _ => after_round.replies.min(after_round.results),
                    },
                    seen: true,
                });
            }
        }
        found.reverse();
        found
    }

    fn bodies(&self, item: &Item, newer: Newer, keep: &[Keep], current: &[String]) -> Bodies {
        use BodyKind::{Context, Input, Media, Result, Text};
        let is_stale = |key: &String| !(self.is_latest(key, item) && current.contains(key));
        match &item.kind {
            Kind::Reply
                if keep.contains(&Keep::AssistantText) && !item.message.text().is_empty() =>
            {
                Bodies::Staying(&[Input])
            }
            Kind::Reply => Bodies::Foldable(&[Input, Text]),
            Kind::Result { tool, pinned: false }
                if !keep.iter().any(|it| matches!(it, Keep::ToolResults(kept) if kept == tool)) =>
            {
                Bodies::Foldable(&[Result])
            }
            Kind::Added(Source::Context { key, pinned: false })
                if is_stale(key)
                    && !keep.iter().any(|it| matches!(it, Keep::Context(kept) if kept == key)) =>
            {
                Bodies::Foldable(&[Context])
            }
            Kind::Added(Source::Instruction | Source::Signal { .. }) => {
                Bodies::Foldable(&[Context])
            }
            Kind::Added(_) if item.is_users() && (newer.replies > 0 || newer.prompt) => {
                Bodies::Staying(&[Media])
            }
            Kind::Added(_) | Kind::Result { .. } | Kind::Ledger => Bodies::Staying(&[]),
        }
    }

    fn body(&self, item: &Item, kind: BodyKind, newer: Newer) -> Option<Candidate> {
        let frees = item.size - item.cleared(kind)?.size;
        let (tool, age) = match &item.kind {
            Kind::Result { tool, .. } => (Some(tool.clone()), newer.results),
            // Context that was replaced is stale at once.
            Kind::Added(Source::Context { key, .. }) if !self.is_latest(key, item) => {
                (None, usize::MAX)
            }
            _ => (None, newer.replies),
        };
        let seen = newer.replies > 0 || matches!(item.kind, Kind::Reply);
        let clearing = Clearing { id: item.id, kind };
        (frees.tokens > 0).then_some(Candidate { clearing, tool, frees, age, seen })
    }

    fn is_latest(&self, key: &str, item: &Item) -> bool {
        self.context.get(key).is_some_and(|it| it.id == item.id)
    }
}

/// An item's clearable bodies, and whether the item itself may go.
enum Bodies {
    Foldable(&'static [BodyKind]),
    Staying(&'static [BodyKind]),
}
