//! One writer at a time: the run lock within the process, and the store's lease beyond it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::{OwnedMutexGuard, oneshot},
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Journal, Remote, SessionError, within_timeout};
use crate::store::StoreError;

/// The right to write to a session. Dropping it gives the lease back in the background.
#[derive(Debug)]
pub struct Claim(Arc<Lease>, CancellationToken);

#[derive(Debug)]
enum Lease {
    InMemory {
        _run_lock: OwnedMutexGuard<()>,
    },
    /// The task has the run lock, and renews the lease until the guard is dropped.
    Stored(DropGuard, JoinHandle<()>),
}

/// Who has the run lock.
#[derive(Debug, Default)]
pub(super) struct Holder {
    /// Cancelled once the holder is about to leave, so that the next one waits instead of being refused.
    leaving: Option<CancellationToken>,
    held: Weak<Lease>,
    /// Whether its run has ended, so that edits may share its claim.
    is_shared: bool,
}

impl Claim {
    /// Gives the session up, and waits until another worker can take it.
    pub async fn release(self) {
        self.1.cancel();
        if let Some(Lease::Stored(renewing, task)) = Arc::into_inner(self.0) {
            drop(renewing);
            _ = task.await;
        }
    }

    /// Itself, or if a `step` has failed, that error once it is released.
    async fn unless(self, step: Result<(), SessionError>) -> Result<Self, SessionError> {
        let Err(error) = step else { return Ok(self) };
        self.release().await;
        Err(error)
    }
}

impl Journal {
    /// Takes the run lock and the lease. `on_lost` is called if a renewal finds the lease or the session gone.
    pub(crate) async fn lock(
        self: &Arc<Self>,
        leaving: &CancellationToken,
        on_lost: impl FnOnce(SessionError) + Send + 'static,
    ) -> Result<Claim, SessionError> {
        let leaving = leaving.child_token();
        let free = self.holder(|holder| {
            let free = self.run_lock.clone().try_lock_owned().ok();
            if free.is_none() && holder.leaving.as_ref().is_some_and(|it| !it.is_cancelled()) {
                return Err(SessionError::Busy);
            }
            holder.leaving = Some(leaving.clone());
            Ok(free)
        })?;
        let run_lock = match free {
            Some(run_lock) => run_lock,
            None => self.run_lock.clone().lock_owned().await,
        };
        if self.remote.is_none() {
            return Ok(Claim(Lease::InMemory { _run_lock: run_lock }.into(), leaving));
        }
        let (journal, done, (taken, is_taken)) =
            (self.clone(), CancellationToken::new(), oneshot::channel());
        let renewing = done.clone().drop_guard();
        let task = tokio::spawn(async move {
            journal.keep_lease(&done, taken, on_lost).await;
            drop(run_lock);
        });
        let claim = Claim(Lease::Stored(renewing, task).into(), leaving);
        claim.unless(is_taken.await.unwrap_or(Err(SessionError::Busy))).await
    }

    /// [`lock`](Self::lock)s the session, and loads the records that other workers wrote.
    pub(crate) async fn claim(
        self: &Arc<Self>,
        leaving: &CancellationToken,
        on_lost: impl FnOnce(SessionError) + Send + 'static,
    ) -> Result<Claim, SessionError> {
        let mut claim = self.lock(leaving, on_lost).await?;
        if let Some(remote) = &self.remote {
            claim = claim.unless(Box::pin(self.sync(remote)).await).await?;
        }
        self.holder(|holder| (holder.held, holder.is_shared) = (Arc::downgrade(&claim.0), false));
        Ok(claim)
    }

    /// Claims the session for an `edit`. The claim of a run that has ended is shared, so that `on_stop` can edit.
    pub(crate) async fn claim_for<T>(
        self: &Arc<Self>,
        edit: impl Future<Output = T>,
    ) -> Result<T, SessionError> {
        let leaving = CancellationToken::new();
        leaving.cancel();
        let claim = match self.holder(|holder| holder.held.upgrade().filter(|_| holder.is_shared)) {
            Some(held) => Claim(held, leaving),
            None => self.claim(&leaving, drop).await?,
        };
        let edited = edit.await;
        claim.release().await;
        Ok(edited)
    }

    /// Lets edits share the claim of the run that has just ended.
    pub(crate) fn share_claim(&self) {
        self.holder(|holder| holder.is_shared = true);
    }

    fn holder<T>(&self, change: impl FnOnce(&mut Holder) -> T) -> T {
        change(&mut self.memory.lock().1.borrow_mut())
    }

    /// Takes the lease, says so on `taken`, and renews it until `done`.
    async fn keep_lease(
        &self,
        done: &CancellationToken,
        taken: oneshot::Sender<Result<(), SessionError>>,
        on_lost: impl FnOnce(SessionError),
    ) {
        let Some(remote) = &self.remote else { return };
        match self.renew(remote).await {
            Err(error) => _ = taken.send(Err(error)),
            Ok(mut term) => {
                _ = taken.send(Ok(()));
                while done.run_until_cancelled(sleep(term / 3)).await.is_some() {
                    match self.renew(remote).await {
                        Ok(next) => term = next,
                        // Appends are fenced, so a missed renewal is safe.
                        Err(SessionError::Store(_)) => {}
                        Err(lost) => {
                            on_lost(lost);
                            return done.cancelled().await;
                        }
                    }
                }
            }
        }
        remote.release().await;
    }

    /// Takes or renews the lease. No append can come between that and the check of the generation.
    async fn renew(&self, remote: &Remote) -> Result<Duration, SessionError> {
        let _no_appends = remote.in_doubt.lock().await;
        let term = match within_timeout(remote.store.lease(&remote.at, &remote.holder)).await {
            Err(StoreError::Leased) => return Err(SessionError::Busy),
            term => term?,
        };
        let checked = self.check_generation(remote).await;
        if matches!(checked, Err(SessionError::Replaced)) {
            remote.release().await;
        }
        checked.map(|()| term)
    }
}

impl Remote {
    async fn release(&self) {
        // If this fails the lease expires.
        _ = within_timeout(self.store.release(&self.at, &self.holder)).await;
    }
}

/// A task that blocks its thread can hold up all of tokio's timers, so a timer on another thread backs this one.
async fn sleep(time: Duration) {
    let time = time.max(Duration::from_millis(1));
    tokio::select! {
        () = tokio::time::sleep(time) => {}
        () = futures_timer::Delay::new(time) => {}
    }
}
