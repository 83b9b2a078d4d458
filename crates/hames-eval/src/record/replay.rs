use std::{collections::VecDeque, fmt, io, path::Path, sync::Arc, time::Duration};

use hames_protocol::ModelBuilder;
use parking_lot::Mutex;
use similar::TextDiff;

use super::{
    Destinations, RecordingError,
    recording::{self, Ending, Exchange, RecordedRequest, RecordedResponse},
    refuse,
    secrets::Secrets,
};
use crate::http::{Connection, Handler, HttpRequest, Listener};

/// Answers real adapters from a [`Recorder`](crate::Recorder)'s file, with no network and no key.
///
/// A request gets the first unused response that was recorded for an equal path and body, so concurrent requests
/// may come in any order. Any other request fails with a diff.
///
/// # Panics
///
/// When it is dropped, if a request differed or an exchange was left unused. [`Replay::finish`] returns that instead.
pub struct Replay {
    state: Arc<ReplayState>,
    listener: Listener,
}

struct ReplayState {
    destinations: Destinations,
    unused: Mutex<VecDeque<Exchange>>,
    first_difference: Mutex<Option<String>>,
}

impl Replay {
    /// Loads a recording.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, RecordingError> {
        let state = Arc::new(ReplayState {
            destinations: Destinations::default(),
            unused: Mutex::new(recording::load(path.as_ref())?.into()),
            first_difference: Mutex::default(),
        });
        Ok(Self { listener: Listener::start(state.clone()).map_err(RecordingError::Start)?, state })
    }

    /// Answers the model's requests from this recording. Call it last, after any hook of your own.
    pub fn attach(&self, model: ModelBuilder) -> ModelBuilder {
        self.state.destinations.divert(model.credential_chain(false), self.listener.url())
    }

    /// Ends the replay. The error is the first request's diff, or says how many exchanges were left unused.
    pub fn finish(self) -> Result<(), String> {
        self.state.settle()
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        if let Err(fault) = self.state.settle() {
            assert!(std::thread::panicking(), "{fault}");
        }
    }
}

impl ReplayState {
    fn settle(&self) -> Result<(), String> {
        let unused = std::mem::take(&mut *self.unused.lock()).len();
        match self.first_difference.lock().take() {
            Some(difference) => Err(difference),
            None if unused > 0 => Err(format!("{unused} recorded exchanges were not replayed")),
            None => Ok(()),
        }
    }

    fn answer(&self, asked: &RecordedRequest) -> Result<RecordedResponse, String> {
        let mut unused = self.unused.lock();
        let found = unused.iter().position(|exchange| exchange.request.is(asked));
        if let Some(exchange) = found.and_then(|index| unused.remove(index)) {
            return Ok(exchange.response);
        }
        let next = unused.front().ok_or("a request came after the recording had run out")?;
        let pretty = |asked| serde_json::to_string_pretty(asked).unwrap_or_default() + "\n";
        let (recorded, sent) = (pretty(&next.request), pretty(asked));
        let diff =
            TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&recorded, &sent);
        let diff = diff.unified_diff().header("recorded", "sent").to_string();
        Err(format!("a request differs from the recording\n{diff}"))
    }
}

impl Handler for ReplayState {
    async fn handle(&self, http: HttpRequest, connection: &mut Connection) -> io::Result<()> {
        let url = self.destinations.of(&http)?;
        let secrets = Secrets::of(&url, &http);
        let asked = RecordedRequest::new(url.path(), &http.body, &secrets);
        let response = match self.answer(&asked) {
            Ok(answer) => answer,
            Err(message) => {
                self.first_difference.lock().get_or_insert_with(|| message.clone());
                return refuse(connection, &message).await;
            }
        };
        if let Some(status) = response.status {
            connection.head(status, &Vec::from_iter(response.headers.clone()));
            connection.chunk(&response.body());
        }
        match response.ending {
            Ending::Complete => connection.end().await,
            Ending::Cut => connection.hang_up().await,
            Ending::Abandoned => connection.wait(std::future::pending()).await,
        }
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").finish_non_exhaustive()
    }
}
