//! One session with a server, from its handshake until either side ends it.

use std::sync::{Arc, atomic::AtomicU64};

use hames_protocol::Secrets;
use rmcp::{
    Peer, RoleClient,
    model::{
        ClientCapabilities, ClientConfig, ErrorCode, Implementation, ProgressNotificationParam,
        ProtocolVersion, SubscriptionFilter,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle,
    },
};
use tokio::sync::{Mutex, broadcast};

use crate::{
    McpServer,
    fault::{causes, last_words, tidy},
    server::Address,
    tap::{Tap, Tapped},
    transport::{self, Stderr},
};

const PROGRESS_BACKLOG: usize = 256;

pub(crate) struct Link {
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) progress: broadcast::Sender<ProgressNotificationParam>,
    service: Mutex<RunningService<RoleClient, ClientConfig>>,
    stderr: Option<Stderr>,
}

impl Link {
    /// Each change to the server's tool list adds one to `changes`.
    pub(crate) async fn open(server: &McpServer, changes: &Arc<AtomicU64>) -> Result<Self, String> {
        // `initialize` goes first because older servers exit on, or ignore, a request that they do not know.
        match Self::shake_hands(server, changes, ClientLifecycleMode::Initialize).await {
            Err(Refusal { wants_discovery: true, fault }) => {
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let lifecycle = ClientLifecycleMode::Discover { preferred_versions };
                let link = Self::shake_hands(server, changes, lifecycle).await;
                link.map_err(|again| format!("{fault}; and then: {}", again.fault))
            }
            link => link.map_err(|refusal| refusal.fault),
        }
    }

    async fn shake_hands(
        server: &McpServer,
        changes: &Arc<AtomicU64>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, Refusal> {
        let progress = broadcast::Sender::new(PROGRESS_BACKLOG);
        let tap = Tap { changes: changes.clone(), progress: progress.clone() };
        let identity = Implementation::new("hames", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let secrets = server.secrets();
        let unusable = |fault| Refusal { wants_discovery: false, fault: tidy(&secrets, fault) };
        let (served, stderr) = match &server.address {
            Address::Command(program) => {
                let (child, stderr) = transport::spawn(server, program).map_err(unusable)?;
                (serve_client_with_lifecycle(client, Tapped(child, tap), lifecycle).await, stderr)
            }
            Address::Url(_) => {
                let http = transport::http(server).map_err(unusable)?;
                (serve_client_with_lifecycle(client, Tapped(http, tap), lifecycle).await, None)
            }
            Address::Unusable(fault) => return Err(unusable(fault.clone())),
        };
        let service = match served {
            Ok(service) => service,
            Err(error) => return Err(Refusal::of(error, stderr.as_ref(), &secrets).await),
        };
        let peer = service.peer().clone();
        subscribe(&peer).await;
        Ok(Self { peer, progress, service: Mutex::new(service), stderr })
    }

    pub(crate) async fn last_words(&self, secrets: &Secrets) -> String {
        last_words(self.stderr.as_ref(), secrets).await
    }

    pub(crate) async fn close(&self) {
        _ = self.service.lock().await.close().await;
    }
}

/// Since protocol 2026-07-28, a server tells of changes only to a client that asks.
async fn subscribe(peer: &Peer<RoleClient>) {
    let must_ask = peer.peer_info().is_some_and(|info| {
        let tools = info.capabilities.tools.as_ref();
        !info.protocol_version.has_initialize()
            && tools.is_some_and(|tools| tools.list_changed == Some(true))
    });
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    if must_ask && let Ok(mut subscription) = peer.listen(filter).await {
        // The tap has seen each notification; this only keeps the subscription open.
        tokio::spawn(async move { while let Ok(Some(_)) = subscription.next().await {} });
    }
}

struct Refusal {
    wants_discovery: bool,
    fault: String,
}

impl Refusal {
    async fn of(error: ClientInitializeError, stderr: Option<&Stderr>, secrets: &Secrets) -> Self {
        let modern = [ErrorCode::UNSUPPORTED_PROTOCOL_VERSION, ErrorCode::METHOD_NOT_FOUND];
        let wants_discovery =
            matches!(&error, ClientInitializeError::JsonRpcError(it) if modern.contains(&it.code));
        let fault = match &error {
            error if error.is_authorization_required() => {
                "it refused the credentials; check its `Authorization` header".into()
            }
            ClientInitializeError::TransportError { error, .. } => causes(&*error.error),
            ClientInitializeError::ConnectionClosed(_) => "it ended before the handshake".into(),
            error => error.to_string(),
        };
        Self { wants_discovery, fault: tidy(secrets, fault) + &last_words(stderr, secrets).await }
    }
}
