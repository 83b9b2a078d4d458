use std::{collections::HashMap, fmt, io, path::Path, sync::Arc};

use hames_protocol::{
    Error, ModelBuilder, REQUEST_ID_HEADERS, http_client,
    reqwest::{Client, ClientBuilder, RequestBuilder, Url},
};
use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::{
    Destinations, RecordingError,
    recording::{self, Ending, Exchange, RecordedRequest, RecordedResponse},
    refuse,
    secrets::Secrets,
};
use crate::http::{Connection, Handler, HttpRequest, Listener};

/// The response headers that an adapter reads, besides the request id. No others are kept, and no request header is.
const KEPT: [&str; 4] = ["content-type", "retry-after", "retry-after-ms", "x-should-retry"];
const OF_THIS_HOP: [&str; 4] = ["host", "content-length", "transfer-encoding", "accept-encoding"];

/// Records the HTTP exchanges of real models, for a [`Replay`](crate::Replay). Replies still stream.
pub struct Recorder {
    state: Arc<RecorderState>,
    listener: Listener,
}

struct RecorderState {
    destinations: Destinations,
    configure: Arc<dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync>,
    /// One for each origin.
    clients: Mutex<HashMap<String, Client>>,
    /// In the order of their requests. `None` while under way.
    exchanges: Mutex<Vec<Option<Exchange>>>,
    /// Each exchange in flight holds a read lock, so that `save` can wait for them all.
    busy: RwLock<()>,
}

impl Recorder {
    /// A recorder with nothing recorded.
    pub async fn start() -> Result<Self, RecordingError> {
        Self::start_with(|client| client).await
    }

    /// Like [`Recorder::start`], with the HTTP settings that you would give to [`ModelBuilder::http`], such as a proxy.
    pub async fn start_with(
        configure: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Result<Self, RecordingError> {
        let state = Arc::new(RecorderState {
            destinations: Destinations::default(),
            configure: Arc::new(configure),
            clients: Mutex::default(),
            exchanges: Mutex::default(),
            busy: RwLock::default(),
        });
        Ok(Self { listener: Listener::start(state.clone()).map_err(RecordingError::Start)?, state })
    }

    /// Sends the model's requests through this recorder. Call it last, after any hook of your own.
    pub fn attach(&self, model: ModelBuilder) -> ModelBuilder {
        self.state.destinations.divert(model, self.listener.url())
    }

    /// Waits for the replies under way, then writes every exchange so far to a JSON file, without credentials.
    pub async fn save(&self, path: impl AsRef<Path>) -> Result<(), RecordingError> {
        let _idle = self.state.busy.write().await;
        let exchanges: Vec<Exchange> =
            self.state.exchanges.lock().iter().flatten().cloned().collect();
        recording::save(path.as_ref(), &exchanges)
    }
}

impl RecorderState {
    fn client(&self, url: &Url) -> Result<Client, Error> {
        let (mut clients, origin) = (self.clients.lock(), url.origin().ascii_serialization());
        if let Some(client) = clients.get(&origin) {
            return Ok(client.clone());
        }
        let configure = self.configure.clone();
        let client = http_client(url, move |client| configure(client))?;
        Ok(clients.entry(origin).or_insert(client).clone())
    }
}

impl Handler for RecorderState {
    async fn handle(&self, http: HttpRequest, connection: &mut Connection) -> io::Result<()> {
        let _busy = self.busy.read().await;
        let mut url = self.destinations.of(&http)?;
        let client = match self.client(&url) {
            Ok(client) => client,
            Err(error) => return refuse(connection, &error.message).await,
        };
        let secrets = Secrets::of(&url, &http);
        let request = RecordedRequest::new(url.path(), &http.body, &secrets);
        let index = {
            let mut exchanges = self.exchanges.lock();
            exchanges.push(None);
            exchanges.len() - 1
        };

        // The adapter has already made a header of these.
        _ = (url.set_username(""), url.set_password(None));
        let outgoing = client.post(url).body(http.body);
        let headers = http.headers.iter().filter(|(name, _)| !OF_THIS_HOP.contains(&name.as_str()));
        let outgoing =
            headers.fold(outgoing, |outgoing, (name, value)| outgoing.header(name, value));
        let (mut response, mut body) = (RecordedResponse::default(), Vec::new());
        let relayed = relay(outgoing, connection, &mut response, &mut body).await;

        response.set_body(&body, &secrets);
        response.headers.values_mut().for_each(|value| *value = secrets.remove(value.as_bytes()));
        self.exchanges.lock()[index] = Some(Exchange { request, response });
        relayed
    }
}

async fn relay(
    outgoing: RequestBuilder,
    connection: &mut Connection,
    answer: &mut RecordedResponse,
    body: &mut Vec<u8>,
) -> io::Result<()> {
    if let Ok(mut response) = connection.wait(outgoing.send()).await? {
        let value = |name| response.headers().get(name)?.to_str().ok().map(str::to_owned);
        let names = KEPT.into_iter().chain(REQUEST_ID_HEADERS);
        let headers = names.filter_map(|name| Some((name.to_owned(), value(name)?)));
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
