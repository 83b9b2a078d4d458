//! Interrupts your agent at every event and every journal write, resumes it, and checks what came of it.
//!
//! A [`Workload`] is played once with no fault, and then once for each [`Point`] that this run offers. Each
//! "process" is a runtime of its own, with its own agent and handle on the store; a crash drops it whole. A new one
//! also takes over after each pause. In every trial:
//!
//! - each record that the store acknowledged can be loaded by the next process;
//! - no tool or request starts before the record of it is saved, or after a write has failed;
//! - no call runs twice unless its tool is read-only or idempotent or its child paused, and none with other input than was approved;
//! - each call ends with one result, and none that ran is said not to have;
//! - the model refuses no request as invalid;
//! - the session comes to an end, and [`Workload::check`] passes.
//!
//! ```
//! use hames_eval::{FauxAdapter, Script, sweep::{Sweep, Workload}};
//! use hames_kernel::{Agent, BoxError, Input};
//!
//! struct Greeting;
//!
//! impl Workload for Greeting {
//!     type World = FauxAdapter;
//!
//!     async fn world(&self) -> Result<FauxAdapter, BoxError> {
//!         Ok(FauxAdapter::new(Script::from_fn(|_| "Hello.".into())))
//!     }
//!
//!     async fn agent(&self, model: &FauxAdapter) -> Result<Agent, BoxError> {
//!         Ok(Agent::builder(model.clone()).build()?)
//!     }
//!
//!     fn prompts(&self) -> Vec<Input> {
//!         vec!["Hi".into()]
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! Sweep::new().run(Greeting).await.assert_passed();
//! # }
//! ```

mod audit;
mod probe;
mod report;
mod trial;
mod workload;

use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;
use hames_kernel::{BoxError, seams::ops::SessionStore};
pub use report::{Failure, Interruption, Point, Report};
use trial::Trial;
pub use workload::{Ending, Workload};

use crate::store::MemoryStore;

type Open<S> = Arc<dyn Fn() -> BoxFuture<'static, Result<S, BoxError>> + Send + Sync>;

/// Plays [`Workload`]s under every fault.
#[must_use]
pub struct Sweep<S = MemoryStore> {
    open: Open<S>,
    filter: Box<dyn Fn(Point) -> bool + Send + Sync>,
}

impl Sweep {
    /// A sweep on a [`MemoryStore`].
    pub fn new() -> Self {
        let store = MemoryStore::new();
        Self::on(move || std::future::ready(Ok::<_, BoxError>(store.clone())))
    }
}

impl Default for Sweep {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: SessionStore> Sweep<S> {
    /// A sweep on your own store. Each process calls `open` for a new handle on the same data.
    ///
    /// Sessions get new keys that start with `sweep/`, and stay.
    pub fn on<F, E>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<S, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let open: Open<S> = Arc::new(move || {
            let opening = open();
            Box::pin(async { opening.await.map_err(Into::into) })
        });
        Self { open, filter: Box::new(|_| true) }
    }

    /// Tries only the points that `filter` picks: a sample, or one that failed.
    pub fn only(mut self, filter: impl Fn(Point) -> bool + Send + Sync + 'static) -> Self {
        self.filter = Box::new(filter);
        self
    }

    /// Tries each point in turn. If the workload fails with no fault at all, that is the one failure.
    pub async fn run(&self, workload: impl Workload) -> Report {
        let (workload, mut report) = (Arc::new(workload), Report::default());
        let plain = match Trial::play(&workload, &self.open, None).await {
            Ok(plain) => plain,
            Err(reason) => {
                report.failures.push(Failure { point: None, reason });
                return report;
            }
        };
        for point in Point::all(plain.events, plain.writes).filter(|point| (self.filter)(*point)) {
            match Trial::play(&workload, &self.open, Some(point)).await {
                Ok(played) if played.struck => report.passed += 1,
                Ok(_) => report.unreached += 1,
                Err(reason) => report.failures.push(Failure { point: Some(point), reason }),
            }
        }
        report
    }
}

impl<S> fmt::Debug for Sweep<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sweep(on {})", std::any::type_name::<S>())
    }
}
