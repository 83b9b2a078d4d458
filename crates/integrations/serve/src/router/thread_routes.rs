//! The routes that both protocols' front ends use: the list of conversations, and commands to one.

use std::time::Duration;

use axum::{Json, extract::Query, http::StatusCode};
use hames_kernel::seams::ops::StoreError;
use hames_worker::Command;
use serde::{Deserialize, Serialize};

use super::{
    error::ApiError,
    feed::Feed,
    index::{ThreadInfo, ThreadQuery},
    service::{Admitted, Thread},
    status::{Fingerprint, steering_id},
};
use crate::agui::Interrupt;

const MAX_TITLE_CHARS: usize = 200;
/// A deletion waits this often, for 20 s in all, for a run that it has stopped to let go of the session.
const DELETE_PAUSE: Duration = Duration::from_millis(100);
const DELETE_TRIES: usize = 200;

#[derive(Serialize)]
pub(super) struct Listing {
    threads: Vec<ThreadInfo>,
}

pub(super) async fn list(
    Admitted { service, caller }: Admitted,
    Query(query): Query<ThreadQuery>,
) -> Result<Json<Listing>, ApiError> {
    Ok(Json(Listing { threads: service.index.list(&caller, &query).await? }))
}

#[derive(Serialize)]
pub(super) struct Description {
    /// The number of the last event.
    events: u64,
    running: bool,
    mode: Option<String>,
    interrupts: Vec<Interrupt>,
}

pub(super) async fn describe(thread: Thread) -> Result<Json<Description>, ApiError> {
    let position = Feed::at_end(&thread).await?.position;
    Ok(Json(Description {
        events: position.number,
        running: position.status.is_running(),
        interrupts: position.status.interrupts().to_vec(),
        mode: position.status.mode,
    }))
}

#[derive(Deserialize)]
pub(super) struct Renaming {
    title: String,
}

pub(super) async fn rename(
    thread: Thread,
    Json(body): Json<Renaming>,
) -> Result<StatusCode, ApiError> {
    let title = body.title.trim();
    if !(1..=MAX_TITLE_CHARS).contains(&title.chars().count()) || title.contains(char::is_control) {
        return Err(ApiError::invalid(format!(
            "a title is one line of 1 to {MAX_TITLE_CHARS} characters"
        )));
    }
    match thread.service.index.rename(&thread.row, title).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(ApiError::new(StatusCode::NOT_FOUND, "there is no such conversation")),
    }
}

/// The row goes last, so that a deletion that fails leaves the conversation in the list, to be deleted again.
pub(super) async fn delete(
    Thread { service, key, row, .. }: Thread,
) -> Result<StatusCode, ApiError> {
    for tries in 0..DELETE_TRIES {
        match service.client.store().delete(&key).await {
            Err(StoreError::Leased) if tries == 0 => _ = service.client.stop(&key).await?,
            Err(StoreError::Leased) => tokio::time::sleep(DELETE_PAUSE).await,
            deleted => {
                deleted?;
                service.index.remove(&row).await?;
                return Ok(StatusCode::NO_CONTENT);
            }
        }
    }
    Err(ApiError::conflict("the conversation's run has not stopped yet; try again"))
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum Order {
    Stop,
    /// With an `id`, it is taken once however often it is sent, be it as steering or as a prompt.
    Steer {
        text: String,
        id: Option<String>,
    },
    Mode {
        mode: String,
    },
}

pub(super) async fn command(
    thread: Thread,
    Json(order): Json<Order>,
) -> Result<StatusCode, ApiError> {
    let needs_run = !matches!(order, Order::Mode { .. });
    let steers = matches!(order, Order::Steer { .. });
    let modes = &thread.service.modes;
    let command = match order {
        Order::Stop => Command::stop(),
        Order::Steer { text, .. } if text.trim().is_empty() => {
            return Err(ApiError::invalid("`text` is blank"));
        }
        Order::Steer { text, id } => {
            let id = id.map(|id| steering_id(&id, &text));
            id.into_iter().fold(Command::steer(text), Command::id)
        }
        Order::Mode { mode } if modes.contains(&mode) => Command::set_mode(mode),
        Order::Mode { mode } => {
            return Err(ApiError::invalid(format!("`{mode}` is not among the modes {modes:?}")));
        }
    };
    if needs_run {
        let mut feed = Feed::at_end(&thread).await?;
        // A repeat is accepted even after its run, or its sender would take it for lost and send it as a prompt.
        if let Some(message) = Fingerprint::of_steering(&command.id)
            && feed.has_message(message).await?
        {
            return Ok(StatusCode::ACCEPTED);
        }
        if !feed.is_busy().await? {
            return Err(ApiError::conflict("no run is under way here"));
        }
    }
    // A run acts with the rights of the caller whose request began it.
    if steers {
        let open = Feed::open(&thread, u64::MAX).await?.open_requests().await?;
        if open.iter().any(|(_, request)| request.caller != thread.caller.name()) {
            return Err(ApiError::conflict("another caller began this run: stop it, or wait"));
        }
    }
    thread.service.client.send(&thread.key, command).await?;
    Ok(StatusCode::ACCEPTED)
}
