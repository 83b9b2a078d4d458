//! What travels from a request to the worker that runs it.

use std::sync::Arc;

use hames_kernel::{
    AnyTool, BoxError, ModeChange, Session, SessionError, journal::Entry,
    seams::knowledge::Injection,
};
use hames_session::Writer;
use hames_worker::{Client, Factory, Job, Worker};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    agui::{RunInput, Tool},
    front_end::front_end_tool,
};

/// The field of a command's data that holds a [`Request`].
const FIELD: &str = "hames-serve";

/// The request that began a run. A factory reads it with [`of`](Self::of), and a tool as a `Dep<Request>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The caller's [name](crate::Caller::name).
    pub caller: String,
    /// What the front end sent, in AG-UI's terms. Its `messages` are only those that are new to the server.
    pub input: RunInput,
    /// The prompt in the journal to go back to before the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rewind: Option<u64>,
}

impl Request {
    /// The request of `job`. A job that no request began, such as a timer's, has its session's last, if any.
    pub fn of(job: &Job) -> Option<Self> {
        Self::from_data(&job.data)
    }

    pub(super) fn from_data(data: &Value) -> Option<Self> {
        Self::deserialize(data.get(FIELD)?).ok()
    }

    pub(super) fn to_data(&self) -> Value {
        json!({ FIELD: self })
    }
}

/// A worker for the conversations of an [`Api`](crate::Api). `factory` is an agent, or a function that makes one.
///
/// Besides what any worker does, it gives each run the front end's tools and context, and carries out rewinds.
pub fn worker(client: Client, factory: impl Factory) -> Worker {
    let factory = Arc::new(factory);
    Worker::new(client, move |job| {
        let factory = factory.clone();
        async move { factory.build(prepare(job).await?).await }
    })
}

async fn prepare(mut job: Job) -> Result<Job, BoxError> {
    let Some(request) = Request::of(&job) else { return Ok(job) };
    if let Some(prompt) = request.rewind {
        rewind(&job.session, prompt).await?;
    }
    let RunInput { tools, context, .. } = &request.input;
    job.input = tools.iter().map(declared).fold(job.input, |input, tool| input.tool(tool));
    if !context.is_empty() {
        let lines = context.iter().map(|it| format!("{}: {}", it.description, it.value));
        job.input =
            job.input.context(Injection::new("front end", Vec::from_iter(lines).join("\n")));
    }
    job.input = job.input.dep(request);
    Ok(job)
}

/// Rewinds all but the mode: a user who has chosen a stricter one since must not lose it by editing a message.
async fn rewind(session: &Session, prompt: u64) -> Result<(), SessionError> {
    let mode = session.identity().modes.pop();
    match session.rewind(prompt).await {
        // A run that is being recovered has rewound already.
        Err(SessionError::NoSuchMessage { .. }) => return Ok(()),
        rewound => rewound?,
    }
    let Some(change) = mode.map(ModeChange::Set) else { return Ok(()) };
    session.edit(|_| _ = Writer::from(session).append(Entry::ModeChanged { change })).await
}

pub(super) fn declared(tool: &Tool) -> AnyTool {
    let schema = tool.parameters.clone().unwrap_or_else(|| json!({"type": "object"}));
    front_end_tool(&tool.name, &tool.description, schema)
}
