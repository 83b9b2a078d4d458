//! A session's workflow, and its one activity. Histories are replayed, so a change here needs a patch or a new name.
#![allow(
    unreachable_pub,
    missing_docs,
    missing_debug_implementations,
    reason = "the SDK's macros make public items"
)]

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use hames_protocol::CancellationToken;
use serde::{Deserialize, Serialize};
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, CancellableFuture, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext,
    WorkflowResult,
    activities::{ActivityContext, ActivityError},
};
use tokio::{sync::Mutex, time::sleep};

use crate::{
    error::Error,
    worker::{Advanced, SUSPECT, Worker},
};

/// How long the workflow of an idle session stays open. A signal starts a new one.
const LINGER: Duration = Duration::from_secs(600);
/// The length of history at which a workflow continues as new.
const MAX_HISTORY: u32 = 500;
/// A run has no limit of its own here: a dead worker is found by its heartbeat.
const NO_LIMIT: Duration = Duration::from_hours(24 * 365);

#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub key: String,
    /// The term of the store's leases, which is also how long a heartbeat may be missed.
    pub lease_ms: u64,
}

#[workflow]
#[derive(Default)]
pub struct SessionWorkflow {
    is_woken: bool,
}

#[workflow_methods]
impl SessionWorkflow {
    #[run(name = "hames.session")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, start: Start) -> WorkflowResult<()> {
        let lease = Duration::from_millis(start.lease_ms).max(Duration::from_secs(1));
        while ctx.history_length() < MAX_HISTORY {
            ctx.state_mut(|it| it.is_woken = false);
            let options = ActivityOptions::with_start_to_close_timeout(NO_LIMIT)
                .heartbeat_timeout(lease)
                .retry_policy(RetryPolicy::builder().maximum_interval(lease).build());
            let due_in_ms = ctx
                .execute_activity(Activities::advance, start.key.clone(), options.build())
                .await?;
            if due_in_ms == Some(0) || ctx.state(|it| it.is_woken) {
                continue;
            }
            let mut timer =
                std::pin::pin!(ctx.timer(due_in_ms.map_or(LINGER, Duration::from_millis)));
            temporalio_sdk::workflows::select! {
                _ = timer.as_mut() => {}
                woken = ctx.wait_condition(|it: &Self| it.is_woken) => {
                    timer.cancel();
                    woken?;
                }
            }
            if due_in_ms.is_none() && !ctx.state(|it| it.is_woken) {
                return Ok(());
            }
        }
        ctx.continue_as_new(start, ContinueAsNewOptions::default())?;
        Ok(())
    }

    /// Says that the store has something new for the session.
    #[signal]
    pub fn wake(&mut self, _: &mut SyncWorkflowContext<Self>, _nothing: ()) {
        self.is_woken = true;
    }
}

pub struct Activities {
    worker: Worker,
    /// Fires if the engine is dropped.
    dropped: CancellationToken,
    /// Held while a suspect is on trial.
    trial: Mutex<()>,
}

#[activities]
impl Activities {
    /// Returns in how many milliseconds the session is due again, if it is.
    #[activity(name = "hames.advance")]
    pub async fn advance(
        self: Arc<Self>,
        ctx: ActivityContext,
        key: String,
    ) -> Result<Option<u64>, ActivityError> {
        let lease = self.worker.setup.hub.queue.store().lease_term();
        let beating = async {
            loop {
                ctx.record_heartbeat(()).await?;
                futures_timer::Delay::new(lease / 4).await;
            }
        };
        // A cancellation is not heeded: only the lease says who has the session.
        tokio::select! {
            wait = self.advance_when_free(&key, u64::from(ctx.info().attempt) > SUSPECT, lease) => Ok(wait?),
            failed = beating => failed,
            () = self.dropped.cancelled() => Ok(Some(0)),
        }
    }
}

impl Activities {
    pub fn new(worker: Worker, dropped: CancellationToken) -> Self {
        Self { worker, dropped, trial: Mutex::default() }
    }

    async fn advance_when_free(
        &self,
        key: &str,
        is_suspect: bool,
        lease: Duration,
    ) -> Result<Option<u64>, Error> {
        // Temporal tries a suspect again later, so that it holds no slot while another is on trial.
        let trial = is_suspect.then(|| self.trial.try_lock()).transpose().or(Err(Error::Busy))?;
        let trusting = async {
            sleep(lease).await;
            drop(trial);
            std::future::pending().await
        };
        let advancing = async {
            while !self.worker.setup.stopping.is_cancelled() {
                match self.worker.advance(key).await {
                    Ok(Advanced::Idle) => return Ok(None),
                    Ok(Advanced::Due(at)) => {
                        let wait = at.duration_since(SystemTime::now()).unwrap_or_default();
                        return Ok(Some(wait.as_micros().div_ceil(1000) as u64));
                    }
                    Ok(Advanced::Busy) => {}
                    // The activity does not fail, as its attempts are to count crashes alone.
                    Err(error) => tracing::warn!(%error, "could not advance a session"),
                }
                sleep(lease / 8).await;
            }
            Ok(Some(0))
        };
        tokio::select! {
            advanced = advancing => advanced,
            never = trusting => never,
        }
    }
}
