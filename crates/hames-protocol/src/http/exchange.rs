//! One attempt on the network: send, then feed the body to a [`Response`].

use std::{
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::time::{Sleep, sleep};

use super::{
    HttpRequest, client::transport, endpoint, model::Http, response::Response, secrets::Secrets,
};
use crate::{
    codec,
    emitter::Emitter,
    error::{Error, ErrorKind},
    message::{Message, Part},
    request::Request,
    sealed::RefusedSeals,
    stream::EventStream,
};

const TICKS: u32 = 8;

/// Sends `request`. A provider refuses its own signatures after a change of key or route, so after such a refusal the
/// request is sent once more without them.
pub(super) fn start(http: Arc<Http>, request: Request) -> EventStream {
    let mut spare = Some(request.clone());
    attempt(http.clone(), request).or_else(move |out| {
        out.failure().filter(|error| codec::refuses_seal(error) && !out.has_output())?;
        let mut request = spare.take()?;
        let seals = request.messages.iter().flat_map(Message::parts).filter_map(Part::sealed);
        let refused: RefusedSeals =
            seals.filter(|seal| seal.open(&http.target.origin).is_some()).collect();
        if refused.is_empty() {
            return None;
        }
        request.messages.remove_seals(&refused);
        out.reopen();
        out.refuse_seals(refused);
        attempt(http.clone(), request).continue_in(out)
    })
}

fn attempt(http: Arc<Http>, request: Request) -> EventStream {
    let info = http.target.info.clone();
    let cancel = request.cancel.clone();
    let mut exchange = Exchange {
        idle_timeout: http.idle_timeout,
        silence: Silence::new(http.idle_timeout),
        state: State::Sending(Box::pin(send(http, request))),
    };
    EventStream::cancellable(&cancel, move |cx, out| exchange.pull(cx, out)).made_by(|| info)
}

struct Exchange {
    state: State,
    idle_timeout: Duration,
    silence: Silence,
}

#[expect(
    clippy::large_enum_variant,
    reason = "a box would be one more pointer to follow for each delta"
)]
enum State {
    Sending(BoxFuture<'static, Result<Box<Reading>, Error>>),
    Reading(Reading),
}

struct Reading {
    body: reqwest::Response,
    response: Response,
}

impl Exchange {
    fn pull(&mut self, cx: &mut Context<'_>, out: &mut Emitter) -> Poll<()> {
        match &mut self.state {
            State::Sending(sending) => match ready!(self.silence.watch(sending.as_mut(), cx)) {
                Ok(Ok(reading)) => self.state = State::Reading(*reading),
                Ok(Err(error)) | Err(error) => out.fail(error),
            },
            State::Reading(Reading { body, response }) => {
                if response.advance(out) {
                    return Poll::Ready(());
                }
                self.silence.set_limit(self.idle_timeout.min(response.patience()));
                let chunk = ready!(self.silence.watch(pin!(body.chunk()), cx));
                match chunk.and_then(|read| read.map_err(|e| transport("the reply was cut", e))) {
                    Ok(Some(bytes)) => response.feed(bytes, out),
                    Ok(None) => response.end(None, out),
                    Err(error) => response.end(Some(error), out),
                }
            }
        }
        Poll::Ready(())
    }
}

async fn send(http: Arc<Http>, request: Request) -> Result<Box<Reading>, Error> {
    let mut outgoing = http.encode(&request)?;
    outgoing.headers.extend(http.private_headers.clone());
    let HttpRequest { url, headers, body } = run_hook(&http, outgoing).await?;

    let secrets = Secrets::of(&url, &headers);
    // Built through the client, which turns a user and password in the URL into a header.
    let sent = http.client.get()?.post(url.clone()).headers(headers).body(body).send().await;
    let failed = |error| transport(&format!("no reply from {}", endpoint::public(&url)), error);
    let mut body = sent.map_err(|error| secrets.scrub(failed(error)))?;

    let decoder = http.target.decoder(request.settings.max_output_tokens);
    // The headers are views of the connection's read buffer, which could not be reused while they live.
    let headers = std::mem::take(body.headers_mut());
    let mut response = Response::new(decoder, body.status(), &headers, secrets);
    response.on_failure(move |error| {
        let bare_400 = error.status == Some(400) && error.message == codec::NO_REASON;
        if bare_400 && http.target.quirks.bare_400_is_overflow {
            error.kind = ErrorKind::ContextOverflow;
        }
    });
    Ok(Box::new(Reading { body, response }))
}

async fn run_hook(http: &Http, request: HttpRequest) -> Result<HttpRequest, Error> {
    let Some(hook) = &http.hook else { return Ok(request) };
    let (url, before) = (request.url.clone(), request.headers.clone());
    let mut request = hook(request).await.map_err(|error| {
        let error = error.downcast::<Error>().map_or_else(
            |other| {
                Error::new(ErrorKind::Auth, format!("the request hook failed: {other}"))
                    .with_source(other)
            },
            |error| *error,
        );
        Secrets::of(&url, &before).scrub(error)
    })?;
    for (name, value) in &mut request.headers {
        let added = before.get(name).is_none_or(|old| old != value || old.is_sensitive());
        value.set_sensitive(added);
    }
    Ok(request)
}

/// Times how long a future stays pending, to within one of [`TICKS`], without reading the clock for each delta.
/// The time that a slow consumer takes does not count.
struct Silence {
    limit: Duration,
    heard: bool,
    quiet_ticks: u32,
    tick: Option<Pin<Box<Sleep>>>,
}

impl Silence {
    fn new(limit: Duration) -> Self {
        Self { limit, heard: false, quiet_ticks: 0, tick: None }
    }

    fn watch<F: Future + ?Sized>(
        &mut self,
        future: Pin<&mut F>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, Error>> {
        if let Poll::Ready(output) = future.poll(cx) {
            self.heard = true;
            return Poll::Ready(Ok(output));
        }
        while self.quiet_ticks < TICKS {
            let tick = self.tick.get_or_insert_with(|| Box::pin(sleep(self.limit / TICKS)));
            ready!(tick.as_mut().poll(cx));
            self.tick = None;
            self.quiet_ticks =
                if std::mem::take(&mut self.heard) { 0 } else { self.quiet_ticks + 1 };
        }
        let message = format!("the server was silent for {:?}, the idle timeout", self.limit);
        Poll::Ready(Err(Error::new(ErrorKind::Transport, message)))
    }

    fn set_limit(&mut self, limit: Duration) {
        if limit != self.limit {
            *self = Self::new(limit);
        }
    }
}
