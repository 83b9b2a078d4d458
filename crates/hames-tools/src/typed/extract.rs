//! A typed answer straight from a model.

use hames_kernel::{Agent, RunStop, Session};
use hames_protocol::{Adapter, Message};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::RunTyped;

/// Gives every [`Adapter`] that can be cloned its `extract`.
pub trait Extract: Adapter + Clone {
    /// Asks for a `T`, as [`RunTyped::run_typed`] does of an agent with no tools in a new session.
    fn extract<T>(
        &self,
        prompt: impl Into<Message>,
    ) -> impl Future<Output = Result<T, ExtractError>> + Send
    where
        T: JsonSchema + DeserializeOwned + Send + 'static,
    {
        let (agent, prompt): (_, Message) = (Agent::builder(self.clone()).build(), prompt.into());
        async move {
            let agent =
                agent.map_err(|error| RunStop::Misconfigured { message: error.to_string() })?;
            let mut result = agent.run_typed(&Session::new(), prompt).await;
            match result.rejection.take() {
                Some(rejection) if result.run.stop == RunStop::ResultUnavailable => {
                    Err(ExtractError::Invalid { rejection, reply: result.run.text() })
                }
                _ => Ok(result.answer()?),
            }
        }
    }
}

impl<A: Adapter + Clone> Extract for A {}

/// Why [`Extract::extract`] has no value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum ExtractError {
    /// No attempt fitted the type. `rejection` says what was wrong with the last, whose text is `reply`.
    #[error("the model gave no valid answer; its last attempt got: {rejection}")]
    Invalid { rejection: String, reply: String },
    /// The request failed, or the model refused or was cut off.
    #[error(transparent)]
    Stopped(#[from] RunStop),
}
