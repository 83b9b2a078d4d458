use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::Stream;
use serde::Serialize;

use super::error::ApiError;

/// One event of a stream. `number` is what the client sends back as `Last-Event-ID`.
pub(super) fn frame(number: Option<u64>, data: &impl Serialize) -> Result<Event, ApiError> {
    let frame = number.into_iter().fold(Event::default(), |it, number| it.id(number.to_string()));
    Ok(frame.data(serde_json::to_string(data)?))
}

/// An error breaks the connection, so that the client does not take the stream for whole.
pub(super) fn respond(
    frames: impl Stream<Item = Result<Event, ApiError>> + Send + 'static,
) -> Response {
    // nginx would otherwise hold events back until its buffer fills.
    let unbuffered = [("x-accel-buffering", "no")];
    (unbuffered, Sse::new(frames).keep_alive(KeepAlive::default())).into_response()
}
