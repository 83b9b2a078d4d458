//! The user's side. Apart from approving calls, a surface only reads events.

pub use hames_protocol::run::Decision;
use hames_protocol::{erase, guard::BoxError, run::Pending};

use crate::agent::context::RunContext;

/// Decides the calls that need approval, while the run waits.
pub trait Approver: Send + Sync + 'static {
    /// Decides one call. There is no time limit, and safe neighbours are asked at the same time.
    ///
    /// An error or a panic denies the call.
    fn approve(
        &self,
        request: &Pending,
        run: &RunContext,
    ) -> impl Future<Output = Result<Decision, BoxError>> + Send;

    /// Who or what decided this request, for the journal. It is asked after the decision. Defaults to the type's name.
    fn decided_by(&self, _request: &Pending) -> String {
        std::any::type_name::<Self>().into()
    }
}

erase!(DynApprover for Approver {
    async fn approve(request: &'a Pending, run: &'a RunContext) -> Result<Decision, BoxError>;
    fn decided_by(request: &Pending) -> String;
});
