//! The routes that the AI SDK's `DefaultChatTransport` calls.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response, sse},
};

use super::{
    error::ApiError,
    feed::Feed,
    service::{Admitted, Thread},
    sse::{frame, respond},
    submit::{Protocol, Submitted, submit},
};
use crate::{
    agui::{Event, History},
    ai_sdk::{self, ChatRequest, Chunk, Translator, UiMessage},
};

pub(super) async fn send(
    admitted: Admitted,
    Json(request): Json<ChatRequest>,
) -> Result<Response, ApiError> {
    let continuing = request.continued().map(Translator::continuing);
    let input = request.into_run_input(uuid::Uuid::new_v4().simple().to_string());
    let thread = admitted.thread(&input.thread_id)?;
    Ok(match (submit(&thread, input, Protocol::AiSdk).await?, continuing) {
        (Submitted::Input(feed, input), translator) => {
            stream(Vec::new(), translator.unwrap_or_default(), Some((*feed, Some(input))))
        }
        (Submitted::NothingNew, None) => replay(&thread).await?,
        // Without a new step, `sendAutomaticallyWhen` would send the same answers for ever.
        (Submitted::NothingNew, Some(translator)) => {
            let chunks =
                vec![Chunk::Start { message_id: None }, Chunk::StartStep, Chunk::FinishStep];
            stream(chunks, translator, None)
        }
    })
}

/// Streams the reply that is under way from its start, or answers 204 if there is none.
pub(super) async fn resume(thread: Thread) -> Result<Response, ApiError> {
    match Feed::at_end(&thread).await?.is_busy().await? {
        true => replay(&thread).await,
        false => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// Streams the last reply whole: its runs so far, and the rest as it comes.
async fn replay(thread: &Thread) -> Result<Response, ApiError> {
    let mut reply = Vec::new();
    let collect = |event: &Event| {
        if matches!(event, Event::RunStarted { input, .. } if !input.messages.is_empty()) {
            reply.clear();
        }
        reply.push(event.clone());
    };
    let feed = Feed::caught_up(thread, collect).await?;
    let mut translator = Translator::default();
    let last_end =
        reply.iter().rposition(Event::ends_run).filter(|_| !feed.position.status.is_running());
    let chunks = reply.into_iter().enumerate().flat_map(|(place, event)| match last_end {
        Some(last) if last == place => translator.push(event),
        _ => translator.replay(event),
    });
    Ok(stream(chunks.collect(), translator, Some((feed, None))))
}

/// Sends `opening`, and then a run as [`Feed::run`] gives it.
fn stream(
    opening: Vec<Chunk>,
    mut translator: Translator,
    run: Option<(Feed, Option<String>)>,
) -> Response {
    let frames = async_stream::try_stream! {
        for chunk in opening {
            yield frame(None, &chunk)?;
        }
        if let Some((feed, input)) = run {
            for await step in feed.run(input) {
                for (_, event) in step?.1 {
                    for chunk in translator.push(event) {
                        yield frame(None, &chunk)?;
                    }
                }
            }
        }
        yield sse::Event::default().data("[DONE]");
    };
    ([("x-vercel-ai-ui-message-stream", "v1")], respond(frames)).into_response()
}

pub(super) async fn messages(thread: Thread) -> Result<Json<Vec<UiMessage>>, ApiError> {
    let mut history = History::default();
    let feed = Feed::replayed(&thread, u64::MAX, |event| history.push(event)).await?;
    Ok(Json(ai_sdk::messages(&history, feed.position.status.end.as_ref())))
}
