//! The order of one reply's calls: higher priorities first, neighbouring safe calls together, an unsafe one by itself.

use std::{cmp::Reverse, sync::Arc};

use hames_protocol::run::FinishedCall;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::{
    dispatch, gate,
    prepare::{self, Action},
};
use crate::agent::{context::RunContext, tool::Caller};

/// Takes each call of the last reply as far as it can go, and returns those that finished, in the order they ran.
pub(crate) async fn run(run: &RunContext) -> Arc<Vec<FinishedCall>> {
    let batch = run.0.writer.due_calls().into_iter();
    let mut batch: Vec<_> = batch.map(|call| (prepare::priority(run, &call), call)).collect();
    batch.sort_by_key(|(priority, _)| Reverse(*priority));

    let caller = Caller::new(run, 0, run.0.scheduler.clone(), run.0.cancel.clone());
    let mut group = Group::default();
    for tier in batch.chunk_by(|(one, _), (next, _)| one == next) {
        for (_, call) in tier {
            let mut step = prepare::step(run, call, &group.earlier);
            let mut alone = step.alone;
            let fails_for_now = step.depends_on_earlier && matches!(step.action, Action::Close(_));
            if (alone || fails_for_now) && group.finish().await {
                step = prepare::step(run, call, &group.earlier);
                alone |= step.alone;
            }
            if let Action::Run(ready) = &mut step.action {
                ready.alone = alone;
            }
            match step.action {
                Action::Done(finished) => group.finished.push(finished),
                Action::Wait => group.left_open = true,
                // It stays open, to be prepared again once the earlier call has its answer.
                Action::Run(_) | Action::Close(_) if group.blocked && step.depends_on_earlier => {}
                Action::Run(ready) if group.blocked => gate::ask_ahead(run, &ready).await,
                action => {
                    let (run, caller, siblings) =
                        (run.clone(), caller.clone(), group.earlier.clone());
                    let task = dispatch::carry_out(run, call.id, action, caller, siblings);
                    group.running.spawn(task.in_current_span());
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

/// The calls that run together.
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
