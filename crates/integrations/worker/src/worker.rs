//! The worker, and the seam through which an engine drives it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use hames_protocol::CancellationToken;
use tokio::time::sleep;

use crate::{
    client::Client,
    error::Error,
    factory::Factory,
    step::{Setup, step},
};

/// A session is a suspect after this many crashes in a row. A worker starts suspects one at a
/// time, so that one that crashes it does not get the others parked too.
pub(crate) const SUSPECT: u64 = 2;
/// How long the runs that outlast the grace period have to give their leases back.
const LAST_WRITES: Duration = Duration::from_secs(2);

/// Takes sessions forward, with the agents that its [`Factory`] gives. Clones share it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Worker {
    pub(crate) setup: Setup,
    pub(crate) concurrency: usize,
    pub(crate) prefix: String,
    pub(crate) grace: Duration,
}

/// How a session was left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advanced {
    /// It has nothing to do until it is sent a command.
    Idle,
    /// It is to be advanced again at this time.
    Due(SystemTime),
    /// Another worker has it, or took it over.
    Busy,
}

/// Decides when each session is advanced.
pub trait Engine: Send {
    /// Has `worker` advance the sessions that are due. Once it is [stopping](Worker::stopping), starts no more, and
    /// returns when those that are under way have ended.
    fn serve(self, worker: Worker) -> impl Future<Output = Result<(), Error>> + Send;
}

impl Worker {
    /// A worker on the sessions of `client`.
    pub fn new(client: Client, factory: impl Factory) -> Self {
        let setup = Setup {
            hub: client.hub,
            batcher: Arc::default(),
            factory: Arc::new(factory),
            max_attempts: 5,
            backoff: Duration::from_secs(2),
            lag: Duration::ZERO,
            stopping: CancellationToken::new(),
            out_of_time: CancellationToken::new(),
        };
        Self { setup, concurrency: 64, prefix: String::new(), grace: Duration::from_secs(25) }
    }

    /// Sets how many sessions its engine advances at once. Defaults to 64; 0 counts as 1.
    pub fn concurrency(mut self, sessions: usize) -> Self {
        self.concurrency = sessions.max(1);
        self
    }

    /// Has its engine take only the sessions whose keys start with `prefix`, so that programs can share a store.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// Sets how long a shutdown waits for requests and calls that are under way. Defaults to 25 s.
    pub fn grace(mut self, time: Duration) -> Self {
        self.grace = time;
        self
    }

    /// Sets after how many crashes or failures in a row a session is parked. Defaults to 5; 0 counts as 1.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.setup.max_attempts = attempts.max(1);
        self
    }

    /// Sets the wait after a first failure to start a run. Each further one is four times as long, up to an hour.
    /// Defaults to 2 s.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.setup.backoff = first;
        self
    }

    /// Opens a session, takes its commands that are due, and runs. It is safe to call at any time, from anywhere.
    pub async fn advance(&self, key: &str) -> Result<Advanced, Error> {
        loop {
            let stepped = match self.setup.hub.queue.claim(key).await {
                Ok(Some(claim)) => step(&self.setup, claim).await,
                Ok(None) => Ok(None),
                Err(error) => Err(error.into()),
            };
            return match stepped {
                Ok(Some(Duration::ZERO)) if !self.setup.stopping.is_cancelled() => continue,
                Ok(Some(wait)) => Ok(Advanced::Due(SystemTime::now() + wait)),
                Ok(None) => Ok(Advanced::Idle),
                Err(Error::Busy) => Ok(Advanced::Busy),
                Err(error) => Err(error),
            };
        }
    }

    /// Works until the process gets SIGTERM or Ctrl-C, and then shuts down as [`run_until`](Self::run_until) does.
    pub async fn run(self, engine: impl Engine) -> Result<(), Error> {
        self.run_until(engine, terminated()).await
    }

    /// Works until `shutdown` is ready. It then suspends its runs, for other workers to resume, and drops those that
    /// outlast the [grace period](Self::grace). Dropping this future is like a crash.
    pub async fn run_until(
        mut self,
        engine: impl Engine,
        shutdown: impl Future<Output = ()> + Send,
    ) -> Result<(), Error> {
        let (stopping, out_of_time, grace) =
            (CancellationToken::new(), CancellationToken::new(), self.grace);
        (self.setup.stopping, self.setup.out_of_time) = (stopping.clone(), out_of_time.clone());
        let ending = async {
            shutdown.await;
            stopping.cancel();
            sleep(grace).await;
            out_of_time.cancel();
            sleep(LAST_WRITES).await;
        };
        tokio::select! {
            biased;
            () = ending => Ok(()),
            served = engine.serve(self) => served,
        }
    }

    /// Is ready once the worker has begun to shut down.
    pub async fn stopping(&self) {
        self.setup.stopping.cancelled().await;
    }
}

/// Is ready when the process gets SIGTERM or Ctrl-C. From its first poll on, neither ends the process by itself.
pub async fn terminated() {
    #[cfg(unix)]
    if let Ok(mut term) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! {
            _ = term.recv() => {}
            Ok(()) = tokio::signal::ctrl_c() => {}
        };
    }
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
