//! Record and replay. Both send a real adapter's requests to a port on loopback, and change nothing else about it.

mod recorder;
mod recording;
mod replay;
mod secrets;

use std::sync::Arc;

use hames_protocol::{ModelBuilder, reqwest::Url};
use parking_lot::Mutex;
pub use recorder::Recorder;
pub use recording::RecordingError;
pub use replay::Replay;
use serde_json::json;

use crate::http::{Connection, HttpRequest};

/// Where diverted requests were meant to go. Only these can be reached through the port.
#[derive(Clone, Default)]
struct Destinations(Arc<Mutex<Vec<Url>>>);

impl Destinations {
    /// The model keeps its own base URL, so its sealed data has the same origin when recorded and when replayed.
    fn divert(&self, model: ModelBuilder, port: String) -> ModelBuilder {
        let destinations = self.clone();
        model.http(|client| client.no_proxy()).before_send(move |mut request| {
            let mut known = destinations.0.lock();
            let index = known.iter().position(|url| *url == request.url).unwrap_or_else(|| {
                known.push(request.url.clone());
                known.len() - 1
            });
            // The rest of the URL stays, so that the adapter still keeps its credentials out of errors.
            let path = request.url.path();
            let diverted = Url::parse(&format!("{port}/{index}{path}")).map(|mut url| {
                url.set_query(request.url.query());
                _ = (
                    url.set_username(request.url.username()),
                    url.set_password(request.url.password()),
                );
                request.url = url;
                request
            });
            std::future::ready(diverted.map_err(Into::into))
        })
    }

    fn of(&self, request: &HttpRequest) -> std::io::Result<Url> {
        let index = request.path.split(['/', '?']).nth(1).and_then(|index| index.parse().ok());
        let url = index.and_then(|index: usize| self.0.lock().get(index).cloned());
        url.ok_or_else(|| std::io::ErrorKind::NotFound.into())
    }
}

/// Fails the request for good, in a form that every dialect reads.
async fn refuse(connection: &mut Connection, message: &str) -> std::io::Result<()> {
    let body = json!({"error": {"type": "invalid_request_error", "message": message}});
    let headers = [("x-should-retry".into(), "false".into())];
    connection.respond(400, &headers, body.to_string().as_bytes()).await
}
