//! The scheduler: neighbouring safe calls run together, an unsafe one alone, higher priorities first.

use std::{cmp::Reverse, sync::Arc};

use tokio::task::JoinSet;
use tracing::Instrument;

use super::{
    RunContext,
    dispatch::{self, Origin},
    gate,
    prepare::{self, Action},
};
use crate::FinishedCall;

/// Takes each call of the last reply as far as it can go, and returns those that finished, in the order they ran.
pub(crate) async fn run(run: &RunContext) -> Arc<Vec<FinishedCall>> {
    let slots: Vec<_> =
        run.thread(|thread| thread.calls.batch().map(|(id, slot)| (id, slot.clone())).collect());
    let mut slots: Vec<_> =
        slots.iter().map(|(id, slot)| (prepare::priority(run, slot), id, slot)).collect();
    slots.sort_by_key(|(priority, ..)| Reverse(*priority));

    let mut group = Group::default();
    for tier in slots.chunk_by(|(one, ..), (next, ..)| one == next) {
        for &(_, id, slot) in tier {
            let mut step = prepare::step(run, *id, slot, &group.earlier);
            let alone = step.alone;
            let premature = step.provisional && matches!(step.action, Action::Close(_));
            if (alone || premature) && group.finish().await {
                step = prepare::step(run, *id, slot, &group.earlier);
            }
            let alone = alone || step.alone;
            match step.action {
                Action::Done(finished) => group.finished.push(finished),
                Action::Wait => group.left_open = true,
                Action::Run(_) | Action::Close(_) if group.blocked && step.provisional => {}
                Action::Run(mut ready) if group.blocked => {
                    ready.alone = alone;
                    gate::ask_ahead(run, &ready).await;
                }
                mut action => {
                    if let Action::Run(ready) = &mut action {
                        ready.alone = alone;
                    }
                    let origin = Origin::model(run, group.earlier.clone());
                    let call = dispatch::carry_out(run.clone(), *id, action, origin);
                    group.running.spawn(call.in_current_span());
                }
            }
            if alone {
                group.finish().await;
            }
        }
        group.finish().await;
    }
    group.earlier
}

#[derive(Default)]
struct Group {
    running: JoinSet<Option<FinishedCall>>,
    finished: Vec<FinishedCall>,
    left_open: bool,
    /// The results of the groups before this one.
    earlier: Arc<Vec<FinishedCall>>,
    /// An earlier group has a call that waits for an answer, so no later call may run before it.
    blocked: bool,
}

impl Group {
    /// Waits for the group and starts the next. False if it had no calls.
    async fn finish(&mut self) -> bool {
        while let Some(joined) = self.running.join_next().await {
            match joined.ok().flatten() {
                Some(finished) => self.finished.push(finished),
                None => self.left_open = true,
            }
        }
        let had_calls = self.left_open || !self.finished.is_empty();
        self.blocked |= std::mem::take(&mut self.left_open);
        if !self.finished.is_empty() {
            self.finished.sort_by_key(|finished| finished.call.id);
            Arc::make_mut(&mut self.earlier).append(&mut self.finished);
        }
        had_calls
    }
}
