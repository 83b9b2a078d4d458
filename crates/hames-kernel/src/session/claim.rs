//! One writer at a time: a turnstile within the process, and the store's lease beyond it.

use std::{sync::Arc, time::Duration};

use hames_protocol::CancellationToken;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::{Session, SessionError};
use crate::{
    guard::lock,
    journal::{Backing, Journal},
    seams::ops::StoreError,
};

/// The right to write. If it is dropped without being released, the lease runs out by itself.
pub(crate) struct Claim {
    journal: Arc<Journal>,
    heartbeat: Option<AbortOnDropHandle<()>>,
    _turn: OwnedMutexGuard<()>,
}

impl Session {
    /// Takes the session and comes level with its store. Once `leaving` fires, the next claim waits for this one
    /// rather than being refused.
    pub(crate) async fn claim(
        &self,
        leaving: &CancellationToken,
        on_lease_lost: impl FnOnce() + Send + 'static,
    ) -> Result<Claim, SessionError> {
        let free = {
            let mut holder = lock(&self.0.holder);
            let free = self.0.turnstile.clone().try_lock_owned().ok();
            if free.is_none() && holder.as_ref().is_some_and(|holder| !holder.is_cancelled()) {
                return Err(SessionError::Busy);
            }
            *holder = Some(leaving.clone());
            free
        };
        let turn = match free {
            Some(turn) => turn,
            None => self.0.turnstile.clone().lock_owned().await,
        };
        let mut claim = Claim { journal: self.journal().clone(), heartbeat: None, _turn: turn };
        if claim.journal.backing.is_none() {
            return Ok(claim);
        }
        Box::pin(async {
            let term = take(&claim.journal).await?;
            let beat = heartbeat(claim.journal.clone(), term, on_lease_lost);
            claim.heartbeat = Some(AbortOnDropHandle::new(tokio::spawn(beat)));
            match claim.journal.sync().await {
                Ok(()) => Ok(claim),
                Err(error) => {
                    claim.release().await;
                    Err(error)
                }
            }
        })
        .await
    }
}

impl Claim {
    pub(crate) async fn release(mut self) {
        let Some(heartbeat) = self.heartbeat.take() else { return };
        // A renewal that is under way must land first, or it would take the lease again.
        let _quiet = self.journal.leasing.lock().await;
        heartbeat.abort();
        _ = heartbeat.await;
        Box::pin(release(&self.journal)).await;
    }
}

async fn heartbeat(journal: Arc<Journal>, mut term: Duration, on_lost: impl FnOnce()) {
    loop {
        tokio::time::sleep((term / 3).max(Duration::from_millis(1))).await;
        match renew(&journal).await {
            Ok(next) => term = next,
            Err(StoreError::Leased) => return on_lost(),
            // Appends are fenced, so a missed beat is safe.
            Err(_) => {}
        }
    }
}

pub(super) async fn take(journal: &Journal) -> Result<Duration, SessionError> {
    renew(journal).await.map_err(|error| match error {
        StoreError::Leased => SessionError::Busy,
        error => error.into(),
    })
}

async fn renew(journal: &Journal) -> Result<Duration, StoreError> {
    let Some(Backing { store, at, holder }) = &journal.backing else { return Ok(Duration::MAX) };
    let _turn = journal.leasing.lock().await;
    Backing::ask(store.lease(at, holder)).await
}

pub(super) async fn release(journal: &Journal) {
    if let Some(Backing { store, at, holder }) = &journal.backing {
        // If this fails the lease expires.
        _ = Backing::ask(store.release(at, holder)).await;
    }
}
