use std::sync::Arc;

use tokio::sync::Semaphore;

/// Holds a reply at [`Turn::wait`](crate::Turn::wait) until the test lets it go on. Clones are the same gate.
#[derive(Clone, Debug)]
pub struct Gate {
    passes: Arc<Semaphore>,
    arrivals: Arc<Semaphore>,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self { passes: Arc::new(Semaphore::new(0)), arrivals: Arc::new(Semaphore::new(0)) }
    }

    /// Lets one wait through, now or when it comes.
    pub fn open(&self) {
        self.passes.add_permits(1);
    }

    /// Resolves once for each time that a reply arrives at the gate.
    pub async fn reached(&self) {
        take(&self.arrivals).await;
    }

    pub(crate) async fn pass(&self) {
        self.arrivals.add_permits(1);
        take(&self.passes).await;
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}

async fn take(semaphore: &Semaphore) {
    if let Ok(permit) = semaphore.acquire().await {
        permit.forget();
    }
}
