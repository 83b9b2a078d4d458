//! A server for as long as it is in use: its link, made again if it breaks, and the requests sent over it.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use hames_kernel::ToolContext;
use hames_protocol::CancellationToken;
use rmcp::{
    ServiceError,
    model::{ClientRequest, CustomRequest, ProgressNotificationParam, ServerPeerInfo},
    service::PeerRequestOptions,
};
use serde_json::{Map, Value, json};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use crate::{
    fault::tidy,
    handler,
    http::HttpFault,
    link::{Link, transport_fault},
    server::McpServer,
    state::ServerState,
    wire,
};

/// How long a cancellation is given to go out. The kernel waits one second for a cancelled tool.
const CANCEL_WAIT: Duration = Duration::from_millis(500);
/// How often one request may ask for input.
const MAX_INPUT_ROUNDS: usize = 20;
/// The pause before asking again a server that is not done and needs no input.
const POLL_WAIT: Duration = Duration::from_millis(100);
const CANCELLED: &str = "the call was cancelled";

pub(crate) struct Connection {
    pub(crate) state: Arc<ServerState>,
    /// Replaced under `replacing`, so that reading it never waits for a server.
    link: parking_lot::Mutex<Arc<Link>>,
    replacing: Mutex<()>,
    closed: CancellationToken,
}

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("{0}")]
    NotRun(String),
    /// The server answered with an error.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    OutcomeUnknown(String),
}

impl Connection {
    pub(crate) async fn open(server: McpServer) -> Result<Self, String> {
        let state = Arc::new(ServerState::new(server));
        let link = dial(&state).await?.into();
        Ok(Self { state, link, replacing: Mutex::new(()), closed: CancellationToken::new() })
    }

    pub(crate) fn server(&self) -> &McpServer {
        &self.state.server
    }

    /// What the server said of itself in the last handshake.
    pub(crate) fn info(&self) -> Option<Arc<ServerPeerInfo>> {
        self.link().peer.peer_info()
    }

    fn link(&self) -> Arc<Link> {
        self.link.lock().clone()
    }

    /// Has the next request check first that the server is alive.
    pub(crate) fn suspect_a_hang(&self) {
        self.link().may_be_hung.store(true, Relaxed);
    }

    pub(crate) async fn close(&self) {
        self.closed.cancel();
        let _replacing = self.replacing.lock().await;
        self.link().close().await;
    }

    async fn live_link(&self) -> Result<Arc<Link>, String> {
        let _replacing = self.replacing.lock().await;
        let old = self.link();
        if !old.is_alive(&self.state).await {
            // The old process goes first, since it may hold a port or a lock.
            old.close().await;
            let new = dial(&self.state).await?;
            *self.link.lock() = new;
            self.state.mark_tools_stale();
        }
        Ok(self.link())
    }

