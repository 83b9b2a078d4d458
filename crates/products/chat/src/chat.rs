//! The agent on `hames-serve`.

use std::time::Duration;

use axum::{Json, Router, extract::Query, routing::get};
use hames::{Adapter, BoxError};
use hames_serve::{Api, ApiError, Caller};
use hames_skills::SkillFolder;
use hames_store::SqlStore;
use hames_worker::{Client, Job, Worker};
use serde_json::json;

use crate::{assistant, notes::Notebook, tables};

/// A run mostly waits for its model, so one replica takes many.
const MAX_RUNS: usize = 2_000;
/// How long a shutdown waits for replies to end. Those that do not are asked for again by the next replica.
const GRACE: Duration = Duration::from_secs(3);

/// One replica of the assistant. Give it to [`Auth::bind`](crate::Auth::bind).
#[derive(Debug)]
pub struct Chat {
    pub(crate) worker: Worker,
    api: Api,
    model: String,
}

/// There are no accounts: all who are admitted share the conversations.
fn everyone() -> Caller {
    Caller::new("user").acting_for("chat")
}

impl Chat {
    /// Brings the chat's tables in the database of `store` up to date, and builds the agent.
    pub async fn open(
        store: SqlStore,
        model: impl Adapter,
        skills: SkillFolder,
    ) -> Result<Self, BoxError> {
        store.migrate("chat", tables::MIGRATIONS).await?;
        let (info, database, client) = (model.info(), store.database().clone(), Client::new(store));
        let api = Api::open(client.clone(), async |_| Ok(everyone())).await?;
        tables::move_threads(&database, &api, &everyone()).await?;

        let agent = assistant::build(model, Notebook { database }, skills)?;
        let factory = move |job: Job| {
            let agent = agent.clone();
            async move { assistant::trust_chosen_tools(&job).await.map(|()| (agent, job.input)) }
        };
        Ok(Self {
            worker: hames_serve::worker(client, factory)
                .prefix("chat/")
                .concurrency(MAX_RUNS)
                .grace(GRACE),
            api: api.modes([assistant::PLAN, assistant::ACT]).show_errors(),
            model: format!("{}/{}", info.vendor, info.model),
        })
    }

    /// The routes of `hames-serve`, with the model's name added to the list of conversations.
    pub(crate) fn router(&self) -> Router {
        let (api, model) = (self.api.clone(), self.model.clone());
        let list = async move |Query(query)| {
            let threads = api.threads(&everyone(), &query).await?;
            Ok::<_, ApiError>(Json(json!({"model": model, "threads": threads})))
        };
        Router::new().route("/threads", get(list)).fallback_service(self.api.router())
    }
}
