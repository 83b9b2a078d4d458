//! A session store for tests, and the cases that any store must pass.

mod cases;
mod memory;

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use hames_kernel::{
    BoxError,
    seams::ops::{SessionRef, SessionStore},
};
pub use memory::MemoryStore;

use crate::matrix::{Cell, Outcome, Report};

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

/// Turns an error, a panic or a hang into a reason.
pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, String> {
    match tokio::time::timeout(limit, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(ended)) => ended.map_err(|error| error.to_string()),
        Ok(Err(panic)) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
            Err(format!("panicked: {}", text.unwrap_or("no message")))
        }
        Err(_) => Err(format!("no end within {limit:?}")),
    }
}

/// Fails the function with a message, unless a condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        match $holds {
            true => {}
            false => return Err(format!($($message)+).into()),
        }
    };
}

pub(crate) use require;
