//! The engine that needs only the store.

use std::{ops::Range, time::Duration};

use hames_store::queue::Filter;
use tokio::{
    task::{Id, JoinSet},
    time::{Instant, sleep_until},
};

use crate::{
    error::Error,
    step::step,
    worker::{Engine, SUSPECT, Worker},
};

/// The most that one claim takes, so that workers share a burst.
const CLAIM: usize = 32;

/// Schedules from the store itself: SQLite on one machine, or PostgreSQL on many.
#[derive(Clone, Copy, Debug, Default)]
pub struct Embedded;

type Steps = JoinSet<Result<Option<Duration>, Error>>;

impl Engine for Embedded {
    async fn serve(self, worker: Worker) -> Result<(), Error> {
        let (hub, mut steps) = (&worker.setup.hub, Steps::new());
        let (mut work, mut tick) = (hub.watch_work(), Instant::now());
        // The suspect that is running, and when it has run long enough to be trusted.
        let mut suspect: Option<(Id, Instant)> = None;
        let (mut any_due, mut suspects_due) = (true, true);
        while !worker.setup.stopping.is_cancelled() {
            if steps.len() < worker.concurrency
                && suspects_due
                && suspect.is_none_or(|(_, trusted)| trusted <= Instant::now())
            {
                let started = start(&worker, &mut steps, SUSPECT..u64::MAX, 1).await.pop();
                suspect = started.map(|id| (id, Instant::now() + hub.queue.store().lease_term()));
                suspects_due = suspect.is_some();
            }
            let limit = CLAIM.min(worker.concurrency - steps.len());
            if limit > 0 && any_due {
                work.mark_unchanged();
                any_due = start(&worker, &mut steps, 0..SUSPECT, limit).await.len() == limit;
            }
            let has_more = steps.len() < worker.concurrency && any_due;
            tokio::select! {
                biased;
                () = sleep_until(tick) => (any_due, suspects_due, tick) = (true, true, Instant::now() + hub.poll),
                Some(ended) = steps.join_next_with_id() => {
                    let id = ended.as_ref().map_or_else(|panic| panic.id(), |(id, _)| *id);
                    suspect.take_if(|(running, _)| *running == id);
                    match ended {
                        Ok((_, Ok(Some(Duration::ZERO)))) => any_due = true,
                        Ok((_, Ok(Some(wait)))) => tick = tick.min(Instant::now() + wait.min(hub.poll)),
                        Ok((_, Ok(None))) => {}
                        Ok((_, Err(error))) => tracing::warn!(%error, "lost a session in mid-run"),
                        Err(error) => tracing::error!(%error, "lost a session in mid-run"),
                    }
                }
                () = std::future::ready(()), if has_more => {}
                _ = work.changed() => any_due = true,
                () = worker.stopping() => {}
            }
        }
        while steps.join_next().await.is_some() {}
        Ok(())
    }
}

/// Claims sessions that are due, and starts a step for each.
async fn start(worker: &Worker, steps: &mut Steps, crashes: Range<u64>, limit: usize) -> Vec<Id> {
    let filter = Filter { prefix: &worker.prefix, crashes, limit };
    let claims = worker.setup.hub.queue.claim_due(filter).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "could not look for work");
        Vec::new()
    });
    let spawn = |claim| {
        let setup = worker.setup.clone();
        steps.spawn(async move { step(&setup, claim).await }).id()
    };
    claims.into_iter().map(spawn).collect()
}
