//! Spans for runs, model calls and tools, after OpenTelemetry's GenAI conventions (semantic conventions 1.41).
//!
//! A span's fields are worked out only if a subscriber wants the span. The `otel.*` fields are read by
//! `tracing-opentelemetry`.

mod content;

use hames_protocol::{ModelInfo, Reply, Request, Usage};
use serde_json::json;
use tracing::{Span, field::Empty, info_span};

use crate::{RunContext, RunResult, ToolContext, ToolOutput};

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

pub(crate) struct RunSpan(pub(crate) Span);

impl RunSpan {
    pub(crate) fn open(run: &RunContext) -> Self {
        let name = run.0.parent.as_ref().map_or(run.agent().name(), |parent| &parent.child.name);
        Self(operation!(
            "invoke_agent",
            name,
            gen_ai.agent.name = name,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            hames.stop = Empty,
            hames.turns = Empty,
        ))
    }

    pub(crate) fn close(self, run: &RunContext, result: &RunResult) {
        let Some(span) = finishing(&self.0, run) else { return };
        let stop = json!(result.stop);
        let name = stop["type"].as_str().unwrap_or_default();
        span.record("hames.stop", name).record("hames.turns", i64::from(result.turns));
        record_usage(span, result.usage);
        if result.stop.is_failure() {
            record_error(span, run, name, &result.stop.to_string());
        }
    }
}

pub(crate) struct ModelSpan(pub(crate) Span);

impl ModelSpan {
    pub(crate) fn open(run: &RunContext, model: &ModelInfo, request: &Request) -> Self {
        let (settings, shown) = (&request.settings, run.config().trace_content);
        let has_system = shown && !request.system.is_empty();
        Self(operation!(
            "chat",
            model.model,
            otel.kind = "client",
            gen_ai.provider.name = provider(&model.vendor),
            gen_ai.request.model = &*model.model,
            gen_ai.request.max_tokens = settings.max_output_tokens.map(signed),
            gen_ai.request.temperature = settings.temperature,
            gen_ai.request.top_p = settings.top_p,
            "gen_ai.output.type" = settings.output_schema.as_ref().map(|_| "json"),
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_creation.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            gen_ai.system_instructions = has_system.then(|| content::system(&request.system)),
            gen_ai.input.messages = shown.then(|| content::input(&request.messages)),
            gen_ai.output.messages = Empty,
        ))
    }

    pub(crate) fn close(self, run: &RunContext, asked: &ModelInfo, reply: &Reply) {
        let Some(span) = finishing(&self.0, run) else { return };
        let model = reply.stop.answered_by(asked);
        if !model.is(asked) {
            span.record("gen_ai.provider.name", provider(&model.vendor));
            span.record("gen_ai.request.model", &*model.model);
        }
        // What a model used before it failed is not this model's.
        let usage = reply.stop.answering_usage();
        let reason = content::finish_reason(reply.stop.reason);
        // `tracing` has no arrays, so this one is JSON text.
        span.record("gen_ai.response.finish_reasons", json!([reason]).to_string());
        record_usage(span, usage);
        if run.config().trace_content {
            span.record("gen_ai.output.messages", content::output(&reply.message, reason));
        }
        if let Some(error) = &reply.stop.error {
            record_error(span, run, error.kind.as_str(), &error.message);
        }
    }
}

pub(crate) struct ToolSpan(pub(crate) Span);

impl ToolSpan {
    pub(crate) fn open(context: &ToolContext) -> Self {
        let (call, shown) = (context.current(), context.config().trace_content);
        Self(operation!(
            "execute_tool",
            call.name,
            gen_ai.tool.name = call.name,
            "gen_ai.tool.type" = "function",
            gen_ai.tool.description = context.0.tool.spec().description(),
            gen_ai.tool.call.id = Some(&call.model_id).filter(|id| !id.is_empty()),
            gen_ai.tool.call.arguments = shown.then(|| call.input.to_string()),
            gen_ai.tool.call.result = Empty,
            hames.call.id = %call.id,
        ))
    }

    /// Takes the result as `on_post_tool` left it, so that what a hook redacts is not traced.
    pub(crate) fn close(self, run: &RunContext, output: &ToolOutput) {
        let Some(span) = finishing(&self.0, run) else { return };
        if output.is_error {
            record_error(span, run, "tool_error", &output.text());
        } else if run.config().trace_content {
            span.record("gen_ai.tool.call.result", output.text());
        }
    }
}

/// The span, if anyone listens. The session's id comes last, because a stored session learns it in the run.
fn finishing<'a>(span: &'a Span, run: &RunContext) -> Option<&'a Span> {
    (!span.is_disabled()).then(|| span.record("gen_ai.conversation.id", run.session_id()))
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

/// An error's message can quote a prompt or a result, so it counts as content.
fn record_error(span: &Span, run: &RunContext, kind: &str, message: &str) {
    span.record("error.type", kind).record("otel.status_code", "error");
    if run.config().trace_content {
        span.record("otel.status_description", message);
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
