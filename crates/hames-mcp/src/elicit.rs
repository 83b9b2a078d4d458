//! A server's questions for the user.

use futures_util::future::BoxFuture;
use hames_kernel::{BoxError, Tagged, ToolContext};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Puts a server's questions to the user, while the call waits.
pub trait Elicitor: Send + Sync + 'static {
    /// Answers one question. There is no time limit, but the future is dropped if its call ends.
    ///
    /// `call` is the call that asks. It is `None` if a server from before protocol 2026-07-28 asks while it serves
    /// no call or several. An error or a panic counts as [`ElicitAnswer::Cancel`].
    fn elicit(
        &self,
        question: &Elicitation,
        call: Option<&ToolContext>,
    ) -> impl Future<Output = Result<ElicitAnswer, BoxError>> + Send;
}

pub(crate) trait DynElicitor: Send + Sync {
    fn elicit<'a>(
        &'a self,
        question: &'a Elicitation,
        call: Option<&'a ToolContext>,
    ) -> BoxFuture<'a, Result<ElicitAnswer, BoxError>>;
}

impl<T: Elicitor> DynElicitor for T {
    fn elicit<'a>(
        &'a self,
        question: &'a Elicitation,
        call: Option<&'a ToolContext>,
    ) -> BoxFuture<'a, Result<ElicitAnswer, BoxError>> {
        Box::pin(async move { Elicitor::elicit(self, question, call).await })
    }
}

/// A server's question. It is also a notice in the events of the run whose call asks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Elicitation {
    /// Who asks. Show this to the user.
    pub server: String,
    /// What it wants, in its own words.
    pub message: String,
    /// The JSON Schema of a form to fill in.
    pub form: Option<Value>,
    /// A page for the user to open, in place of a form.
    pub url: Option<String>,
}

impl Tagged for Elicitation {
    const TAG: &'static str = "mcp.elicitation";
}

/// The user's answer to an [`Elicitation`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ElicitAnswer {
    /// The form's fields, or none for a page. A field that is left out gets the form's default.
    Accept(Map<String, Value>),
    /// The user said no.
    Decline,
    /// The user dismissed the question.
    Cancel,
}
