//! One HTTP response to events, with no I/O. Live traffic and saved responses both come through here.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::{StatusCode, header::HeaderMap};
use serde_json::value::RawValue;

use super::framing::{Framer, Rest, too_deep};
use crate::{
    codec::{AnyDecoder, Fault, Flow, classify, is_error, is_foreign},
    emitter::Emitter,
    error::{Error, ErrorKind},
    limits,
};

/// The response headers that [`Error::request_id`] is read from, in the order that they are tried.
pub const REQUEST_ID_HEADERS: [&str; 5] =
    ["request-id", "x-request-id", "apim-request-id", "mistral-correlation-id", "x-amzn-requestid"];

/// How many chunks may follow the last event before the body is given up on.
const MAX_TRAILING_CHUNKS: usize = 4;

/// How long to wait for the end of the body after the last event. Only a body read to its end frees the
/// connection for the next request.
const DRAIN: Duration = Duration::from_millis(100);

/// How long to wait for usage after a finish reason.
const USAGE_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Response {
    head: Head,
    /// Has the last word on the error, should there be one.
    on_failure: Box<dyn Fn(Error) -> Error + Send>,
    decoder: AnyDecoder,
    framer: Framer,
    input: Bytes,
    received: usize,
    error_body: Vec<u8>,
    /// Counts the chunks after the dialect's last event, once that has come.
    trailing: Option<usize>,
    /// Whether the reply can go on in another response, and the token for that once this one has ended.
    may_continue: bool,
    continuation: Option<String>,
}

struct Head {
    status: StatusCode,
    request_id: Option<String>,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
    location: Option<String>,
    /// Why the body cannot be read, if it is compressed.
    unreadable: Option<String>,
}

impl Response {
    pub(super) fn new(
        decoder: AnyDecoder,
        status: StatusCode,
        headers: &HeaderMap,
        on_failure: impl Fn(Error) -> Error + Send + 'static,
    ) -> Self {
        let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
        let head = Head {
            status,
            request_id: REQUEST_ID_HEADERS.into_iter().find_map(header).map(str::to_owned),
            retry_after: wait_hint(header("retry-after-ms"), header("retry-after")),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
            location: header("location").and_then(|url| url.split('?').next()).map(str::to_owned),
            unreadable: header("content-encoding").and_then(compressed),
        };
        Self {
            head,
            on_failure: Box::new(on_failure),
            framer: Framer::new(decoder.is_binary()),
            decoder,
            input: Bytes::new(),
            received: 0,
            error_body: Vec::new(),
            trailing: None,
            may_continue: false,
            continuation: None,
        }
    }

    /// Lets the response end without stopping the reply, if the provider has more of it.
    pub(super) fn allow_continuation(&mut self) {
        self.may_continue = true;
    }

    pub(super) fn take_continuation(&mut self) -> Option<String> {
        self.continuation.take()
    }

    pub(super) fn into_decoder(self) -> AnyDecoder {
        self.decoder
    }

    /// Whether the dialect's last event has come, so that only the end of the body is awaited.
    fn is_done(&self) -> bool {
        self.trailing.is_some()
    }

    /// How long to wait for more, once the reply is complete without it.
    pub(super) fn grace_period(&mut self) -> Option<Duration> {
        self.trailing.map(|_| DRAIN).or_else(|| self.decoder.get().is_over().then_some(USAGE_WAIT))
    }

    /// Takes the next chunk of the body, once [`Self::advance`] has used up the last.
    pub(super) fn feed(&mut self, bytes: Bytes, out: &mut Emitter) {
        self.received += bytes.len();
        if let Some(chunks) = &mut self.trailing {
            *chunks += 1;
            if *chunks > MAX_TRAILING_CHUNKS {
                self.end(None, out);
            }
        } else if !self.head.status.is_success() {
            let room = limits::ERROR_BODY_BYTES - self.error_body.len();
            self.error_body.extend_from_slice(&bytes[..bytes.len().min(room)]);
            if bytes.len() >= room {
                self.end(None, out);
            }
        } else if let Some(why) = &self.head.unreadable {
            self.fail(Error::new(ErrorKind::Protocol, why), out);
        } else if self.received > limits::BODY_BYTES {
            self.fail(limits::exceeded("the response", limits::BODY_BYTES), out);
        } else {
            self.input = bytes;
            self.advance(out);
        }
    }

    /// Decodes at most one frame, so that a slow consumer holds the reply back. `false` means that it needs bytes.
    pub(super) fn advance(&mut self, out: &mut Emitter) -> bool {
        if self.input.is_empty() || self.is_done() {
            return false;
        }
        let decoded = match self.framer.next(&mut self.input) {
            Ok(Some(event)) => self.frame(&event.event, &event.data, out),
            Ok(None) => Ok(()),
            Err(error) => Err(error.into()),
        };
        if self.input.is_empty() {
            // Even an empty view keeps the connection's buffer from being reused.
            self.input = Bytes::new();
        }
        if let Err(fault) = decoded {
            self.fail(fault.into(), out);
        }
        true
    }

