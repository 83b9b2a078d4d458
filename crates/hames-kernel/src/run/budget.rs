//! What a run and its descendants have spent. Every charge goes to all of a run's ancestors too.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hames_protocol::Usage;
use tokio::{sync::Notify, time::Instant};

use crate::{Limits, Remaining, guard::lock};

/// Providers refuse a smaller output limit.
const MIN_REPLY_TOKENS: u64 = 16;

#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) limits: Limits,
    started: Instant,
    spent: Mutex<Spent>,
    parent: Option<Arc<Self>>,
    tree: Arc<Tree>,
}

#[derive(Debug, Default)]
struct Tree {
    /// Makes checking and taking one step across a chain of accounts.
    teller: Mutex<()>,
    released: Notify,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub(crate) reported: Usage,
    pub(crate) turns: u32,
    tokens: u64,
    /// Set aside for the model calls in flight.
    reserved: u64,
    tool_calls: u64,
}

/// Tokens set aside for one model call, until it is dropped.
pub(crate) struct Reservation<'a> {
    account: &'a Account,
    tokens: u64,
    /// The longest reply that the budget allows, if that is less than was wanted.
    pub(crate) cap: Option<u64>,
}

impl Account {
    pub(crate) fn new(limits: Limits, parent: Option<&Arc<Self>>) -> Arc<Self> {
        let tree = parent.map_or_else(Arc::default, |parent| parent.tree.clone());
        let (started, spent) = (Instant::now(), Mutex::default());
        Arc::new(Self { limits, started, spent, parent: parent.cloned(), tree })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |account| account.parent.as_deref())
    }

    fn change(&self, change: impl Fn(&mut Spent)) {
        self.chain().for_each(|account| change(&mut lock(&account.spent)));
    }

    pub(crate) fn spent(&self) -> Spent {
        *lock(&self.spent)
    }

    pub(crate) fn remaining(&self) -> Remaining {
        let least = |left: fn(&Limits, Spent) -> Option<u64>| {
            self.chain().filter_map(|account| left(&account.limits, account.spent())).min()
        };
        Remaining {
            turns: self.limits.max_turns.saturating_sub(self.spent().turns),
            tokens: least(|limits, spent| Some(limits.max_tokens?.saturating_sub(spent.tokens))),
            tool_calls: least(|limits, spent| {
                Some(limits.max_tool_calls?.saturating_sub(spent.tool_calls))
            }),
            time: self.chain().filter_map(Self::time_left).min(),
        }
    }

    /// What is left of this run's own time.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        Some(self.limits.max_time?.saturating_sub(self.started.elapsed()))
    }

    /// Counts a turn and returns its number.
    pub(crate) fn take_turn(&self) -> u32 {
        let mut spent = lock(&self.spent);
        spent.turns = spent.turns.saturating_add(1);
        spent.turns
    }

    pub(crate) fn take_tool_call(&self) -> bool {
        let _teller = lock(&self.tree.teller);
        let allowed = self.remaining().tool_calls != Some(0);
        self.change(|spent| spent.tool_calls += u64::from(allowed));
        allowed
    }

    /// Sets aside a prompt and its reply, waiting while siblings hold what is left. `None` if they can never fit.
    ///
    /// A run's last turn is `exempt` from its own limit, but not from its ancestors'.
    pub(crate) async fn reserve(
        &self,
        prompt: u64,
        reply: u64,
        exempt: bool,
    ) -> Option<Reservation<'_>> {
        loop {
            let released = self.tree.released.notified();
            {
                let _teller = lock(&self.tree.teller);
                let (mut left, mut free) = (u64::MAX, u64::MAX);
                for account in self.chain().skip(exempt.into()) {
                    let Some(max) = account.limits.max_tokens else { continue };
                    let Spent { tokens, reserved, .. } = account.spent();
                    left = left.min(max.saturating_sub(tokens));
                    free = free.min(max.saturating_sub(tokens).saturating_sub(reserved));
                }
                let room =
                    left.checked_sub(prompt).filter(|room| *room >= MIN_REPLY_TOKENS.min(reply))?;
                let tokens = if left == u64::MAX { 0 } else { prompt + reply.min(room) };
                if tokens <= free {
                    self.change(|spent| spent.reserved = spent.reserved.saturating_add(tokens));
                    return Some(Reservation {
                        account: self,
                        tokens,
                        cap: (room < reply).then_some(room),
                    });
                }
            }
            released.await;
        }
    }

    pub(crate) fn charge(&self, reported: Usage, tokens: u64) {
        self.change(|spent| {
            spent.reported += reported;
            spent.tokens = spent.tokens.saturating_add(tokens);
        });
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if self.tokens > 0 {
            self.account
                .change(|spent| spent.reserved = spent.reserved.saturating_sub(self.tokens));
            self.account.tree.released.notify_waiters();
        }
    }
}
