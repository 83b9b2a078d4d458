//! Time limits that do not count the time that a person takes.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

/// Counts the sign-ins and elicitations that are under way on one connection.
#[derive(Clone, Default)]
pub(crate) struct Clock(watch::Sender<usize>);

struct Paused<'a>(&'a Clock);

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|waits| *waits -= 1);
    }
}

impl Clock {
    /// Holds every limit while `asking` waits for the user.
    pub(crate) async fn paused<T>(&self, asking: impl Future<Output = T>) -> T {
        self.0.send_modify(|waits| *waits += 1);
        let _paused = Paused(self);
        asking.await
    }

    /// Ends after `limit` without a pause.
    pub(crate) async fn sleep(&self, limit: Duration) {
        let mut waits = self.0.subscribe();
        while waits.wait_for(|waits| *waits == 0).await.is_ok()
            && timeout(limit, waits.changed()).await.is_ok()
        {}
    }

    /// The result of `work`, or `None` if it takes longer than `limit`.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.sleep(limit) => None,
        }
    }
}
