//! Running a product's code without letting its error, panic or hang take the caller down.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures_util::FutureExt;

/// Any error. Hooks, tools and seams return it, so that `?` works on whatever they call.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Turns an error, a panic or a hang into a message.
pub async fn guarded<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, String> {
    let timed = tokio::time::timeout(limit, attempt(work)).await;
    timed.unwrap_or_else(|_| Err(format!("no answer within {limit:?}")))
}

/// Turns an error or a panic into a message.
pub fn attempt<T>(
    work: impl Future<Output = Result<T, BoxError>>,
) -> impl Future<Output = Result<T, String>> {
    caught(work).map(|ended| ended?.map_err(|error| describe(&*error)))
}

/// Turns a panic into a message. As an `async fn` it would hold `work` twice.
pub fn caught<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, String>> {
    AssertUnwindSafe(work).catch_unwind().map(|ended| ended.map_err(panic_message))
}

/// [`caught`], for code that does not wait.
pub fn caught_now<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(panic_message)
}

/// An error with the causes that it does not already mention.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

fn panic_message(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("panicked: {}", text.unwrap_or("no message"))
}
