//! The HTTP requests of the SDK's transport. The SDK's own client would log the URL, which often holds a key, and
//! has no place for signing in, computed headers or lenient reading.

mod body;

use std::{
    collections::HashMap,
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use body::{Reader, Redaction};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{
        ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE,
    },
};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::{BoxedSseResponse, ExponentialBackoff},
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
            StreamableHttpPostResponse as Posted,
        },
    },
};
use serde_json::Value;

use crate::{fault::causes, oauth::Challenge, state::ServerState};

const SESSION: &str = "mcp-session-id";
/// A refresh, a sign-in and a step-up; a server that refuses after those would refuse for ever.
const MAX_CHALLENGES: usize = 3;
pub(crate) const MAX_RECONNECT_WAIT: Duration = Duration::from_secs(30);

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<HttpFault>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpFault {
    /// The server did not act on the request.
    #[error("{0}")]
    NotRun(String),
    #[error("{0}")]
    Failed(String),
}

impl HttpFault {
    /// The SDK does not give its client's error as a source.
    pub(crate) fn within<'e>(error: &'e (dyn Error + 'static)) -> Option<&'e Self> {
        match error.downcast_ref()? {
            HttpError::Client(fault) => Some(fault),
            _ => None,
        }
    }
}

impl From<reqwest::Error> for HttpFault {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::NotRun } else { Self::Failed };
        kind(causes(&error.without_url()))
    }
}

impl From<HttpFault> for HttpError {
    fn from(fault: HttpFault) -> Self {
        Self::Client(fault)
    }
}

pub(crate) fn transport(
    state: &Arc<ServerState>,
) -> Result<StreamableHttpClientTransport<HttpClient>, String> {
    let server = &state.server;
    let url = server.url().ok_or("its `url` must be a valid `http://` or `https://` address")?;
    if !server.args.is_empty() || !server.env.is_empty() || server.current_dir.is_some() {
        return Err("`args`, `env` and `cwd` are for a server with a `command`".into());
    }
    let mut headers = HeaderMap::new();
    server.headers.iter().try_for_each(|(name, value)| set_secret(&mut headers, name, value))?;
    let client =
        hames_protocol::http_client(&url, |client| client).map_err(|fault| fault.message)?;
    let mut config =
        StreamableHttpClientTransportConfig::with_uri(url.origin().ascii_serialization());
    let mut backoff = ExponentialBackoff::default();
    backoff.max_delay = Some(MAX_RECONNECT_WAIT);
    config.retry_config = Arc::new(backoff);
    let client =
        HttpClient { client, url, headers, state: state.clone(), has_listened: Arc::default() };
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

fn set_secret(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let key = HeaderName::try_from(name).map_err(|_| "one of its headers has an illegal name")?;
    let mut value = HeaderValue::try_from(value.trim())
        .map_err(|_| format!("the value of header `{name}` has an illegal character"))?;
    value.set_sensitive(true);
    headers.insert(key, value);
    Ok(())
}

/// It ignores the address that the SDK passes, so that the SDK need never be told the real one.
#[derive(Clone)]
pub(crate) struct HttpClient {
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    state: Arc<ServerState>,
    has_listened: Arc<AtomicBool>,
}

struct Outgoing<'a> {
    method: Method,
    session: Option<&'a str>,
    headers: Headers,
    /// Null for none.
    message: &'a Value,
}

impl HttpClient {
    /// Sends the request, and again after each challenge that signing in can meet.
    async fn send(&self, request: &Outgoing<'_>) -> Result<Reader, HttpFault> {
        let mut challenges = 0;
        loop {
            let token = match &self.state.authorizer {
                Some(authorizer) => authorizer.token().await.map_err(HttpFault::NotRun)?,
                None => None,
            };
            let (response, redaction) = self.send_once(request, token.as_deref()).await?;
            let header = response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
            let needs_more_scope = header.is_some_and(|it| it.contains("insufficient_scope"));
            let is_challenge = match response.status() {
                StatusCode::UNAUTHORIZED => true,
                status => status == StatusCode::FORBIDDEN && needs_more_scope,
            };
            let challenge = Challenge {
                header,
                needs_more_scope,
                refused_token: token.as_deref(),
                is_repeat: challenges > 0,
                may_sign_in: request.message.get("id").is_some(),
            };
            match &self.state.authorizer {
                Some(authorizer)
                    if is_challenge
                        && challenges < MAX_CHALLENGES
                        && authorizer.meet(challenge).await.map_err(HttpFault::NotRun)? =>
                {
                    challenges += 1;
                }
                _ => return Ok(Reader { response, redaction, state: self.state.clone() }),
            }
        }
    }

