use hames_protocol::{
    Size,
    run::{BodyKind, Clearing},
};
use hames_session::{Candidate, Keep, View};

/// Chooses what to clear from the context. It is a pure function of a view: it calls no model and rewrites nothing.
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
#[derive(Clone, Copy, Debug)]
pub struct ContextView<'a> {
    /// The estimated size of the next request.
    pub size: Size,
    /// The most that the model takes, less room for its reply.
    pub limit: Size,
    /// How many times in a row the provider has refused this turn's request as too large.
    pub overflows: u8,
    pub(crate) view: &'a View,
    pub(crate) keep: &'a [Keep],
}

impl ContextView<'_> {
    /// All that may be cleared, oldest first. Identity, pins, the newest exchange, unseen results and what the mode
    /// spares are absent.
    pub fn candidates(&self) -> Vec<Candidate> {
        self.view.candidates(self.keep)
    }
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
        let mut candidates = context.candidates();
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
