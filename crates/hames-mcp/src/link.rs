//! One session with a server, from its handshake until either side ends it.

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use hames_protocol::Secrets;
use rmcp::{
    Peer, RoleClient,
    model::{
        ClientRequest, ErrorCode, PingRequest, ProgressNotificationParam, ProtocolVersion,
        SubscriptionFilter,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, RunningService, Subscription,
        serve_client_with_lifecycle,
    },
};
use tokio::{
    sync::{Mutex, broadcast},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    fault::{causes, tidy},
    handler::Handler,
    http::{self, HttpFault, MAX_RECONNECT_WAIT},
    process::Process,
    server::Address,
    state::ServerState,
    tap::Tapped,
};

const PROGRESS_BACKLOG: usize = 256;
/// How long a server has for what takes it no work: a ping, a subscription or the end of the session.
const PROMPT_ANSWER: Duration = Duration::from_secs(5);
const FIRST_RECONNECT_WAIT: Duration = Duration::from_millis(250);

pub(crate) struct Link {
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) progress: broadcast::Sender<ProgressNotificationParam>,
    /// Whether a request has gone unanswered since the server last proved to be alive.
    pub(crate) may_be_hung: AtomicBool,
    service: Mutex<RunningService<RoleClient, Handler>>,
    process: Option<Process>,
    _subscription: Option<AbortOnDropHandle<()>>,
}

struct HandshakeError {
    wants_discovery: bool,
    fault: String,
}

impl Link {
    pub(crate) async fn open(state: &Arc<ServerState>) -> Result<Self, String> {
        // `initialize` goes first because older servers exit on, or ignore, a request that they do not know.
        match Self::shake_hands(state, ClientLifecycleMode::Initialize).await {
            Err(HandshakeError { wants_discovery: true, fault }) => {
                let preferred_versions = vec![ProtocolVersion::LATEST];
                let link =
                    Self::shake_hands(state, ClientLifecycleMode::Discover { preferred_versions })
                        .await;
                link.map_err(|again| format!("{fault}; and then: {}", again.fault))
            }
            link => link.map_err(|error| error.fault),
        }
    }

    async fn shake_hands(
        state: &Arc<ServerState>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, HandshakeError> {
        let (progress, handler) =
            (broadcast::Sender::new(PROGRESS_BACKLOG), Handler(state.clone()));
        let unusable =
            |fault| HandshakeError { wants_discovery: false, fault: tidy(&state.secrets, fault) };
        let (served, process) = match &state.server.address {
            Address::Command(program) => {
                let (process, inner) = Process::spawn(&state.server, program).map_err(unusable)?;
                let transport = Tapped { inner, state: state.clone(), progress: progress.clone() };
                (serve_client_with_lifecycle(handler, transport, lifecycle).await, Some(process))
            }
            Address::Url(_) => {
                let inner = http::transport(state).map_err(unusable)?;
                let transport = Tapped { inner, state: state.clone(), progress: progress.clone() };
                (serve_client_with_lifecycle(handler, transport, lifecycle).await, None)
            }
            Address::Unusable(fault) => return Err(unusable(fault.clone())),
        };
        let service = match served {
            Ok(service) => service,
            Err(error) => {
                let modern = [ErrorCode::UNSUPPORTED_PROTOCOL_VERSION, ErrorCode::METHOD_NOT_FOUND];
                let wants_discovery = matches!(&error, ClientInitializeError::JsonRpcError(it) if modern.contains(&it.code));
                let fault = match &error {
                    ClientInitializeError::TransportError { error, .. } => {
                        transport_fault(&*error.error)
                    }
                    ClientInitializeError::ConnectionClosed(_) => {
                        "it ended before the handshake".into()
                    }
                    error => error.to_string(),
                };
                let fault = tidy(&state.secrets, fault)
                    + &last_output(process.as_ref(), &state.secrets).await;
                return Err(HandshakeError { wants_discovery, fault });
            }
        };
        let peer = service.peer().clone();
        let _subscription = subscribe(&peer, state).await;
        Ok(Self {
            peer,
            progress,
            may_be_hung: false.into(),
            service: Mutex::new(service),
            process,
            _subscription,
        })
    }

    /// After an unanswered request this costs a ping, to which even an error is an answer.
    pub(crate) async fn is_alive(&self, state: &ServerState) -> bool {
        if self.may_be_hung.load(Relaxed) {
            let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
            let answer = state.clock.within(state.server.timeout.min(PROMPT_ANSWER), ping).await;
            self.may_be_hung.store(answer.is_none(), Relaxed);
        }
        !self.may_be_hung.load(Relaxed) && !self.peer.is_transport_closed()
    }

    pub(crate) async fn last_output(&self, secrets: &Secrets) -> String {
        last_output(self.process.as_ref(), secrets).await
    }

    pub(crate) async fn close(&self) {
        let session = timeout(PROMPT_ANSWER, async { self.service.lock().await.close().await });
        let process = async {
            if let Some(process) = &self.process {
                process.end().await;
            }
        };
        _ = tokio::join!(session, process);
    }
}

pub(crate) fn transport_fault(error: &(dyn Error + 'static)) -> String {
    HttpFault::within(error).map_or_else(|| causes(error), ToString::to_string)
}

async fn last_output(process: Option<&Process>, secrets: &Secrets) -> String {
    match process {
        Some(process) => process.last_output(secrets).await,
        None => String::new(),
    }
}

/// Since protocol 2026-07-28, a server tells of changes only to a client that asks. The task keeps asking.
async fn subscribe(
    peer: &Peer<RoleClient>,
    state: &Arc<ServerState>,
) -> Option<AbortOnDropHandle<()>> {
    let info = peer.peer_info().filter(|info| !info.protocol_version.has_initialize())?;
    info.capabilities.tools.as_ref().filter(|tools| tools.list_changed == Some(true))?;
    let (peer, state) = (peer.clone(), state.clone());
    let mut subscription = listen(&peer).await;
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        let mut wait = FIRST_RECONNECT_WAIT;
        while !peer.is_transport_closed() {
            let opened = Instant::now();
            // The transport has already seen each notification.
            while let Some(open) = &mut subscription
                && let Ok(Some(_)) = open.next().await
            {}
            if opened.elapsed() > MAX_RECONNECT_WAIT {
                wait = FIRST_RECONNECT_WAIT;
            }
            sleep(wait).await;
            wait = MAX_RECONNECT_WAIT.min(wait * 2);
            subscription = listen(&peer).await;
            if subscription.is_some() {
                state.mark_tools_stale();
            }
        }
    })))
}

async fn listen(peer: &Peer<RoleClient>) -> Option<Subscription> {
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    timeout(PROMPT_ANSWER, peer.listen(filter)).await.ok()?.ok()
}
