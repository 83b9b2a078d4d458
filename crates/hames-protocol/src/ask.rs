//! One question and its answer, with every other ending as an error.

use crate::{
    adapter::Adapter, error::Error, message::Message, reply::Reply, request::Request,
    stop::StopReason,
};

/// Gives every [`Adapter`] its `ask`.
pub trait Ask: Adapter {
    /// Sends one message, and returns the text of a complete answer.
    fn ask(
        &self,
        prompt: impl Into<Message>,
    ) -> impl Future<Output = Result<String, AskError>> + Send {
        let reply = self.stream(Request::new([prompt]));
        async { reply.await.answer() }
    }
}

impl<A: Adapter + ?Sized> Ask for A {}

/// Why a reply is not a complete answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum AskError {
    /// The request failed, after any retries.
    #[error(transparent)]
    Failed(Box<Error>),
    /// The output limit cut the reply off after `text`.
    #[error("the reply was cut off at the output limit")]
    Truncated { text: String },
    /// The model or a filter declined. `text` is what the model wrote, or else the provider's explanation, if any.
    #[error("the model refused{}{text}", if text.is_empty() { "" } else { ": " })]
    Refused { text: String },
    /// The reply ended for `reason`, such as a tool call or an abort, after `text`.
    #[error("the reply ended before an answer ({reason:?})")]
    Unfinished { reason: StopReason, text: String },
    /// The model finished without writing any text.
    #[error("the model wrote no text")]
    Empty,
}

impl Reply {
    /// The text, if the model finished its answer; otherwise why it did not.
    pub fn answer(&self) -> Result<String, AskError> {
        if let Some(error) = &self.stop.error {
            return Err(AskError::Failed(Box::new(error.clone())));
        }
        let text = self.message.text();
        match self.stop.reason {
            StopReason::EndTurn | StopReason::StopSequence if text.trim().is_empty() => {
                Err(AskError::Empty)
            }
            StopReason::EndTurn | StopReason::StopSequence => Ok(text),
            StopReason::MaxTokens => Err(AskError::Truncated { text }),
            StopReason::Refusal => Err(AskError::Refused {
                text: self.stop.refusal.clone().filter(|_| text.is_empty()).unwrap_or(text),
            }),
            reason => Err(AskError::Unfinished { reason, text }),
        }
    }
}
