//! Reads a response's body: bounded, lenient, and without the credentials that were sent.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::{StreamExt, stream};
use hames_protocol::Secrets;
use reqwest::{
    Response,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use serde_json::Value;
use sse_stream::{Sse, SseStream};

use super::HttpFault;
use crate::{
    fault::tidy,
    state::ServerState,
    wire::{self, MAX_MESSAGE},
};

const MAX_ERROR_BODY: usize = 64 << 10;

/// The headers that were made for one request. A token is removed from every message. Any other value may be
/// ordinary text, such as a tenant's name, so it is removed from errors only.
pub(super) struct Redaction {
    tokens: Secrets,
    values: Secrets,
}

impl Redaction {
    pub(super) fn of(headers: &[(String, String)]) -> Self {
        let last_word =
            |(_, value): &(String, String)| value.split_whitespace().next_back().map(str::to_owned);
        let tokens =
            headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(AUTHORIZATION.as_str()));
        Self {
            tokens: tokens.filter_map(last_word).collect(),
            values: headers.iter().filter_map(last_word).collect(),
        }
    }

    fn messages(&self, bytes: &[u8]) -> Vec<Value> {
        let mut messages = wire::read(bytes);
        for message in &mut messages {
            let secrets = if wire::reports_failure(message) { &self.values } else { &self.tokens };
            for part in ["result", "error", "params"] {
                message.get_mut(part).into_iter().for_each(|part| wire::redact(part, secrets));
            }
        }
        messages
    }
}

pub(super) struct Reader {
    pub(super) response: Response,
    pub(super) redaction: Redaction,
    pub(super) state: Arc<ServerState>,
}

fn too_large() -> String {
    format!("its answer is over the limit of {MAX_MESSAGE} bytes")
}

impl Reader {
    pub(super) fn is_stream(&self) -> bool {
        let kind = self.response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"))
    }

    /// The body, or a little more of it than `limit`.
    async fn bytes(&mut self, limit: usize) -> Result<Vec<u8>, HttpFault> {
        let mut body = Vec::new();
        while body.len() <= limit
            && let Some(chunk) = self.response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The JSON-RPC response in the body, whatever type the body claims to have.
    pub(super) async fn response_message(mut self) -> Result<Value, HttpFault> {
        let body = self.bytes(MAX_MESSAGE).await?;
        if body.len() > MAX_MESSAGE {
            return Err(HttpFault::Failed(too_large()));
        }
        let response =
            self.redaction.messages(&body).into_iter().find(|it| it.get("method").is_none());
        response.ok_or_else(|| {
            let start = self.text(&body[..body.len().min(MAX_ERROR_BODY)]);
            HttpFault::Failed(format!("its answer is not an MCP message: {start}"))
        })
    }

    /// The start of an error's body, and the JSON-RPC error if it is one.
    pub(super) async fn error(mut self) -> (String, Option<Value>) {
        let body = self.bytes(MAX_ERROR_BODY).await.unwrap_or_default();
        (
            self.text(&body),
            self.redaction.messages(&body).into_iter().find(|it| it.get("error").is_some()),
        )
    }

    /// Short, because the SDK logs it, and cut only after it is redacted.
    fn text(&self, body: &[u8]) -> String {
        let text = self.state.secrets.redact(String::from_utf8_lossy(body).into_owned());
        tidy(&self.redaction.values, text)
    }

    /// The events. One that is too large ends the stream, with an error response if it answers the request `id`.
    pub(super) fn events(self, id: Option<Value>) -> BoxedSseResponse {
        let Self { response, redaction, .. } = self;
        let pending = Arc::new(AtomicUsize::new(0));
        let counted = pending.clone();
        let chunks = stream::unfold(Some(response), move |response| {
            let pending = counted.clone();
            async move {
                let mut response = response?;
                Some(match response.chunk().await.transpose()? {
                    Ok(chunk)
                        if pending.fetch_add(chunk.len(), Relaxed) + chunk.len() <= MAX_MESSAGE =>
                    {
                        (Ok(chunk), Some(response))
                    }
                    Ok(_) => (Err(io::Error::other(too_large())), None),
                    Err(error) => (Err(io::Error::other(error.without_url())), None),
                })
            }
        });
        let events = SseStream::from_bytes_stream(chunks).flat_map(move |event| {
            let is_too_large = pending.swap(0, Relaxed) > MAX_MESSAGE;
            let (event, messages) = match (event, &id) {
                (Ok(mut event), _) => {
                    let messages =
                        redaction.messages(event.data.take().unwrap_or_default().as_bytes());
                    (Ok(event), messages)
                }
                (Err(_), Some(id)) if is_too_large => {
                    (Ok(Sse::default()), vec![wire::failure(id.clone(), &too_large())])
                }
                (Err(error), _) => (Err(error), Vec::new()),
            };
            // The event itself keeps its id and retry time, and each message follows as an event of its own.
            let messages =
                messages.into_iter().map(|message| Ok(Sse::default().data(message.to_string())));
            stream::iter(std::iter::once(event).chain(messages))
        });
        events.boxed()
    }
}
