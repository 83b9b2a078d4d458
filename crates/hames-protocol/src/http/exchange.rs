//! One attempt on the network: send, then feed the body to a [`Response`].

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::future::BoxFuture;
use reqwest::{Client, Method};

use super::{
    HttpRequest, client::transport, cloud, endpoint, model::Http, response::Response,
    secrets::Sent, silence::Silence,
};
use crate::{
    codec::{self, AnyDecoder, Encoded},
    emitter::Emitter,
    error::{Error, ErrorKind},
    request::Request,
    stream::EventStream,
};

pub(super) fn start(http: Arc<Http>, request: Request) -> EventStream {
    let (cancel, info) = (request.cancel.clone(), http.target().info_under(&request));
    let silence = Silence::new(http.timeouts);
    let mut exchange =
        Exchange { http, request, client: None, state: State::Unsent(None), silence };
    EventStream::cancellable(&cancel, move |cx, out| exchange.pull(cx, out)).made_by(|| info)
}

struct Exchange {
    http: Arc<Http>,
    request: Request,
    /// The pool that the request went to.
    client: Option<Arc<Client>>,
    state: State,
    silence: Silence,
}

enum State {
    /// With the decoder of the response that this one is to continue, if there was one.
    Unsent(Option<Box<AnyDecoder>>),
    Sending(BoxFuture<'static, Result<Box<Reading>, Error>>),
    Reading(Box<Reading>),
}

struct Reading {
    body: reqwest::Response,
    response: Response,
}

impl Exchange {
    fn pull(&mut self, cx: &mut Context<'_>, out: &mut Emitter) -> Poll<()> {
        let Self { http, request, client, state, silence } = self;
        let discard_pool = |_: &Error| client.iter().for_each(|used| http.client.discard(used));
        match state {
            State::Unsent(decoder) => match http.client.get() {
                Ok(pool) => {
                    *state = State::Sending(Box::pin(send(
                        http.clone(),
                        Client::clone(client.insert(pool)),
                        request.clone(),
                        decoder.take(),
                    )));
                }
                Err(error) => out.fail(error),
            },
            State::Sending(sending) => {
                match ready!(silence.watch(sending.as_mut(), 0, cx)).inspect_err(discard_pool) {
                    Ok(Ok(reading)) => *state = State::Reading(reading),
                    Ok(Err(error)) | Err(error) => out.fail(error),
                }
            }
            State::Reading(reading) => {
                let Reading { body, response } = &mut **reading;
                if response.advance(out) {
                    return Poll::Ready(());
                }
                // After the reply's end, a body that stays open is no sign of a dead connection.
                let grace = response.grace_period();
                let idle = http.timeouts.idle;
                silence.set_idle_limit(grace.map_or(idle, |grace| grace.min(idle)));
                match ready!(silence.watch(pin!(body.chunk()), out.size(), cx)) {
                    Ok(Ok(Some(bytes))) => response.feed(bytes, out),
                    Ok(Ok(None)) => response.end(None, out),
                    Ok(Err(error)) => {
                        response.end(Some(transport("the reply was cut", error)), out)
                    }
                    Err(timeout) => {
                        if grace.is_none() {
                            discard_pool(&timeout);
                        }
                        response.end(Some(timeout), out);
                    }
                }
                if let Some(token) = response.take_continuation()
                    && let State::Reading(ended) = std::mem::replace(state, State::Unsent(None))
                {
                    let extra =
                        request.settings.extra_body.entry(http.target().info.vendor.to_string());
                    extra.or_default().insert("continuationToken".into(), token.into());
                    *state = State::Unsent(Some(ended.response.into_decoder().into()));
                    *silence = Silence::new(http.timeouts);
                }
            }
        }
        Poll::Ready(())
    }
}

async fn send(
    http: Arc<Http>,
    client: Client,
    request: Request,
    decoder: Option<Box<AnyDecoder>>,
) -> Result<Box<Reading>, Error> {
    http.prepare().await;
    let target = http.target();
    let Encoded { body, max_output_tokens } = target.encode(&request)?;
    let outgoing = http.post(&target, &request, body)?;
    let (mut body, sent) = transmit(&http, &client, Method::POST, outgoing).await?;

    let decoder = decoder.map_or_else(|| target.decoder(max_output_tokens), |earlier| *earlier);
    // The headers are views of the connection's read buffer, which could not be reused while they live.
    let headers = std::mem::take(body.headers_mut());
    let mut response = Response::new(decoder, body.status(), &headers, move |mut error| {
        let bare_400 = error.status == Some(400) && error.message == codec::NO_REASON;
        if bare_400 && target.quirks.bare_400_is_overflow {
            error.kind = ErrorKind::ContextOverflow;
        }
        endpoint::explain(&mut error, &http.url, &target.info.model);
        sent.scrub(error, &http.public_names)
    });
    response.allow_continuation();
    Ok(Box::new(Reading { body, response }))
}

/// Adds the credentials and sends. Returns the response's head, and what must be kept out of errors.
pub(super) async fn transmit(
    http: &Http,
    client: &Client,
    method: Method,
    mut outgoing: HttpRequest,
) -> Result<(reqwest::Response, Sent), Error> {
    outgoing.headers.extend(http.private_headers.clone());
    let mut outgoing = run_hook(http, outgoing).await?;
    if let Some(authorizer) = &http.authorizer {
        cloud::authorize(&**authorizer, &http.url, &mut outgoing).await?;
    }
    let HttpRequest { url, headers, body } = outgoing;

    let sent = Sent::new(url.clone(), &headers);
    // Built through the client, which turns a user and password in the URL into a header.
    let answer = client.request(method, url).headers(headers).body(body).send().await;
    let answer = answer.map_err(|error| {
        let context = format!("no reply from {}", endpoint::public(sent.url()));
        sent.scrub(transport(&context, error), &http.public_names)
    })?;
    Ok((answer, sent))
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
        Sent::new(url, &before).scrub(error, &http.public_names)
    })?;
    for (name, value) in &mut request.headers {
        let added = before.get(name).is_none_or(|old| old != value || old.is_sensitive());
        value.set_sensitive(added);
    }
    Ok(request)
}
