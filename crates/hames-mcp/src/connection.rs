//! A server for as long as it is in use: its link, made again if it breaks, and the requests sent over it.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use hames_kernel::ToolContext;
use hames_protocol::{CancellationToken, Secrets};
use rmcp::{
    ServiceError,
    model::{ClientRequest, ProgressNotificationParam, ServerResult},
    service::PeerRequestOptions,
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use crate::{
    McpServer,
    fault::{causes, tidy},
    link::Link,
};

/// How long a cancellation is given to go out. The kernel waits one second for a cancelled tool.
const NOTICE_WAIT: Duration = Duration::from_millis(500);

/// The SDK's limit on one event of an HTTP answer.
const MAX_EVENT: usize = 16 << 20;

pub(crate) struct Connection {
    pub(crate) server: McpServer,
    pub(crate) secrets: Secrets,
    /// How often the tool list may have changed.
    pub(crate) changes: Arc<AtomicU64>,
    link: Mutex<Arc<Link>>,
    closed: CancellationToken,
}

impl Connection {
    pub(crate) async fn open(server: McpServer) -> Result<Self, String> {
        let changes = Arc::default();
        let link = Mutex::new(dial(&server, &changes).await?);
        let closed = CancellationToken::new();
        Ok(Self { secrets: server.secrets(), server, changes, link, closed })
    }

    /// The link as it is, alive or not.
    pub(crate) async fn link(&self) -> Arc<Link> {
        self.link.lock().await.clone()
    }

    pub(crate) async fn close(&self) {
        self.closed.cancel();
        self.link().await.close().await;
    }

    async fn live_link(&self) -> Result<Arc<Link>, String> {
        let mut link = self.link.lock().await;
        if link.peer.is_transport_closed() {
            *link = dial(&self.server, &self.changes).await?;
            self.changes.fetch_add(1, Relaxed);
        }
        Ok(link.clone())
    }

    /// Sends a call's request once, and passes on its progress and its cancellation. The error is for the model.
    pub(crate) async fn request(
        &self,
        request: ClientRequest,
        context: &ToolContext,
    ) -> Result<ServerResult, String> {
        let McpServer { name, timeout: patience, .. } = &self.server;
        let not_run = |why: &str| format!("Not run: MCP server `{name}` is unavailable: {why}");
        let cancel = context.cancellation();
        let link = tokio::select! {
            biased;
            () = cancel.cancelled() => return Err("Not run: the call was cancelled.".into()),
            () = self.closed.cancelled() => return Err(not_run("it was closed")),
            link = Box::pin(self.live_link()) => link.map_err(|fault| not_run(&fault))?,
        };
        let mut progress = link.progress.subscribe();
        let sent = link.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut handle = sent.await.map_err(|_| not_run("the connection has closed"))?;
        let mut silence = pin!(sleep(*patience));
        let reason = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break "the call was cancelled".into(),
                // The link holds a sender, so the only error is a gap, and progress may be skipped.
                report = progress.recv() => {
                    if let Some(report) = report.ok().filter(|it| it.progress_token == handle.progress_token) {
                        silence.set(sleep(*patience));
                        context.progress(describe(report));
                    }
                }
                answer = &mut handle.rx => {
                    return match answer.unwrap_or(Err(ServiceError::TransportClosed)) {
                        Ok(result) => Ok(result),
                        Err(error @ ServiceError::McpError(_)) => {
                            Err(format!("MCP server `{name}`: {}", self.explain(&link, error).await))
                        }
                        Err(error) => Err(unknown(name, &self.explain(&link, error).await)),
                    };
                }
                () = &mut silence => break format!("there was no answer for {patience:?}"),
            }
        };
        let output = unknown(name, &reason);
        _ = timeout(NOTICE_WAIT, handle.cancel(Some(reason))).await;
        Err(output)
    }

    pub(crate) async fn explain(&self, link: &Link, error: ServiceError) -> String {
        let fault = match error {
            // Over HTTP the SDK reports both in the same way.
            ServiceError::TransportClosed if self.server.url().is_some() => {
                format!("its answer broke off, or is over the limit of {MAX_EVENT} bytes")
            }
            ServiceError::TransportClosed => {
                return format!("the connection closed{}", link.last_words(&self.secrets).await);
            }
            ServiceError::TransportSend(error) => causes(&*error.error),
            ServiceError::McpError(error) => {
                let data = error.data.map(|data| format!(" {data}")).unwrap_or_default();
                format!("{} (error {}){data}", error.message, error.code.0)
            }
            ServiceError::ResponseTooLarge { max_line_length } => {
                format!("its answer is over the limit of {max_line_length} bytes")
            }
            error => error.to_string(),
        };
        tidy(&self.secrets, fault)
    }
}

async fn dial(server: &McpServer, changes: &Arc<AtomicU64>) -> Result<Arc<Link>, String> {
    let limit = server.connect_timeout;
    let link = timeout(limit, Link::open(server, changes)).await;
    link.map_err(|_| format!("it did not finish the handshake within {limit:?}"))?.map(Arc::new)
}

fn unknown(server: &str, why: &str) -> String {
    format!("Outcome unknown; the call to MCP server `{server}` may have taken effect: {why}")
}

fn describe(report: ProgressNotificationParam) -> String {
    let ProgressNotificationParam { progress, total, message, .. } = report;
    let count = total.map_or_else(|| progress.to_string(), |total| format!("{progress}/{total}"));
    message.map_or_else(|| count.clone(), |message| format!("{message} ({count})"))
}
