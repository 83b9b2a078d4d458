//! The listening address, authentication, and the server that applies them.

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header, uri::Authority},
    middleware::{map_request_with_state, map_response},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use hames::BoxError;
use hames_serve::ApiError;
use hames_worker::Embedded;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use crate::{chat::Chat, page};

const MIN_TOKEN: usize = 16;
const POLICY: &str = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

/// An address that is safe to listen on: loopback, or any other with a token.
#[derive(Clone)]
pub struct Auth {
    address: SocketAddr,
    token: Option<Arc<str>>,
}

impl Auth {
    /// With a token, the API requires it as a bearer token. With none, it accepts only local programs and its own page.
    pub fn new(address: SocketAddr, token: Option<&str>) -> Result<Self, BoxError> {
        let fault = match token.map(str::trim) {
            None if !is_loopback(address.ip()) => {
                format!(
                    "{address} is not a loopback address, so it needs a token: set HAMES_CHAT_TOKEN"
                )
            }
            Some(it) if it.len() < MIN_TOKEN || !it.chars().all(|it| it.is_ascii_graphic()) => {
                format!("the token needs at least {MIN_TOKEN} ASCII characters, and no space")
            }
            token => return Ok(Self { address, token: token.map(Into::into) }),
        };
        Err(fault.into())
    }

    /// Starts to listen.
    pub async fn bind(self, chat: Chat) -> Result<Server, BoxError> {
        let fault = |cause| format!("cannot listen on {}: {cause}", self.address);
        let listener = TcpListener::bind(self.address).await.map_err(fault)?;
        Ok(Server { auth: self, listener, chat })
    }

    fn admit(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        if let Some(token) = &self.token {
            // A browser never adds this header by itself, so another origin's page cannot borrow it.
            let given = text(header::AUTHORIZATION).and_then(|it| it.split_once(' '));
            let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            return match given.is_some_and(|(_, it)| it.as_bytes().ct_eq(token.as_bytes()).into()) {
                true => Ok(()),
                false => {
                    Err(ApiError::new(StatusCode::UNAUTHORIZED, "this server needs its token"))
                }
            };
        }
        // DNS rebinding makes a foreign page same-origin with loopback, but its `Host` is still foreign.
        let host = text(header::HOST).unwrap_or_default();
        let is_local = host.parse::<Authority>().is_ok_and(|host| {
            let name = host.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(is_loopback)
        });
        let is_own = text(header::ORIGIN).is_none_or(|it| it.strip_prefix("http://") == Some(host));
        if is_local && is_own {
            return Ok(());
        }
        let fault = "with no token, this server answers only its own page, at a loopback address";
        Err(ApiError::new(StatusCode::FORBIDDEN, fault))
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth").field("address", &self.address).finish_non_exhaustive()
    }
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// A [`Chat`] that is listening.
#[derive(Debug)]
pub struct Server {
    auth: Auth,
    listener: TcpListener,
    chat: Chat,
}

impl Server {
    /// Where it listens, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `shutdown`, then suspends its runs, for another replica or the next start to go on with.
    pub async fn serve(self, shutdown: impl Future<Output = ()> + Send) -> Result<(), BoxError> {
        let guard = async |State(auth): State<Auth>, request: Request| {
            auth.admit(request.headers()).map(|()| request)
        };
        let harden = async |response: Response| {
            let sniff = (header::X_CONTENT_TYPE_OPTIONS, "nosniff");
            ([(header::CONTENT_SECURITY_POLICY, POLICY), sniff], response).into_response()
        };
        let api = self.chat.router().layer(map_request_with_state(self.auth, guard));
        let app = page::router().merge(api).layer(map_response(harden));
        let listener = self.listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::select! {
            served = axum::serve(listener, app).into_future() => Ok(served?),
            worked = self.chat.worker.run_until(Embedded, shutdown) => Ok(worked?),
        }
    }
}
