use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, request::Parts},
    routing::{get, post},
};
use futures_util::FutureExt;
use hames_store::OpenError;
use hames_worker::Client;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use super::{
    agui_routes, ai_sdk_routes,
    caller::Caller,
    error::ApiError,
    index::{Index, ThreadInfo, ThreadQuery},
    service::Service,
    thread_routes,
};
use crate::agui::Event;

/// The largest request. Clients send the whole conversation with each, its files included.
pub const MAX_BODY_BYTES: usize = 32 << 20;

/// The HTTP API for an agent's conversations. A [`worker`](crate::worker) runs them, in this process or another.
///
/// | Request | Does |
/// |---|---|
/// | `POST /agui` | takes an AG-UI `RunAgentInput`, and streams its run |
/// | `POST /chat` | takes what `useChat` posts, and streams the reply |
/// | `GET /chat/{id}/stream`, `/chat/{id}/messages` | gives `useChat` the reply that is under way, and the history |
/// | `GET /threads` | lists the caller's conversations |
/// | `GET`, `PATCH`, `DELETE /threads/{id}` | describes, renames or deletes one |
/// | `GET /threads/{id}/messages`, `/threads/{id}/events` | gives its AG-UI messages, and its numbered events without end |
/// | `POST /threads/{id}/commands` | stops it, steers it or sets its mode |
#[derive(Clone, Debug)]
pub struct Api {
    service: Service,
    origins: Vec<HeaderValue>,
}

impl Api {
    /// Brings the table `serve_threads` in the client's database up to date.
    ///
    /// `authenticate` is given the head of every request, and says who sent it. It is the only check of access.
    pub async fn open<F>(
        client: Client,
        authenticate: impl Fn(Parts) -> F + Send + Sync + 'static,
    ) -> Result<Self, OpenError>
    where
        F: Future<Output = Result<Caller, ApiError>> + Send + 'static,
    {
        let index = Index::open(client.store()).await?;
        let authenticate = Arc::new(move |request| authenticate(request).boxed());
        let service =
            Service { client, index, authenticate, modes: Vec::new(), shows_errors: false };
        Ok(Self { service, origins: Vec::new() })
    }

    /// Lets callers choose among these modes of the agent, by `state.mode` or a command. By default they choose none.
    #[must_use]
    pub fn modes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.service.modes = names.into_iter().map(Into::into).collect();
        self
    }

    /// Shows callers why a run failed, in the words of the provider, hook or factory. By default they get only a code.
    #[must_use]
    pub fn show_errors(mut self) -> Self {
        self.service.shows_errors = true;
        self
    }

    /// Lets the pages of `origin`, such as `https://app.example.com`, use the API with their cookies. By default, a
    /// browser lets no other origin's page use it.
    #[must_use]
    pub fn allow_origin(mut self, origin: HeaderValue) -> Self {
        self.origins.push(origin);
        self
    }

    /// The routes, to serve or to nest.
    pub fn router(&self) -> Router {
        use thread_routes::{command, delete, describe, list, rename};
        let origins = self.origins.clone();
        let cors = CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| origins.contains(origin)))
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .allow_credentials(true);
        Router::new()
            .route("/agui", post(agui_routes::run))
            .route("/chat", post(ai_sdk_routes::send))
            .route("/chat/{thread}/stream", get(ai_sdk_routes::resume))
            .route("/chat/{thread}/messages", get(ai_sdk_routes::messages))
            .route("/threads", get(list))
            .route("/threads/{thread}", get(describe).patch(rename).delete(delete))
            .route("/threads/{thread}/messages", get(agui_routes::messages))
            .route("/threads/{thread}/events", get(agui_routes::events))
            .route("/threads/{thread}/commands", post(command))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(cors)
            .with_state(Arc::new(self.service.clone()))
    }

    /// What `GET /threads` lists: up to 100 of the caller's conversations, the most recent first.
    pub async fn threads(
        &self,
        caller: &Caller,
        query: &ThreadQuery,
    ) -> Result<Vec<ThreadInfo>, ApiError> {
        self.service.index.list(caller, query).await
    }

    /// Adds a conversation that another server held. Its `events` keep their numbers, from 1, and new ones follow them.
    ///
    /// They are only what front ends are shown: the session's journal must be at [`Caller::key`]. Nothing is changed if
    /// the caller has a conversation with this id.
    pub async fn import(
        &self,
        caller: &Caller,
        thread: &ThreadInfo,
        events: &[Event],
    ) -> Result<(), ApiError> {
        self.service.index.import(caller, thread, events).await
    }
}
