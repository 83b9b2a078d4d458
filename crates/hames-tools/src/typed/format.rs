//! How a request asks for a typed answer: by the provider's structured output, or by the `final_answer` tool.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use hames_kernel::AnyTool;
use hames_protocol::{
    Adapter, ErrorKind, EventStream, Fallback, ModelInfo, OutputSchema, Request, ToolChoice,
};
use serde_json::Value;

/// The name of the tool by which the model gives a [`Typed`](crate::Typed) answer.
pub const FINAL_ANSWER: &str = "final_answer";

/// How the model gives a typed answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AnswerBy {
    /// `Schema` while the model has no other tools, and `Tool` when it has some or a request with the schema is
    /// refused.
    #[default]
    Auto,
    /// As JSON text, which the provider's structured output holds to the schema. Not every provider takes this
    /// together with tools.
    Schema,
    /// As a call to [`FINAL_ANSWER`], which works wherever tools do.
    Tool,
}

/// One run's way of asking.
#[derive(Debug)]
pub(super) struct Format {
    by: AnswerBy,
    pub(super) schema: Arc<Value>,
    /// Whether the latest request asked by tool.
    asked_by_tool: AtomicBool,
    schema_refused: AtomicBool,
}

impl Format {
    pub(super) fn new(by: AnswerBy, schema: Value) -> Self {
        let asked_by_tool = AtomicBool::new(by == AnswerBy::Tool);
        Self { by, schema: Arc::new(schema), asked_by_tool, schema_refused: AtomicBool::new(false) }
    }

    /// Whether the text of the latest reply is meant as the answer.
    pub(super) fn expects_text(&self) -> bool {
        !self.asked_by_tool.load(Relaxed)
    }

    /// For a run that resumes at a reply, and so has seen no request: judges by the `tools` on offer now.
    pub(super) fn assume(&self, tools: &[AnyTool]) {
        let has_tools = tools.iter().any(|tool| tool.name() != FINAL_ANSWER);
        self.asked_by_tool.fetch_or(self.by == AnswerBy::Auto && has_tools, Relaxed);
    }

    /// Wraps a turn's model. Only the finished request shows which tools there are, so the wrapper chooses.
    pub(super) fn wrap(self: &Arc<Self>, model: Arc<dyn Adapter>) -> impl Adapter {
        Asking { model, format: self.clone(), step: Step::Choose }
    }

    fn needs_tool(&self, request: &Request) -> bool {
        let is_forced =
            matches!(request.settings.tool_choice, ToolChoice::Required | ToolChoice::Tool(_));
        let has_tools = request.tools.iter().any(|tool| tool.name() != FINAL_ANSWER);
        match self.by {
            AnswerBy::Auto => is_forced || has_tools || self.schema_refused.load(Relaxed),
            by => by == AnswerBy::Tool,
        }
    }

    fn by_tool(&self, request: Request) -> Request {
        self.asked_by_tool.store(true, Relaxed);
        instruct(
            request,
            &format!("Give your answer by calling the `{FINAL_ANSWER}` tool, not as text."),
        )
    }

    fn by_schema(&self, mut request: Request) -> Request {
        self.asked_by_tool.store(false, Relaxed);
        request.tools =
            request.tools.iter().filter(|it| it.name() != FINAL_ANSWER).cloned().collect();
        let output = OutputSchema { name: "answer".into(), schema: self.schema.clone() };
        request.settings.output_schema = Some(output);
        // Local servers enforce a schema without showing it, so the model would not see the descriptions.
        instruct(
            request,
            &format!("Give your answer as JSON that fits this schema: {}", self.schema),
        )
    }
}

fn instruct(mut request: Request, rule: &str) -> Request {
    let gap = if request.system.is_empty() { "" } else { "\n\n" };
    request.system = format!("{}{gap}{rule}", request.system).into();
    request
}

#[derive(Clone)]
struct Asking {
    model: Arc<dyn Adapter>,
    format: Arc<Format>,
    step: Step,
}

#[derive(Clone, Copy)]
enum Step {
    Choose,
    Schema,
    ToolAfterRefusal,
}

impl Adapter for Asking {
    fn stream(&self, request: Request) -> EventStream {
        let Self { model, format, step } = self;
        let at = |step| Self { step, ..self.clone() };
        match step {
            Step::Choose if format.needs_tool(&request) => model.stream(format.by_tool(request)),
            // Which schemas work differs by model, server and schema, so only the request can find out.
            Step::Choose if format.by == AnswerBy::Auto => Fallback::new(at(Step::Schema))
                .or(at(Step::ToolAfterRefusal))
                .when(|error| error.kind == ErrorKind::InvalidRequest)
                .stream(request),
            Step::Choose | Step::Schema => model.stream(format.by_schema(request)),
            Step::ToolAfterRefusal => {
                format.schema_refused.store(true, Relaxed);
                model.stream(format.by_tool(request))
            }
        }
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }
}
