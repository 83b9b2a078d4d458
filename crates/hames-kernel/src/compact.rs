use serde::{Deserialize, Serialize};

use crate::{RunContext, Size};

/// Chooses what to clear from the context. It calls no model and rewrites nothing.
///
/// A policy can pick only from [`ContextView::candidates`], so none can lose a session's identity.
pub trait CompactPolicy: Send + Sync + 'static {
    /// Asked before every request. An empty plan changes nothing, which keeps the prompt cache.
    fn plan(&self, context: &ContextView<'_>) -> Vec<Clearing>;

    /// The most bytes of one result's text that are sent, given the `limit` of a request. The rest is read back.
    fn result_limit(&self, limit: Size) -> usize {
        MicroCompactPolicy::default().result_limit(limit)
    }
}

/// The context, as a [`CompactPolicy`] sees it.
#[derive(Debug)]
pub struct ContextView<'a> {
    /// The estimated size of the next request.
    pub size: Size,
    /// The most that the model takes, less room for its reply.
    pub limit: Size,
    /// How many times in a row the provider has refused this turn's request as too large.
    pub overflows: u8,
    pub(crate) run: &'a RunContext,
    /// The keys of the context that was provided this turn, and so is not stale.
    pub(crate) current: &'a [String],
}

impl ContextView<'_> {
    /// All that may be cleared, oldest first. Identity, pins and what the mode spares are absent.
    pub fn candidates(&self) -> Vec<Candidate> {
        let keep = self.run.mode().map_or(&[][..], |mode| &mode.compaction_keep_extra);
        self.run.thread(|thread| thread.history.candidates(keep, self.current))
    }
}

/// One body to clear. Each is cleared at most once, and the journal keeps the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Clearing {
    /// The journal entry that holds it.
    pub id: u64,
    /// Which part of that entry.
    pub kind: BodyKind,
}

/// What can be cleared, in the order that [`MicroCompactPolicy`] takes it, up to `Shell`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BodyKind {
    /// Stale injected context, a child's report or a hook's instruction.
    Context,
    /// A tool's result.
    Result,
    /// The large inputs of a reply's calls.
    Input,
    /// The images and files in a user's message, or any that the provider refused.
    Media,
    /// A reply's text.
    Text,
    /// What is left of a reply and its results, or of injected context. It folds into the ledger.
    Shell,
    /// A user's message that overflowed the window or was refused as invalid, once the user has sent another.
    Unsent,
    /// A user's message that [`Session::clear_where`](crate::Session::clear_where) chose. It is never a candidate.
    Words,
    /// The inputs of all a reply's calls, which `clear_where` chose. It is never a candidate.
    Arguments,
}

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

/// The default policy: once the context passes a high mark, clear the oldest bodies down to a low one.
///
/// The marks apply to tokens, bytes and images alike. Recent bodies go only when the request would not fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MicroCompactPolicy {
    /// The share of the limit at which to compact. Defaults to 0.85.
    pub high: f64,
    /// The share of the limit to compact down to. Defaults to 0.45.
    pub low: f64,
    /// How many of the latest results and replies are spared. Defaults to 4.
    pub keep_recent: usize,
    /// Clear old results before every request, whatever the size. This costs the prompt cache. Off by default.
    pub every_turn: bool,
    /// The share of the limit that one result may fill before it is cut. Defaults to 0.25.
    pub result_share: f64,
}

impl Default for MicroCompactPolicy {
    fn default() -> Self {
        Self { high: 0.85, low: 0.45, keep_recent: 4, every_turn: false, result_share: 0.25 }
    }
}

impl CompactPolicy for MicroCompactPolicy {
    fn plan(&self, context: &ContextView<'_>) -> Vec<Clearing> {
        let ContextView { size, limit, overflows, .. } = *context;
        let high = limit.scaled(self.high);
        if overflows == 0 && !size.exceeds(high) && !self.every_turn {
            return Vec::new();
        }
        let mut plan = Plan { size, clearings: Vec::new() };
        let (unsent, mut candidates): (Vec<_>, Vec<_>) =
            context.candidates().into_iter().partition(|it| it.clearing.kind == BodyKind::Unsent);
        // The user's words go only if nothing else would do; and then first, so that the rest can stay.
        let floor = size - candidates.iter().map(|it| it.frees).sum();
        if overflows > 0 || floor.exceeds(limit) {
            unsent.iter().for_each(|it| plan.add(it));
        }
        candidates.sort_by_key(|it| (!it.seen, it.clearing.kind));
        let is_old = |it: &Candidate| it.seen && it.age >= self.keep_recent;
        let (mut old, recent): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_old);

        if self.every_turn {
            let routine = old.extract_if(.., |it| it.clearing.kind <= BodyKind::Result);
            routine.for_each(|it| plan.add(&it));
        }
        if overflows > 0 {
            // The estimate was wrong, so shrink by proportion. Bytes are rarely the cause: try tokens first.
            let share = size.scaled(0.5_f64.powi(overflows.into()));
            let bytes = if overflows > 1 { share.bytes } else { high.bytes };
            plan.shrink(old.iter().chain(&recent), Size { tokens: share.tokens, bytes, ..high });
        } else if plan.size.exceeds(high) {
            let (routine, size) = (plan.clearings.len(), plan.size);
            plan.shrink(&old, limit.scaled(self.low));
            if plan.size.exceeds(limit) {
                plan.shrink(&recent, high);
            }
            // Near a floor of things that must stay, small gains would cost the cache every turn.
            let gains = (size - plan.size).exceeds(limit.scaled((self.high - self.low) / 4.0));
            if !gains && !size.exceeds(limit) {
                plan.clearings.truncate(routine);
            }
        }
        plan.clearings
    }

    fn result_limit(&self, limit: Size) -> usize {
        limit.scaled(self.result_share).text_bytes()
    }
}

struct Plan {
    size: Size,
    clearings: Vec<Clearing>,
}

impl Plan {
    fn add(&mut self, candidate: &Candidate) {
        self.size = self.size - candidate.frees;
        self.clearings.push(candidate.clearing);
    }

    /// Takes, in order, each candidate that brings the size nearer to `target`.
    fn shrink<'a>(&mut self, candidates: impl IntoIterator<Item = &'a Candidate>, target: Size) {
        for candidate in candidates {
            let excess = self.size - target;
            if excess - candidate.frees != excess {
                self.add(candidate);
            }
        }
    }
}
