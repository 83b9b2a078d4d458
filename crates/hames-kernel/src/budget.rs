//! What a run and its descendants have spent. Every charge goes to all of a run's ancestors too.

use std::{sync::Arc, time::Duration};

use hames_protocol::{
    Charge, Usage,
    run::{Budget, Limits, Quote, Spend},
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

/// Providers refuse a smaller output limit.
const MIN_REPLY_TOKENS: u64 = 16;

/// What a run has left, under its own [`Limits`] and its ancestors'. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remaining {
    /// Model calls.
    pub turns: u32,
    /// Tokens.
    pub tokens: Option<u64>,
    /// Tool calls.
    pub tool_calls: Option<u64>,
    /// Wall time.
    pub time: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) limits: Limits,
    started: Instant,
    /// The places in `tree.spent` of this account and its ancestors, each with its limits.
    chain: Vec<(usize, Limits)>,
    tree: Arc<Tree>,
}

#[derive(Debug, Default)]
struct Tree {
    spent: Mutex<Vec<Spent>>,
    released: Notify,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub(crate) reported: Usage,
    pub(crate) turns: u32,
    tokens: u64,
    /// In dollars. An unknown price makes it infinite.
    pub(crate) cost: f64,
    /// The tokens and dollars set aside for the model calls in flight.
    reserved: (u64, f64),
    tool_calls: u64,
    /// The turns, dollars and time of the runs that this one resumes. Their tokens and calls are counted above.
    earlier: (u32, f64, Duration),
}

/// Tokens set aside for one model call, until it is dropped.
pub(crate) struct Reservation<'a> {
    account: &'a Account,
    tokens: u64,
    cost: f64,
    /// The longest reply that they pay for, if that is less than was wanted, and the budget that makes it so.
    pub(crate) cap: Option<(u64, Budget)>,
    /// Whether more was left, for other agents.
    pub(crate) is_share: bool,
}

impl Account {
    pub(crate) fn new(limits: Limits, parent: Option<&Self>) -> Self {
        let tree: Arc<Tree> = parent.map_or_else(Arc::default, |parent| parent.tree.clone());
        let mut spent = tree.spent.lock();
        let mut chain = vec![(spent.len(), limits)];
        chain.extend(parent.iter().flat_map(|parent| &parent.chain));
        spent.push(Spent::default());
        Self { limits, started: Instant::now(), chain, tree: tree.clone() }
    }

    /// Takes over what the earlier runs of the same prompt spent. The ancestors' own records include it.
    pub(crate) fn resume(&self, turns: u32, spent: Option<Spend>) {
        let own = &mut self.tree.spent.lock()[self.chain[0].0];
        own.earlier.0 = turns;
        if let Some(Spend { tokens, cost, tool_calls, time_ms }) = spent {
            (own.tokens, own.tool_calls) = (tokens, tool_calls);
            own.earlier = (turns, cost.unwrap_or(f64::INFINITY), Duration::from_millis(time_ms));
        }
    }

    /// What this run and those that it resumes have spent.
    pub(crate) fn total(&self) -> Spend {
        let Spent { tokens, cost, tool_calls, earlier: (_, earlier_cost, time), .. } = self.spent();
        let cost = Some(cost + earlier_cost).filter(|cost| cost.is_finite());
        Spend {
            tokens,
            cost,
            tool_calls,
            time_ms: (time + self.started.elapsed()).as_millis() as u64,
        }
    }

    pub(crate) fn spent(&self) -> Spent {
        self.tree.spent.lock()[self.chain[0].0]
    }

    /// What is left, but for the ancestors' time.
    pub(crate) fn remaining(&self) -> Remaining {
        let (time, own, spent) = (self.time_left(), self.spent(), self.tree.spent.lock());
        Remaining {
            turns: self.limits.max_turns.saturating_sub(own.turns).saturating_sub(own.earlier.0),
            tokens: least(&self.chain, &spent, |max, spent| Some((max.max_tokens?, spent.tokens))),
            tool_calls: self.calls_left(&spent),
            time,
        }
    }

    pub(crate) fn time_left(&self) -> Option<Duration> {
        Some(self.limits.max_time?.saturating_sub(self.spent().earlier.2 + self.started.elapsed()))
    }

    /// Counts a turn and returns its number.
    pub(crate) fn take_turn(&self) -> u32 {
        let spent = &mut self.tree.spent.lock()[self.chain[0].0];
        spent.turns = spent.turns.saturating_add(1);
        spent.turns
    }

