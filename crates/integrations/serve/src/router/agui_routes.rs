//! The routes that speak AG-UI.

use axum::{Json, http::HeaderMap, response::Response};

use super::{
    error::ApiError,
    feed::Feed,
    service::{Admitted, Thread},
    sse::{frame, respond},
    submit::{Protocol, Submitted, submit},
};
use crate::agui::{Custom, Event, History, Message, RunInput};

/// Streams the run that the request starts. One that says nothing new brings its client up to date instead.
pub(super) async fn run(
    admitted: Admitted,
    Json(input): Json<RunInput>,
) -> Result<Response, ApiError> {
    let thread = admitted.thread(&input.thread_id)?;
    let run_id = input.run_id.clone();
    // AG-UI's own clients state a version, and know no `discard`. A snapshot takes the messages from them.
    let needs_snapshots = input.protocol_version.is_some();
    let (opening, feed, input) = match submit(&thread, input, Protocol::AgUi).await? {
        Submitted::Input(feed, input) => (Vec::new(), *feed, Some(input)),
        Submitted::NothingNew => {
            let (opening, feed) = catch_up(&thread, &run_id).await?;
            (opening, feed, None)
        }
    };
    Ok(respond(async_stream::try_stream! {
        for event in opening {
            yield frame(None, &event)?;
        }
        for await step in feed.run(input) {
            let (cursor, events) = step?;
            for (number, mut event) in events {
                set_run_id(&mut event, &run_id);
                yield frame(Some(number), &event)?;
                if needs_snapshots && matches!(event, Event::Custom(Custom::Discard { .. })) {
                    let messages = history(&thread, cursor).await?;
                    yield frame(None, &Event::MessagesSnapshot { messages })?;
                }
            }
        }
    }))
}

/// The start of a run that holds the conversation so far, and the last run's end or else what is open in it.
async fn catch_up(thread: &Thread, run_id: &str) -> Result<(Vec<Event>, Feed), ApiError> {
    let mut history = History::default();
    let mut feed = Feed::caught_up(thread, |event| history.push(event)).await?;
    let mut events = vec![
        Event::run_started(&thread.row.id, run_id, Vec::new(), None),
        Event::MessagesSnapshot { messages: history.messages().to_vec() },
    ];
    events.extend(feed.position.mode_snapshot());
    match feed.position.status.end.clone() {
        Some(end) => events.push(end),
        None => events.extend(feed.position.translator.reopen()),
    }
    events.iter_mut().for_each(|event| set_run_id(event, run_id));
    Ok((events, feed))
}

/// A client that joins a run knows it by the id in its own request.
fn set_run_id(event: &mut Event, id: &str) {
    if let Event::RunStarted { run_id, .. } | Event::RunFinished { run_id, .. } = event {
        id.clone_into(run_id);
    }
}

async fn history(thread: &Thread, cursor: u64) -> Result<Vec<Message>, ApiError> {
    let mut history = History::default();
    Feed::replayed(thread, cursor, |event| history.push(event)).await?;
    Ok(history.messages().to_vec())
}

pub(super) async fn messages(thread: Thread) -> Result<Json<Vec<Message>>, ApiError> {
    history(&thread, u64::MAX).await.map(Json)
}

/// Streams a conversation from its start, or from after `Last-Event-ID`, without end.
pub(super) async fn events(thread: Thread, headers: HeaderMap) -> Result<Response, ApiError> {
    let last = headers.get("last-event-id").filter(|id| !id.is_empty());
    let after = last.map_or(Some(0), |id| id.to_str().ok()?.parse().ok());
    let after =
        after.ok_or_else(|| ApiError::invalid("`Last-Event-ID` must be an event's number"))?;
    let mut feed = Feed::open(&thread, after).await?;
    Ok(respond(async_stream::try_stream! {
        loop {
            for (number, event) in feed.next().await? {
                if number > after {
                    yield frame(Some(number), &event)?;
                }
            }
        }
    }))
}
