//! A session store for tests, and the cases that any store must pass.

mod cases;
mod memory;

use std::time::Duration;

use hames_kernel::{
    BoxError,
    seams::ops::{SessionRef, SessionStore},
};
pub use memory::MemoryStore;

use crate::{
    guard::within,
    matrix::{Cell, Outcome, Report},
};

const CASE_TIMEOUT: Duration = Duration::from_secs(120);

/// Checks a [`SessionStore`] against its contract.
///
/// Each call of `open` must give another handle on the same data, as another process would get. Sessions get new
/// keys that start with `conformance/`, and stay. Some cases wait for a lease to expire, so give leases a second
/// or two.
///
/// ```
/// use hames_eval::store::{MemoryStore, conformance};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let store = MemoryStore::new();
/// conformance(async || Ok(store.clone())).await.assert_passed();
/// # }
/// ```
pub async fn conformance<S: SessionStore>(open: impl AsyncFn() -> Result<S, BoxError>) -> Report {
    let mut cells = Vec::new();
    for (name, case) in cases::all::<S>() {
        let checked = within(CASE_TIMEOUT, async {
            let (one, two) = (open().await?, open().await?);
            case(&one, &two, &fresh_key("conformance")).await
        });
        let outcome =
            checked.await.map_or_else(|reason| Outcome::Failed { reason }, |()| Outcome::Passed);
        cells.push(Cell { case: name.into(), adapter: "store".into(), outcome });
    }
    Report::new(cells, 1)
}

pub(crate) fn fresh_key(prefix: &str) -> SessionRef {
    SessionRef::new(format!("{prefix}/{}", uuid::Uuid::new_v4().simple()))
}
