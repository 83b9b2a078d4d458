//! The SDK's HTTP client, with the URL kept out of its errors. The SDK logs them, and a URL often holds a key.

use std::{collections::HashMap, sync::Arc};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};

type Headers = HashMap<HeaderName, HeaderValue>;
pub(crate) type HttpError = StreamableHttpError<reqwest::Error>;

/// It ignores the address that the SDK passes, so that the SDK need never be told the real one.
#[derive(Clone)]
pub(crate) struct UrlHidingClient {
    pub(crate) client: reqwest::Client,
    pub(crate) url: Arc<str>,
}

fn without_url(error: HttpError) -> HttpError {
    match error {
        HttpError::Client(error) => HttpError::Client(error.without_url()),
        other => other,
    }
}

// These three apply the SDK's default limits on size, which are the ones in force.
impl StreamableHttpClient for UrlHidingClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let sent = self.client.post_message(self.url.clone(), message, session, auth, headers);
        sent.await.map_err(without_url)
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let sent = self.client.delete_session(self.url.clone(), session, auth, headers);
        sent.await.map_err(without_url)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let sent = self.client.get_stream(self.url.clone(), session, last_event, auth, headers);
        sent.await.map_err(without_url)
    }
}
