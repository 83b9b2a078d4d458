//! Running in production: where sessions are kept, and who pays.

pub use hames_protocol::run::Admission;
use hames_protocol::{ModelInfo, Usage, erase, guard::BoxError};
pub use hames_session::{SessionRef, SessionStore, StoreError, Write};

use crate::agent::context::RunContext;

/// Sees what a run and all its descendants spend, and may refuse to spend more.
///
/// A failure ends the run with [`RunStop::SeamFailed`](crate::RunStop::SeamFailed).
#[allow(unused_variables)]
#[auto_impl::auto_impl(Arc)]
pub trait Meter: Send + Sync + 'static {
    /// Asked before each model call.
    fn admit(
        &self,
        call: ModelCall<'_>,
    ) -> impl Future<Output = Result<Admission, BoxError>> + Send {
        std::future::ready(Ok(Admission::Admit))
    }

    /// Told after each model call, however it ended. If `usage.unknown` is set, it was filled in by estimate.
    fn record(
        &self,
        call: ModelCall<'_>,
        usage: Usage,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

erase!(DynMeter for Meter {
    async fn admit(call: ModelCall<'a>) -> Result<Admission, BoxError>;
    async fn record(call: ModelCall<'a>, usage: Usage) -> Result<(), BoxError>;
});

/// One model call, as a [`Meter`] sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ModelCall<'a> {
    /// The run that makes it, which may be a child.
    pub run: &'a RunContext,
    /// The model.
    pub model: &'a ModelInfo,
    /// The estimated size of the prompt.
    pub prompt_tokens: u64,
    /// What it cost in US dollars. `None` before it is made, and if a price is unknown.
    pub cost: Option<f64>,
}
