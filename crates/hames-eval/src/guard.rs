//! Turns an error, a panic or a hang in the code under test into a failure message.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures_util::FutureExt;
use hames_kernel::BoxError;

/// Turns a panic into a reason.
pub(crate) fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(panicked)
}

/// Turns an error, a panic or a hang into a reason.
pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, String> {
    let ended = tokio::time::timeout(limit, AssertUnwindSafe(work).catch_unwind()).await;
    let ended = ended.map_err(|_| format!("no end within {limit:?}"))?.map_err(panicked)?;
    ended.map_err(|error| error.to_string())
}

fn panicked(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("panicked: {}", text.unwrap_or("no message"))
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
