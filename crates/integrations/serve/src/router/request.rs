//! What travels from a request to the worker that runs it.

use std::sync::Arc;

use hames_kernel::{AnyTool, seams::knowledge::Injection};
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
    /// Whose conversation it is: the caller's, unless they [act for](crate::Caller::acting_for) another.
    pub owner: String,
    /// What the front end sent, in AG-UI's terms. Its `messages` are only those that are new to the server.
    pub input: RunInput,
    /// Whether `state.mode` only repeats what the front end held, and so chooses nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) keeps_mode: bool,
}

impl Request {
    /// The request of `job`. A job that no request began, such as a timer's, has its session's last, if any,
    /// without its `messages` and `resume`.
    pub fn of(job: &Job) -> Option<Self> {
        Self::from_data(&job.data)
    }

    pub(super) fn from_data(data: &Value) -> Option<Self> {
        Self::deserialize(data.get(FIELD)?).ok()
    }

    pub(super) fn to_data(&self) -> Value {
        json!({ FIELD: self })
    }

    /// What the session keeps for later jobs. It has nothing that could be erased from the journal.
    pub(super) fn into_kept_data(mut self) -> Value {
        (self.input.messages, self.input.resume) = Default::default();
        self.to_data()
    }
}

/// A worker for the conversations of an [`Api`](crate::Api). `factory` is an agent, or a function that makes one.
///
/// Besides what any worker does, it gives each run the front end's tools and context.
pub fn worker(client: Client, factory: impl Factory) -> Worker {
    let factory = Arc::new(factory);
    Worker::new(client, move |job| {
        let factory = factory.clone();
        async move { factory.build(prepare(job)).await }
    })
}

fn prepare(mut job: Job) -> Job {
    let Some(request) = Request::of(&job) else { return job };
    let RunInput { tools, context, .. } = &request.input;
    job.input = tools.iter().map(declared).fold(job.input, |input, tool| input.tool(tool));
    if !context.is_empty() {
        let lines = context.iter().map(|it| format!("{}: {}", it.description, it.value));
        job.input =
            job.input.context(Injection::new("front end", Vec::from_iter(lines).join("\n")));
    }
    job.input = job.input.dep(request);
    job
}

pub(super) fn declared(tool: &Tool) -> AnyTool {
    let schema = tool.parameters.clone().unwrap_or_else(|| json!({"type": "object"}));
    front_end_tool(&tool.name, &tool.description, schema)
}
