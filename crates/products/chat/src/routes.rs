//! The HTTP API, and the page.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{
        Html, IntoResponse, Response, Sse,
        sse::{self, KeepAlive},
    },
    routing::{get, post},
};
use futures_util::{Stream, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    agui::{Event, RunInput},
    chat::Chat,
    error::ApiError,
    log::Command,
};

const MAX_BODY_BYTES: usize = 32 << 20;

/// Holds no data, so it needs no token.
pub(crate) fn page() -> Router {
    let file = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(Html(include_str!("../page/index.html"))))
        .route("/style.css", file("text/css", include_str!("../page/style.css")))
        .route("/app.js", file("text/javascript", include_str!("../page/app.js")))
        .route("/view.js", file("text/javascript", include_str!("../page/view.js")))
}

pub(crate) fn api(chat: Arc<Chat>) -> Router {
    Router::new()
        .route("/agui", post(run))
        .route("/threads", get(threads))
        .route("/threads/{thread}/events", get(events))
        .route("/threads/{thread}/commands", post(command))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(chat)
}

/// Starts a run, and streams its events up to its end.
async fn run(
    State(chat): State<Arc<Chat>>,
    Json(request): Json<RunInput>,
) -> Result<Response, ApiError> {
    let thread = checked(request.thread_id.clone())?;
    let first = chat.clone().start(request).await?;
    let events = chat.log.follow(thread, first - 1);
    Ok(stream(async_stream::try_stream! {
        for await event in events {
            let (number, json) = event?;
            let is_last = serde_json::from_str(&json).is_ok_and(|event: Event| event.ends_run());
            yield (number, json);
            if is_last {
                break;
            }
        }
    }))
}

/// Streams a conversation from its start, or from after `Last-Event-ID`, without end.
async fn events(
    State(chat): State<Arc<Chat>>,
    Path(thread): Path<String>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let last = headers.get("last-event-id").filter(|id| !id.is_empty());
    let after = last.map_or(Some(0), |id| id.to_str().ok()?.parse().ok());
    let after =
        after.ok_or_else(|| ApiError::invalid("`Last-Event-ID` must be an event's number"))?;
    Ok(stream(chat.log.follow(checked(thread)?, after)))
}

async fn command(
    State(chat): State<Arc<Chat>>,
    Path(thread): Path<String>,
    Json(command): Json<Command>,
) -> Result<StatusCode, ApiError> {
    if matches!(&command, Command::Steer { text } if text.trim().is_empty()) {
        return Err(ApiError::invalid("`text` is blank"));
    }
    match chat.log.post(&checked(thread)?, &command).await? {
        true => Ok(StatusCode::ACCEPTED),
        false => Err(ApiError(StatusCode::CONFLICT, "no run is under way here".into())),
    }
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    skip: u32,
}

async fn threads(
    State(chat): State<Arc<Chat>>,
    Query(page): Query<Page>,
) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!({"model": chat.model, "threads": chat.log.threads(page.skip).await?})))
}

fn stream(events: impl Stream<Item = sqlx::Result<(i64, String)>> + Send + 'static) -> Response {
    let frames =
        events.map_ok(|(number, json)| sse::Event::default().id(number.to_string()).data(json));
    Sse::new(frames).keep_alive(KeepAlive::default()).into_response()
}

fn checked(thread: String) -> Result<String, ApiError> {
    match (1..=200).contains(&thread.len()) && !thread.contains(char::is_control) {
        true => Ok(thread),
        false => {
            Err(ApiError::invalid("a thread's id has 1 to 200 bytes, and no control character"))
        }
    }
}