    async fn send_once(
        &self,
        request: &Outgoing<'_>,
        token: Option<&str>,
    ) -> Result<(Response, Redaction), HttpFault> {
        let mut computed = match &self.state.server.computed_headers {
            Some(compute) => compute()
                .await
                .map_err(|it| HttpFault::NotRun(format!("computing its headers failed: {it}")))?,
            None => Vec::new(),
        };
        computed.extend(token.map(|token| (AUTHORIZATION.to_string(), format!("Bearer {token}"))));
        let mut headers = self.headers.clone();
        let session = request.session.map(|id| (SESSION, id));
        for (name, value) in computed.iter().map(|(name, value)| (&**name, &**value)).chain(session)
        {
            set_secret(&mut headers, name, value).map_err(HttpFault::NotRun)?;
        }
        headers.extend(request.headers.clone());
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let mut builder = self.client.request(request.method.clone(), self.url.clone());
        if !request.message.is_null() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            builder = builder.body(request.message.to_string());
        }
        Ok((builder.headers(headers).send().await?, Redaction::of(&computed)))
    }

    /// What an error status means: a JSON-RPC error for this request, a session that is gone, or a failure.
    async fn refusal(&self, request: &Outgoing<'_>, reader: Reader) -> Result<Value, HttpError> {
        let status = reader.response.status();
        let is_challenge = reader.response.headers().contains_key(WWW_AUTHENTICATE);
        let (text, error) = reader.error().await;
        let id = request.message.get("id");
        let is_addressed = error.as_ref().is_some_and(|error| Some(&error["id"]) == id);
        // The specification says 404, but servers answer an unknown session with any client error.
        let names_session =
            ["session", "not initialized"].iter().any(|it| text.to_lowercase().contains(it));
        let is_expired = match status {
            StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST | StatusCode::GONE => {
                names_session || !is_addressed
            }
            StatusCode::TOO_MANY_REQUESTS => false,
            _ => status.is_client_error() && names_session && !is_challenge,
        };
        if is_expired && request.session.is_some() {
            self.state.mark_tools_stale();
            return Err(HttpError::SessionExpired);
        }
        let fault = match (status, error.zip(id)) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                let advice = match self.state.authorizer {
                    Some(_) => "",
                    None => "; check its `Authorization` header, or set up `OAuth`",
                };
                HttpFault::NotRun(format!("it refused the credentials (HTTP {status}){advice}"))
            }
            (_, Some((mut error, id))) => {
                error["id"] = id.clone();
                return Ok(error);
            }
            _ if status.is_server_error() => HttpFault::Failed(format!("HTTP {status}: {text}")),
            _ => HttpFault::NotRun(format!("HTTP {status}: {text}")),
        };
        Err(fault.into())
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = HttpFault;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Posted, HttpError> {
        let message = &serde_json::to_value(message)?;
        let request =
            Outgoing { method: Method::POST, session: session.as_deref(), headers, message };
        let reader = self.send(&request).await?;
        let status = reader.response.status();
        let session = reader
            .response
            .headers()
            .get(SESSION)
            .and_then(|it| Some(it.to_str().ok()?.to_owned()));
        let awaited = message.get("id").filter(|_| message.get("method").is_some());
        let answer = match awaited {
            _ if !status.is_success() => self.refusal(&request, reader).await?,
            Some(id) if reader.is_stream() => {
                return Ok(Posted::Sse(reader.events(Some(id.clone())), session));
            }
            Some(_) if status != StatusCode::ACCEPTED => reader.response_message().await?,
            _ => return Ok(Posted::Accepted),
        };
        Ok(Posted::Json(serde_json::from_value(answer)?, session))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let request = Outgoing {
            method: Method::DELETE,
            session: Some(&session),
            headers,
            message: &Value::Null,
        };
        Ok(self.send(&request).await.map(drop)?)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let last_event = last_event.and_then(|id| HeaderValue::try_from(id).ok());
        headers.extend(last_event.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let request = Outgoing {
            method: Method::GET,
            session: session.as_deref(),
            headers,
            message: &Value::Null,
        };
        let reader = self.send(&request).await?;
        let status = reader.response.status();
        if status.is_success() && reader.is_stream() {
            // A change may have been announced while the stream was down.
            if self.has_listened.swap(true, Relaxed) {
                self.state.mark_tools_stale();
            }
            return Ok(reader.events(None));
        }
        // A server with no stream refuses the first GET in many ways, none of which means that the session is gone.
        let has_no_stream = !self.has_listened.load(Relaxed) && !status.is_server_error();
        if !has_no_stream && !status.is_success() && status != StatusCode::METHOD_NOT_ALLOWED {
            self.refusal(&request, reader).await?;
        }
        Err(HttpError::ServerDoesNotSupportSse)
    }
}
