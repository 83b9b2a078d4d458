use std::{net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::{
    Client, ClientBuilder, StatusCode, Url,
    header::{ACCEPT_ENCODING, HeaderValue},
    redirect,
};

use crate::error::{Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an HTTP/2 connection may be silent before it is pinged, and how long it then has to answer.
const PING: Duration = Duration::from_secs(20);
/// How many requests share a pool. HTTP/2 puts them all on one connection, where those past the server's limit would
/// wait for others' replies to end. RFC 9113 recommends a limit of at least this.
const REQUESTS_A_POOL: usize = 100;
/// How much of one reply may arrive ahead of its reader over HTTP/2.
const STREAM_WINDOW: u32 = 512 << 10;
/// Room for every reply of a pool to go unread, so that a slow reader holds up no other. It is more than their sum
/// because `h2` also charges each small frame's overhead to half of it, and ends the connection if that runs out.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_REDIRECTS: usize = 5;

pub(super) type Configure = Box<dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync>;

/// A client for `url`, set up as a model's is: it follows no redirect to another origin, and reaches this machine
/// without a proxy. `configure` adds settings, as in [`ModelBuilder::http`](crate::ModelBuilder::http).
pub fn http_client(
    url: &Url,
    configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
) -> Result<Client, Error> {
    LazyClient::new(url, Some(Box::new(configure))).build()
}

/// Connection pools, each made on first use because loading root certificates takes milliseconds.
pub(super) struct LazyClient {
    /// Each request that is under way holds one reference to its pool.
    pools: Mutex<Vec<Arc<Client>>>,
    configure: Option<Configure>,
    tls: bool,
    loopback: bool,
}

impl LazyClient {
    pub(super) fn new(url: &Url, configure: Option<Configure>) -> Self {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
        let loopback = host == "localhost" || host.parse().is_ok_and(local);
        Self { pools: Mutex::default(), configure, tls: url.scheme() == "https", loopback }
    }

    /// A pool with room for one more request, which is to hold it until its reply ends.
    pub(super) fn get(&self) -> Result<Arc<Client>, Error> {
        let mut pools = self.pools.lock();
        match pools.iter().find(|pool| Arc::strong_count(pool) <= REQUESTS_A_POOL) {
            Some(pool) => Ok(pool.clone()),
            None => Ok(pools.push_mut(Arc::new(self.build()?)).clone()),
        }
    }

    /// Gives later requests a new pool in place of `used`, since HTTP/2 would put them on its silent connection.
    /// Requests under way keep theirs.
    pub(super) fn discard(&self, used: &Arc<Client>) {
        self.pools.lock().retain(|pool| !Arc::ptr_eq(pool, used));
    }

    fn build(&self) -> Result<Client, Error> {
        // reqwest takes its provider from the process. This fails, harmlessly, if one has been chosen.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange; users may install another"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // A proxy that compresses a stream holds its events back.
        let identity = [(ACCEPT_ENCODING, HeaderValue::from_static("identity"))];
        let mut builder = Client::builder()
            .default_headers(identity.into_iter().collect())
            .user_agent(concat!("hames/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING);
        if !self.tls {
            builder = builder.tls_certs_only([]);
        }
        if self.loopback {
            builder = builder.no_proxy();
        }
        if let Some(configure) = &self.configure {
            builder = configure(builder);
        }
        let builder = builder.redirect(redirect::Policy::custom(same_origin)).referer(false);
        builder.build().map_err(|error| Error {
            retryable: false,
            ..transport("cannot set up the HTTP client", error)
        })
    }
}

/// reqwest would carry `x-api-key`, a hook's headers and the conversation to any host.
fn same_origin(attempt: redirect::Attempt<'_>) -> redirect::Action {
    let keeps_body =
        matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    if keeps_body && stays && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

pub(super) fn transport(context: &str, error: reqwest::Error) -> Error {
    failed(ErrorKind::Transport, context, error.without_url())
}

/// Spells out the chain of causes, since a library's outermost message says little.
pub(super) fn failed(
    kind: ErrorKind,
    context: &str,
    error: impl std::error::Error + Send + Sync + 'static,
) -> Error {
    let first: &dyn std::error::Error = &error;
    let causes = std::iter::successors(Some(first), |cause| cause.source());
    let message = causes.fold(context.to_owned(), |text, cause| format!("{text}: {cause}"));
    Error::new(kind, message).with_source(error)
}