    /// The body is over, cleanly or with `broken`. This stops the reply, unless it is to be continued.
    pub(super) fn end(&mut self, broken: Option<Error>, out: &mut Emitter) {
        let ended = match broken {
            _ if !self.head.status.is_success() => Err(self.refusal()),
            _ if self.is_done() => Ok(()),
            Some(error) => match self.flush(out) {
                Ok(()) if self.is_done() || self.decoder.get().is_over() => Ok(()),
                // The provider's last words say more than the break does.
                Err(said) if !matches!(said.kind, ErrorKind::Transport | ErrorKind::Protocol) => {
                    Err(said)
                }
                _ => Err(error),
            },
            None => self.flush(out),
        };
        if self.may_continue && ended.is_ok() {
            self.continuation = self.decoder.get().continuation();
            if self.continuation.is_some() {
                return;
            }
        }
        match ended.and_then(|()| self.decoder.get().finish(out)) {
            Ok(reason) => out.stop(reason),
            Err(error) => self.fail(error, out),
        }
    }

    fn frame(&mut self, name: &str, data: &str, out: &mut Emitter) -> Result<(), Fault> {
        if too_deep(data) {
            let message = format!("an event nests past the limit of {} levels", limits::JSON_DEPTH);
            return Err(Error::new(ErrorKind::Protocol, message).into());
        }
        let flow = match (name, data.trim_ascii()) {
            ("error", data) => return Err(classify(None, data, ErrorKind::Server).into()),
            (_, "") => Flow::More,
            (_, "[DONE]") => self.decoder.get().done_marker(),
            (_, data) => match self.decoder.get().frame(data, out) {
                Err(Fault::Json(_)) if is_foreign(self.decoder.get(), name, data) => Flow::Aside,
                flow => flow?,
            },
        };
        match flow {
            Flow::Done => self.trailing = Some(0),
            Flow::Aside if is_error(data, name == "message" && self.framer.is_stream()) => {
                return Err(classify(None, data, ErrorKind::Server).into());
            }
            Flow::Aside | Flow::More => {}
        }
        Ok(())
    }

    fn flush(&mut self, out: &mut Emitter) -> Result<(), Error> {
        match self.framer.finish() {
            Rest::Nothing => Ok(()),
            Rest::Event(event) => match self.frame(&event.event, &event.data, out) {
                Err(Fault::Json(_)) if self.decoder.get().is_over() => Ok(()),
                Err(Fault::Json(_)) => Err(Error::cut()),
                decoded => decoded.map_err(Error::from),
            },
            Rest::Json(body) => self.whole(&body, out).map_err(|fault| match fault {
                Fault::Json(error) if error.is_eof() => Error::cut(),
                fault => fault.into(),
            }),
            Rest::Other(start) => Err(not_a_reply(&start)),
        }
    }

    /// A reply that was not streamed: one document, or a list of frames.
    fn whole(&mut self, body: &str, out: &mut Emitter) -> Result<(), Fault> {
        if body.starts_with('[') {
            let frames: Vec<&RawValue> = serde_json::from_str(body)?;
            return frames.iter().try_for_each(|frame| self.frame("message", frame.get(), out));
        }
        self.frame("message", body, out)?;
        if self.is_done() || self.decoder.get().is_whole() {
            Ok(())
        } else {
            Err(not_a_reply(body).into())
        }
    }

    fn refusal(&self) -> Error {
        let status = self.head.status;
        if status.is_redirection() {
            let to = self.head.location.as_deref().unwrap_or("nowhere");
            let message = format!(
                "the server redirects to `{to}`, and only a 307 or 308 within one origin is followed; \
                 if you trust that address, make it the base URL"
            );
            return Error::new(ErrorKind::NotFound, message);
        }
        let body = String::from_utf8_lossy(&self.error_body);
        classify(
            Some(status.as_u16()),
            self.head.unreadable.as_deref().unwrap_or(&body),
            ErrorKind::Server,
        )
    }

    fn fail(&mut self, mut error: Error, out: &mut Emitter) {
        let head = &mut self.head;
        error.status = Some(head.status.as_u16());
        error.request_id = head.request_id.take().or(error.request_id);
        if !head.status.is_success() {
            error.retry_after = head.retry_after.or(error.retry_after);
            let hopeless = matches!(error.kind, ErrorKind::Auth | ErrorKind::Quota);
            error.retryable = !hopeless && head.should_retry.unwrap_or(error.retryable);
        }
        out.fail((self.on_failure)(error));
    }
}

fn not_a_reply(body: &str) -> Error {
    let mut error = classify(None, body, ErrorKind::Protocol);
    if error.kind == ErrorKind::Protocol {
        error.message.insert_str(0, "the body is not a model's reply; check the base URL: ");
    }
    error
}

fn compressed(encoding: &str) -> Option<String> {
    // Some servers put a charset or `none` in this header.
    let known = ["gzip", "deflate", "br", "zstd", "compress"];
    known.iter().any(|name| encoding.to_ascii_lowercase().contains(name)).then(|| {
        format!(
            "the body is compressed with `{encoding}`, though the request asked for `identity`; \
             turn compression off in the server or proxy"
        )
    })
}

fn wait_hint(milliseconds: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let scaled = |text: &str, unit: f64| {
        let seconds = text.parse::<f64>().ok().filter(|&number| number >= 0.0)? * unit;
        Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    };
    let until = |text| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    let precise = milliseconds.and_then(|text| scaled(text, 0.001));
    precise.or_else(|| seconds_or_date.and_then(|text| scaled(text, 1.0).or_else(|| until(text))))
}
