use std::{net::IpAddr, sync::OnceLock, time::Duration};

use reqwest::{
    Client, ClientBuilder, StatusCode, Url,
    header::{ACCEPT_ENCODING, HeaderValue},
    redirect,
};

use crate::error::{Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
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

/// A connection pool, made on first use because loading root certificates takes milliseconds.
pub(super) struct LazyClient {
    client: OnceLock<Result<Client, Error>>,
    configure: Option<Configure>,
    tls: bool,
    loopback: bool,
}

impl LazyClient {
    pub(super) fn new(url: &Url, configure: Option<Configure>) -> Self {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
        let loopback = host == "localhost" || host.parse().is_ok_and(local);
        Self { client: OnceLock::new(), configure, tls: url.scheme() == "https", loopback }
    }

    pub(super) fn get(&self) -> Result<&Client, Error> {
        self.client.get_or_init(|| self.build()).as_ref().map_err(Error::clone)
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
            .connect_timeout(CONNECT_TIMEOUT);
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

/// Spells out the chain of causes, since reqwest's own message says little.
pub(super) fn transport(context: &str, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let first: &dyn std::error::Error = &error;
    let causes = std::iter::successors(Some(first), |cause| cause.source());
    let message = causes.fold(context.to_owned(), |text, cause| format!("{text}: {cause}"));
    Error::new(ErrorKind::Transport, message).with_source(error)
}