    /// The final result of a request. While the server asks for input or for time, it is sent again with the answers.
    pub(crate) async fn request(
        &self,
        method: &str,
        mut params: Value,
        call: Option<&ToolContext>,
    ) -> Result<Value, RequestError> {
        let _open = call.map(|call| self.state.begin_call(call));
        let (mut rounds, mut last_input) = (0, Instant::now());
        loop {
            let result = self.send(to_request(method, &params), call).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let mut answers = Map::new();
            for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
                let answer = cancellation(call).run_until_cancelled_owned(handler::answer(
                    &self.state,
                    request,
                    call,
                ));
                let answer =
                    answer.await.ok_or_else(|| RequestError::OutcomeUnknown(CANCELLED.into()))?;
                answers.insert(key.clone(), answer.map_err(RequestError::Refused)?);
            }
            let patience = self.server().timeout;
            if !answers.is_empty() {
                (rounds, last_input) = (rounds + 1, Instant::now());
            } else if last_input.elapsed() < patience {
                sleep(POLL_WAIT).await;
            } else {
                return Err(RequestError::OutcomeUnknown(format!(
                    "it was not done after {patience:?}"
                )));
            }
            if rounds > MAX_INPUT_ROUNDS {
                return Err(RequestError::Refused(format!(
                    "it asked for input more than {MAX_INPUT_ROUNDS} times"
                )));
            }
            if let Some(params) = params.as_object_mut() {
                params.retain(|key, _| key != "inputResponses" && key != "requestState");
                params.extend(
                    (!answers.is_empty()).then(|| ("inputResponses".into(), answers.into())),
                );
                params.extend(
                    result["requestState"].as_str().map(|it| ("requestState".into(), it.into())),
                );
            }
        }
    }

    /// Sends a request once, and passes on its progress and its cancellation.
    async fn send(
        &self,
        request: ClientRequest,
        call: Option<&ToolContext>,
    ) -> Result<Value, RequestError> {
        let not_run = |why: &str| RequestError::NotRun(why.into());
        let McpServer { timeout: for_calls, connect_timeout: for_lists, .. } = *self.server();
        let patience = if call.is_some() { for_calls } else { for_calls.max(for_lists) };
        let cancel = cancellation(call);
        let link = tokio::select! {
            biased;
            () = cancel.cancelled() => return Err(not_run(CANCELLED)),
            () = self.closed.cancelled() => return Err(not_run("it was closed")),
            link = Box::pin(self.live_link()) => link.map_err(RequestError::NotRun)?,
        };
        let mut progress = link.progress.subscribe();
        let sent = link.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await.map_err(|_| not_run("the connection has closed"))?;
        let mut silence = pin!(self.state.clock.sleep(patience));
        let reason = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break CANCELLED.into(),
                // The link holds a sender, so the only error is a gap, and progress may be skipped.
                report = progress.recv() => {
                    if let Some(report) = report.ok().filter(|it| it.progress_token == handle.progress_token) {
                        silence.set(self.state.clock.sleep(patience));
                        call.inspect(|call| call.progress(describe(report)));
                    }
                }
                answer = &mut handle.rx => {
                    return match answer.unwrap_or(Err(ServiceError::TransportClosed)) {
                        Ok(result) => Ok(wire::raw(result)),
                        Err(error) => Err(self.explain(&link, error).await),
                    };
                }
                () = &mut silence => {
                    link.may_be_hung.store(true, Relaxed);
                    break format!("there was no answer for {patience:?}");
                }
            }
        };
        _ = timeout(CANCEL_WAIT, handle.cancel(Some(reason.clone()))).await;
        Err(RequestError::OutcomeUnknown(reason))
    }

    async fn explain(&self, link: &Link, error: ServiceError) -> RequestError {
        let secrets = &self.state.secrets;
        let fault = match error {
            ServiceError::McpError(error) => {
                let data = error.data.map(|data| format!(" {data}")).unwrap_or_default();
                return RequestError::Refused(tidy(
                    secrets,
                    format!("{} (error {}){data}", error.message, error.code.0),
                ));
            }
            ServiceError::TransportClosed => {
                return RequestError::OutcomeUnknown(format!(
                    "the connection closed{}",
                    link.last_output(secrets).await
                ));
            }
            ServiceError::TransportSend(error) => match HttpFault::within(&*error.error) {
                Some(HttpFault::NotRun(fault)) => {
                    return RequestError::NotRun(tidy(secrets, fault.clone()));
                }
                _ => transport_fault(&*error.error),
            },
            ServiceError::ResponseTooLarge { max_line_length } => {
                format!("its answer is over the limit of {max_line_length} bytes")
            }
            error => error.to_string(),
        };
        RequestError::OutcomeUnknown(tidy(secrets, fault))
    }
}

/// The SDK's own type where that holds all of `params`. It would drop a cursor that is a number.
fn to_request(method: &str, params: &Value) -> ClientRequest {
    let typed = serde_json::from_value(json!({"method": method, "params": params})).ok();
    let custom = || ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.clone())));
    typed.filter(|_| !params["cursor"].is_number()).unwrap_or_else(custom)
}

fn cancellation(call: Option<&ToolContext>) -> CancellationToken {
    call.map(|call| call.cancellation().clone()).unwrap_or_default()
}

async fn dial(state: &Arc<ServerState>) -> Result<Arc<Link>, String> {
    let limit = state.server.connect_timeout;
    let link = state.clock.within(limit, Box::pin(Link::open(state))).await;
    link.ok_or_else(|| format!("it did not finish the handshake within {limit:?}"))?.map(Arc::new)
}

fn describe(report: ProgressNotificationParam) -> String {
    let ProgressNotificationParam { progress, total, message, .. } = report;
    let count = total.map_or_else(|| progress.to_string(), |total| format!("{progress}/{total}"));
    message.map_or_else(|| count.clone(), |message| format!("{message} ({count})"))
}
