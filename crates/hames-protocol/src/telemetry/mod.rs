//! Spans for runs, model calls and tools, after OpenTelemetry's GenAI conventions (semantic conventions 1.41).
//!
//! A span's fields are worked out only if a subscriber wants the span. The `otel.*` fields are read by
//! `tracing-opentelemetry`.

mod content;

use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::{Span, field::Empty, info_span};

use crate::{
    info::ModelInfo,
    reply::Reply,
    request::{Request, ToolSpec},
    run::ToolOutput,
    stream::EventStream,
    usage::Usage,
};

/// A span with the fields that all three kinds have, and the given ones.
macro_rules! operation {
    ($operation:literal, $subject:expr, $($fields:tt)*) => {
        info_span!(
            target: "hames",
            $operation,
            otel.name = %format_args!("{} {}", $operation, $subject),
            otel.status_code = Empty,
            otel.status_description = Empty,
            "error.type" = Empty,
            gen_ai.operation.name = $operation,
            gen_ai.conversation.id = Empty,
            $($fields)*
        )
    };
}

/// The span of one run, model call or tool call. Prompts, results and error messages are in it only if `shown`.
#[derive(Debug)]
pub struct Operation {
    /// The span, to do the work in.
    pub span: Span,
    shown: bool,
}

impl Operation {
    /// Opens the span of an agent's run.
    pub fn agent(name: &str, shown: bool) -> Self {
        let span = operation!(
            "invoke_agent",
            name,
            gen_ai.agent.name = name,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            hames.stop = Empty,
            hames.turns = Empty,
        );
        Self { span, shown }
    }

    /// Opens the span of a model call.
    pub fn chat(model: &ModelInfo, request: &Request, shown: bool) -> Self {
        let settings = &request.settings;
        let has_system = shown && !request.system.is_empty();
        let span = operation!(
            "chat",
            model.model,
            otel.kind = "client",
            gen_ai.provider.name = provider(&model.vendor),
            gen_ai.request.model = &*model.model,
            gen_ai.request.max_tokens = settings.max_output_tokens.map(signed),
            gen_ai.request.temperature = settings.temperature,
            gen_ai.request.top_p = settings.top_p,
            "gen_ai.output.type" = settings.output_schema.as_ref().map(|_| "json"),
            gen_ai.request.seed = settings.seed.map(i64::from),
            gen_ai.response.id = Empty,
            gen_ai.response.model = Empty,
            gen_ai.response.time_to_first_chunk = Empty,
            hames.response.refusal = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            gen_ai.system_instructions = has_system.then(|| content::system(&request.system)),
            gen_ai.input.messages = shown.then(|| content::input(&request.messages)),
            gen_ai.output.messages = Empty,
        );
        Self { span, shown }
    }

    /// Has `stream` record the seconds from now until the model's first output.
    pub fn time(&self, stream: EventStream) -> EventStream {
        if self.span.is_disabled() {
            return stream;
        }
        let (span, start) = (self.span.clone(), Instant::now());
        stream.on_first_output(move || {
            span.record("gen_ai.response.time_to_first_chunk", start.elapsed().as_secs_f64());
        })
    }

    /// Opens the span of a tool call, which has the kernel's `id` and may have the model's.
    pub fn tool(
        tool: &ToolSpec,
        id: impl std::fmt::Display,
        model_id: &str,
        input: &Value,
        shown: bool,
    ) -> Self {
        let span = operation!(
            "execute_tool",
            tool.name(),
            gen_ai.tool.name = tool.name(),
            "gen_ai.tool.type" = "function",
            gen_ai.tool.description = tool.description(),
            gen_ai.tool.call.id = Some(model_id).filter(|id| !id.is_empty()),
            gen_ai.tool.call.arguments = shown.then(|| input.to_string()),
            gen_ai.tool.call.result = Empty,
            hames.call.id = %id,
        );
        Self { span, shown }
    }

    /// Begins to close the span, if anyone listens. The conversation's id comes last, because a stored session learns
    /// it in the run.
    pub fn closing(self, conversation: impl FnOnce() -> String) -> Option<Self> {
        (!self.span.is_disabled()).then(|| {
            self.span.record("gen_ai.conversation.id", conversation());
            self
        })
    }

    /// Records how a run ended: its `stop` as JSON with a `type`, and its message if it is a failure.
    pub fn agent_ended(self, stop: &Value, failure: Option<String>, turns: u32, usage: Usage) {
        let name = stop["type"].as_str().unwrap_or_default();
        self.span.record("hames.stop", name).record("hames.turns", i64::from(turns));
        record_usage(&self.span, usage);
        failure.into_iter().for_each(|message| self.record_error(name, &message));
    }

    /// Records the reply, and the model that gave it if that is not the one that was `asked`.
    pub fn chat_ended(self, asked: &ModelInfo, reply: &Reply) {
        let (span, model) = (&self.span, reply.stop.answered_by(asked));
        if !model.is(asked) {
            span.record("gen_ai.provider.name", provider(&model.vendor));
            span.record("gen_ai.request.model", &*model.model);
        }
        span.record("gen_ai.response.id", reply.stop.response_id.as_deref());
        span.record("gen_ai.response.model", reply.stop.model.as_deref());
        let reason = content::finish_reason(reply.stop.reason);
        // `tracing` has no arrays, so this one is JSON text.
        span.record("gen_ai.response.finish_reasons", json!([reason]).to_string());
        // What a model used before it failed is not this model's.
        record_usage(span, reply.stop.answering_usage());
        if self.shown {
            // An explanation may quote the prompt.
            span.record("hames.response.refusal", reply.stop.refusal.as_deref());
            span.record("gen_ai.output.messages", content::output(&reply.message, reason));
        }
        if let Some(error) = &reply.stop.error {
            self.record_error(error.kind.as_str(), &error.message);
        }
    }

    /// Records a tool's result.
    pub fn tool_ended(self, output: &ToolOutput) {
        if output.is_error {
            self.record_error("tool_error", &output.text());
        } else if self.shown {
            self.span.record("gen_ai.tool.call.result", output.text());
        }
    }

    /// An error's message can quote a prompt or a result, so it counts as content.
    fn record_error(&self, kind: &str, message: &str) {
        self.span.record("error.type", kind).record("otel.status_code", "error");
        if self.shown {
            self.span.record("otel.status_description", message);
        }
    }
}

/// A count of zero is left out: it was not reported, or says nothing.
fn record_usage(span: &Span, usage: Usage) {
    for (field, count) in [
        ("gen_ai.usage.input_tokens", usage.input_tokens),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
        ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
        ("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens),
    ] {
        if count > 0 {
            span.record(field, signed(count));
        }
    }
}

/// OpenTelemetry's integers are signed; an unsigned one would be exported as text.
fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// The conventions' name for a vendor, where it is not ours.
fn provider(vendor: &str) -> &str {
    match vendor {
        "azure" => "azure.ai.openai",
        "google" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        vendor => vendor,
    }
}
