use std::task::Poll;

use bytes::{Buf, Bytes};
use reqwest::{
    StatusCode,
    header::{CONTENT_ENCODING, HeaderMap, HeaderName, HeaderValue},
};

use super::{response::Response, secrets::Secrets};
use crate::{
    CancellationToken,
    codec::AnyDecoder,
    dialect::Dialect,
    error::{Error, ErrorKind},
    sealed::Origin,
    stream::EventStream,
};

/// Decodes a response as `curl -i` saves it, through the code that live traffic takes.
///
/// A body saved without its headers counts as a 200. The stream never waits, so it needs no runtime.
pub fn decode_response(dialect: Dialect, saved: impl Into<Vec<u8>>) -> EventStream {
    let origin = Origin::new(format!("{dialect} saved response"));
    decode(AnyDecoder::new(dialect, origin, None), saved.into())
}

pub(super) fn decode(decoder: AnyDecoder, saved: Vec<u8>) -> EventStream {
    let mut body = Bytes::from(saved);
    if body.starts_with("\u{feff}HTTP/".as_bytes()) {
        body.advance('\u{feff}'.len_utf8());
    }
    let (mut status, mut headers) = (StatusCode::OK, HeaderMap::new());
    // curl also saves the heads of a proxy's CONNECT, a `100 Continue` and each redirect.
    while body.starts_with(b"HTTP/") {
        let Some(head) = take_head(&mut body) else {
            let message = "the saved response has no valid status line";
            return EventStream::failed(Error::new(ErrorKind::Protocol, message));
        };
        (status, headers) = head;
    }
    // `curl --compressed` decodes the body and keeps the header.
    if headers.contains_key(CONTENT_ENCODING) && str::from_utf8(&body).is_ok() {
        headers.remove(CONTENT_ENCODING);
    }
    let mut response =
        Response::new(decoder, status, &headers, |error| Secrets::default().scrub(error));
    let mut body = Some(body);
    EventStream::cancellable(&CancellationToken::new(), move |_, out| {
        match body.take() {
            Some(body) => response.feed(body, out),
            None if response.advance(out) => {}
            None => response.end(None, out),
        }
        Poll::Ready(())
    })
}

fn take_head(input: &mut Bytes) -> Option<(StatusCode, HeaderMap)> {
    let mut lines = std::iter::from_fn(|| {
        let end = input.iter().position(|&byte| byte == b'\n').map_or(input.len(), |at| at + 1);
        let line = String::from_utf8_lossy(&input.split_to(end)).trim().to_owned();
        (!line.is_empty()).then_some(line)
    });
    let status = lines.next()?.split_whitespace().nth(1)?.parse().ok()?;
    let mut headers = HeaderMap::new();
    for line in lines {
        if let Some((name, value)) = line.split_once(':')
            && let (Ok(name), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
        {
            headers.try_insert(name, value).ok()?;
        }
    }
    Some((status, headers))
}
