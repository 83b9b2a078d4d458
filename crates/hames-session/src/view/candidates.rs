//! What compaction may touch. Whatever is not listed here is safe from every policy.

use hames_protocol::{
    Size,
    run::{BodyKind, Clearing, Source},
};
use serde::{Deserialize, Serialize};

use super::{Item, Kind, View};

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

/// A user's message that is longer than this counts as a paste.
const PASTE: u64 = 1024;
/// What is left of an old paste.
const OPENING: BodyKind = BodyKind::Tail(256);

/// What is newer than the item being looked at.
#[derive(Clone, Copy, Default)]
struct Newer {
    replies: usize,
    results: usize,
    users: bool,
    /// How many replies are newer than the newest prompt, once that has been passed.
    prompt: Option<usize>,
}

/// An item's clearable bodies, and whether the item itself may go to the ledger.
struct Clearable(&'static [BodyKind], bool);

impl View {
    /// All that may be cleared, oldest first, but what `keep` names.
    ///
    /// The first prompt, the newest prompt, the reply before it, the newest reply and all results that the model has
    /// not seen stay.
    pub fn candidates(&self, keep: &[Keep]) -> Vec<Candidate> {
        let is_prompt = |item: &&Item| matches!(item.kind, Kind::Added(Source::Prompt));
        let intent = self.items.iter().find(is_prompt).map(|item| item.id);
        let (mut found, mut newer) = (Vec::new(), Newer::default());
        for round in self.rounds().rev() {
            let (first, after_round, mut may_go) = (found.len(), newer, true);
            for item in round.iter().rev() {
                let Clearable(kinds, goes) =
                    self.clearable(item, newer, keep, intent == Some(item.id));
                may_go &= goes;
                found.extend(kinds.iter().filter_map(|kind| self.body(item, *kind, newer)));
                newer.users |= item.is_users();
                match item.kind {
                    Kind::Reply => newer.replies += 1,
                    Kind::Result { .. } => newer.results += 1,
                    Kind::Added(Source::Prompt) => _ = newer.prompt.get_or_insert(newer.replies),
                    _ => {}
                }
            }
            if let (true, [head, results @ ..]) = (may_go, round) {
                let bodies: Size = found[first..].iter().map(|body| body.frees).sum();
                let is_message =
                    head.is_users() || matches!(head.kind, Kind::Added(Source::Summary));
                let kind = if is_message { BodyKind::Message } else { BodyKind::Shell };
                found.push(Candidate {
                    clearing: Clearing { id: head.id, kind },
                    tool: None,
                    frees: self.as_counted(round.iter().map(|item| item.size).sum()) - bodies,
                    age: after_round.replies.min(if results.is_empty() {
                        usize::MAX
                    } else {
                        after_round.results
                    }),
                    seen: after_round.replies > 0,
                });
            }
        }
        found.reverse();
        found
    }

    fn clearable(&self, item: &Item, newer: Newer, keep: &[Keep], is_intent: bool) -> Clearable {
        use BodyKind::{Context, Input, Media, Result, Text};
        const STAYS: Clearable = Clearable(&[], false);
        let seen = newer.replies > 0;
        match &item.kind {
            _ if item.is_pinned() => STAYS,
            Kind::Reply => {
                let is_kept =
                    keep.contains(&Keep::AssistantText) && !item.message.text().is_empty();
                let stays = is_kept || !seen || newer.prompt == Some(newer.replies);
                if stays { Clearable(&[Input], false) } else { Clearable(&[Input, Text], true) }
            }
            Kind::Result { tool, .. }
                if seen && !keep.contains(&Keep::ToolResults(tool.clone())) =>
            {
                Clearable(&[Result], true)
            }
            Kind::Added(Source::Context { key, .. })
                if !self.is_latest(key, item) && !keep.contains(&Keep::Context(key.clone())) =>
            {
                Clearable(&[Context], true)
            }
            Kind::Added(Source::Instruction | Source::Signal { .. } | Source::Event { .. })
                if seen =>
            {
                Clearable(&[Context], true)
            }
            Kind::Added(Source::Summary) => Clearable(&[], true),
            Kind::Added(source @ (Source::Prompt | Source::Steering)) => {
                let is_newest =
                    !newer.users || (*source == Source::Prompt && newer.prompt.is_none());
                match (is_intent || is_newest, seen || newer.prompt.is_some()) {
                    (true, false) => STAYS,
                    (true, true) => Clearable(&[Media], false),
                    _ if item.size.bytes > PASTE => Clearable(&[Media, OPENING], true),
                    _ => Clearable(&[Media], true),
                }
            }
            _ => STAYS,
        }
    }

    fn body(&self, item: &Item, kind: BodyKind, newer: Newer) -> Option<Candidate> {
        let (tool, age) = match &item.kind {
            Kind::Result { tool, .. } => (Some(tool.clone()), newer.results),
            // Context that was replaced is stale at once.
            Kind::Added(Source::Context { .. }) => (None, usize::MAX),
            _ => (None, newer.replies),
        };
        let seen = newer.replies > 0 || matches!(item.kind, Kind::Reply);
        let (clearing, frees) = (Clearing { id: item.id, kind }, self.frees(item, kind));
        (frees.tokens > 0).then_some(Candidate { clearing, tool, frees, age, seen })
    }

    /// What clearing one body saves.
    pub(super) fn frees(&self, item: &Item, kind: BodyKind) -> Size {
        item.cleared(kind)
            .map(|cleared| self.as_counted(item.size - cleared.size))
            .unwrap_or_default()
    }

    fn is_latest(&self, key: &str, item: &Item) -> bool {
        self.context.get(key).is_some_and(|it| it.id == item.id)
    }
}