    /// Counts a tool call, if one is left.
    pub(crate) fn take_tool_call(&self) -> bool {
        let mut spent = self.tree.spent.lock();
        let allowed = self.calls_left(&spent) != Some(0);
        self.change(&mut spent, |spent| spent.tool_calls += u64::from(allowed));
        allowed
    }

    /// Sets aside a prompt and its reply: at most an equal share for each of the `agents` that may be at work, so that
    /// they overlap. It waits while others hold too much. It fails if the prompt can never fit.
    ///
    /// A run's last turn is `exempt` from its own limit, but not from its ancestors'.
    pub(crate) async fn reserve(
        &self,
        quote: Quote,
        agents: u64,
        exempt: bool,
    ) -> Result<Reservation<'_>, Budget> {
        let Quote { prompt, reply, .. } = quote;
        let (chain, minimum) = (&self.chain[exempt.into()..], prompt + MIN_REPLY_TOKENS.min(reply));
        loop {
            let released = self.tree.released.notified();
            {
                let mut spent = self.tree.spent.lock();
                let room = |held: fn(Spent) -> (u64, f64)| {
                    let each = chain.iter().filter_map(|(place, limits)| {
                        let (it, (tokens, cost)) = (spent[*place], held(spent[*place]));
                        let cost = it.earlier.1 + it.cost + cost;
                        quote.room(limits, it.tokens.saturating_add(tokens), cost)
                    });
                    each.min_by_key(|(tokens, _)| *tokens)
                };
                let Some(((left, budget), (free, _))) =
                    room(|_| (0, 0.0)).zip(room(|it| it.reserved))
                else {
                    return Ok(Reservation {
                        account: self,
                        tokens: 0,
                        cost: 0.0,
                        cap: None,
                        is_share: false,
                    });
                };
                let whole = left.min(prompt.saturating_add(reply));
                if whole < minimum {
                    return Err(budget);
                }
                let share = Some(whole.min(free).min(left / agents));
                let tokens = share.filter(|share| agents > 1 && *share >= minimum).unwrap_or(whole);
                if tokens <= free {
                    let cost = Some(quote.cost(tokens)).filter(|it| it.is_finite()).unwrap_or(0.0);
                    self.change(&mut spent, |it| {
                        it.reserved = (it.reserved.0 + tokens, it.reserved.1 + cost)
                    });
                    let cap = Some((tokens - prompt, budget)).filter(|(cap, _)| *cap < reply);
                    return Ok(Reservation {
                        account: self,
                        tokens,
                        cost,
                        cap,
                        is_share: tokens < whole,
                    });
                }
            }
            released.await;
        }
    }

    pub(crate) fn charge(&self, reported: Usage, charges: &[Charge]) {
        self.change(&mut self.tree.spent.lock(), |spent| {
            spent.reported += reported;
            for charge in charges {
                spent.tokens = spent.tokens.saturating_add(charge.usage.total_tokens());
                spent.cost += charge.cost.unwrap_or(f64::INFINITY);
            }
        });
    }

    fn calls_left(&self, spent: &[Spent]) -> Option<u64> {
        least(&self.chain, spent, |max, spent| Some((max.max_tool_calls?, spent.tool_calls)))
    }

    fn change(&self, spent: &mut [Spent], change: impl Fn(&mut Spent)) {
        self.chain.iter().for_each(|(place, _)| change(&mut spent[*place]));
    }
}

/// The least that any account of `chain` has left of the limit and the use that `measure` gives.
fn least(
    chain: &[(usize, Limits)],
    spent: &[Spent],
    measure: impl Fn(&Limits, &Spent) -> Option<(u64, u64)>,
) -> Option<u64> {
    let measured = chain.iter().filter_map(|(place, limits)| measure(limits, &spent[*place]));
    measured.map(|(limit, used)| limit.saturating_sub(used)).min()
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if self.tokens > 0 {
            let tree = &self.account.tree;
            self.account.change(
                &mut tree.spent.lock(),
                |Spent { reserved: (tokens, cost), .. }| {
                    *tokens -= self.tokens;
                    // A rounding error must not stay set aside, as nothing would release it.
                    *cost = if *tokens == 0 { 0.0 } else { *cost - self.cost };
                },
            );
            tree.released.notify_waiters();
        }
    }
}
