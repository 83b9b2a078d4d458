use std::{
    fmt, io,
    path::Path,
    sync::{Arc, Mutex},
};

use hames_protocol::{
    ModelBuilder,
    reqwest::{Client, ClientBuilder, RequestBuilder, redirect},
};
use tokio::sync::RwLock;

use super::{
    Destinations, RecordingError,
    recording::{self, Answer, Asked, Ending, Exchange},
    secrets::Secrets,
};
use crate::{
    faux::lock,
    http::{Connection, Handler, HttpRequest, Listener},
};

/// The response headers that an adapter reads. No others are kept, and no request header is.
const KEPT: [&str; 6] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "request-id",
    "x-request-id",
];
const OF_THIS_HOP: [&str; 4] = ["host", "content-length", "transfer-encoding", "accept-encoding"];

/// Records the HTTP exchanges of real models, for a [`Replay`](crate::Replay). Replies still stream.
pub struct Recorder {
    tape: Arc<Tape>,
    listener: Listener,
}

struct Tape {
    destinations: Destinations,
    /// For a model on this machine, which no proxy could reach.
    local: Client,
    remote: Client,
    /// In the order of their requests. `None` while under way.
    exchanges: Mutex<Vec<Option<Exchange>>>,
    /// Each exchange under way holds it for reading.
    busy: RwLock<()>,
}

impl Recorder {
    /// A recorder with nothing recorded.
    pub async fn start() -> Result<Self, RecordingError> {
        Self::start_with(Client::builder()).await
    }

    /// Like [`Recorder::start`], for providers that are reached with HTTP settings of your own, such as a proxy.
    pub async fn start_with(http: ClientBuilder) -> Result<Self, RecordingError> {
        // reqwest takes its provider from the process. This fails, harmlessly, if one has been chosen.
        #[allow(deprecated, reason = "ring is the provider that the adapter itself falls back on")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let build = |http: ClientBuilder| {
            let client = http.redirect(redirect::Policy::none()).build();
            client.map_err(|error| RecordingError::Start(io::Error::other(error)))
        };
        let tape = Arc::new(Tape {
            destinations: Destinations::default(),
            local: build(Client::builder().no_proxy().tls_certs_only([]))?,
            remote: build(http)?,
            exchanges: Mutex::default(),
            busy: RwLock::default(),
        });
        Ok(Self { listener: Listener::start(tape.clone()).map_err(RecordingError::Start)?, tape })
    }

    /// Sends the model's requests through this recorder. Call it last, after any hook of your own.
    pub fn attach(&self, model: ModelBuilder) -> ModelBuilder {
        self.tape.destinations.divert(model, self.listener.url())
    }

    /// Waits for the replies under way, then writes every exchange so far to a JSON file, without credentials.
    pub async fn save(&self, path: impl AsRef<Path>) -> Result<(), RecordingError> {
        let _idle = self.tape.busy.write().await;
        let exchanges: Vec<Exchange> =
            lock(&self.tape.exchanges).iter().flatten().cloned().collect();
        recording::save(path.as_ref(), &exchanges)
    }
}

impl Handler for Tape {
    async fn handle(&self, http: HttpRequest, connection: &mut Connection) -> io::Result<()> {
        let _busy = self.busy.read().await;
        let mut url = self.destinations.of(&http)?;
        let secrets = Secrets::of(&url, &http);
        let request = Asked::new(url.path(), &http.body, &secrets);
        let index = {
            let mut exchanges = lock(&self.exchanges);
            exchanges.push(None);
            exchanges.len() - 1
        };

        // The adapter has already made a header of these.
        _ = (url.set_username(""), url.set_password(None));
        let local = url.scheme() == "http"
            && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let outgoing = if local { &self.local } else { &self.remote }.post(url).body(http.body);
        let outgoing = outgoing.header("accept-encoding", "identity");
        let headers = http.headers.iter().filter(|(name, _)| !OF_THIS_HOP.contains(&name.as_str()));
        let outgoing =
            headers.fold(outgoing, |outgoing, (name, value)| outgoing.header(name, value));
        let (mut response, mut body) = (Answer::default(), Vec::new());
        let relayed = relay(outgoing, connection, &mut response, &mut body).await;

        response.body = secrets.remove(&body).split_inclusive('\n').map(Into::into).collect();
        response.headers.values_mut().for_each(|value| *value = secrets.remove(value.as_bytes()));
        lock(&self.exchanges)[index] = Some(Exchange { request, response });
        relayed
    }
}

async fn relay(
    outgoing: RequestBuilder,
    connection: &mut Connection,
    answer: &mut Answer,
    body: &mut Vec<u8>,
) -> io::Result<()> {
    if let Ok(mut response) = connection.wait(outgoing.send()).await? {
        let value = |name| response.headers().get(name)?.to_str().ok().map(str::to_owned);
        let headers = KEPT.into_iter().filter_map(|name| Some((name.to_owned(), value(name)?)));
        let (status, headers) = (response.status().as_u16(), headers.collect::<Vec<_>>());
        connection.head(status, &headers);
        (answer.status, answer.headers) = (Some(status), headers.into_iter().collect());
        while let Ok(chunk) = connection.wait(response.chunk()).await? {
            let Some(bytes) = chunk else {
                answer.ending = Ending::Complete;
                return connection.end().await;
            };
            body.extend_from_slice(&bytes);
            connection.chunk(&bytes);
        }
    }
    answer.ending = Ending::Cut;
    connection.hang_up().await
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}
