//! The spans of a run, as an OpenTelemetry exporter receives them.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::{collections::BTreeMap, sync::LazyLock};

use hames::{
    AfterTool, AgentBuilder, Attributes, Child, Outcome, PostTool, Settings, Tool, Usage,
    prelude::*,
    protocol::{ErrorKind, ToolSpec},
    sub_agent_tool, tool,
};
use hames_eval::{FauxAdapter, Gate, Turn};
use opentelemetry::{
    SpanId, Value,
    trace::{SpanKind, Status, TraceContextExt, TracerProvider},
};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::json;
use tracing::{Instrument, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

static EXPORTER: LazyLock<InMemorySpanExporter> = LazyLock::new(|| {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let layer = layer.with_location(false).with_threads(false).with_target(false);
    tracing_subscriber::registry().with(layer.with_tracked_inactivity(false)).init();
    exporter
});

/// The spans of `work`, done under a span named `request` on a runtime with several threads.
fn trace(work: impl Future<Output = ()>) -> Vec<SpanData> {
    let exporter = &*EXPORTER;
    let request = info_span!("request");
    let id = request.context().span().span_context().trace_id();
    // Dropping the runtime waits until every task has let go of its span.
    tokio::runtime::Runtime::new().unwrap().block_on(work.instrument(request));
    let mut spans = exporter.get_finished_spans().unwrap();
    spans.retain(|span| span.span_context.trace_id() == id);
    spans
}

fn run(agent: AgentBuilder) -> Vec<SpanData> {
    trace(async { _ = agent.build().unwrap().run(&Session::new(), "secret prompt").await })
}

fn tree(spans: &[SpanData], parent: SpanId, depth: usize) -> String {
    let below = spans.iter().filter(|span| span.parent_span_id == parent);
    let line = |span: &SpanData| {
        let rest = tree(spans, span.span_context.span_id(), depth + 1);
        format!("{}{}\n{rest}", "  ".repeat(depth), span.name)
    };
    let mut lines: Vec<_> = below.map(line).collect();
    lines.sort();
    lines.concat()
}

fn named<'a>(spans: &'a [SpanData], name: &str) -> &'a SpanData {
    spans.iter().filter(|span| span.name == name).min_by_key(|span| span.start_time).unwrap()
}

fn attributes(span: &SpanData) -> serde_json::Value {
    let pairs = span.attributes.iter().map(|pair| {
        let value = match &pair.value {
            Value::I64(number) => json!(number),
            Value::F64(number) => json!(number),
            other => json!(other.as_str()),
        };
        (pair.key.as_str(), value)
    });
    json!(pairs.collect::<BTreeMap<_, _>>())
}

/// Says it again.
#[tool(read_only)]
async fn echo(text: String) -> String {
    text
}

/// Always fails.
#[tool]
async fn fail() -> Result<String, &'static str> {
    Err("secret fault")
}

/// Calls another tool, and starts a task.
#[tool]
async fn script(context: &ToolContext) -> String {
    context.spawn(|_| async { drop(info_span!("task")) });
    context.call("echo", json!({"text": "hi"})).await.text()
}

struct Launch(Child);

impl Tool for Launch {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("launch", "Starts a child.", json!({"type": "object"}))
    }

    fn attributes(&self) -> Attributes {
        Attributes { children: vec![self.0.clone()], ..Attributes::default() }
    }

    async fn call(
        &self,
        _: &serde_json::Value,
        context: &ToolContext,
    ) -> Result<Outcome, BoxError> {
        Ok(context.spawn_child("worker", "Work")?.to_string().into())
    }
}

fn echoing(model: &str) -> AgentBuilder {
    let usage = Usage {
        cache_read_tokens: 30,
        cache_write_tokens: 20,
        reasoning_tokens: 4,
        ..Usage::new(100, 9)
    };
    let call = Turn::new().call("echo", json!({"text": "secret input"})).usage(usage);
    let model = FauxAdapter::new([call, Turn::from("secret answer").usage(Usage::new(120, 3))])
        .named(model);
    Agent::builder(model).name("guide").instructions("secret rules").tool(echo)
}

#[test]
fn spans_nest_under_the_caller_through_children_nested_calls_and_tasks() {
    let gate = Gate::new();
    let worker = FauxAdapter::new([Turn::new().wait(&gate).text("Worked.")]).named("slow");
    let opening = Turn::new().call("scout", json!({"task": "Look"})).call("script", json!({}));
    let model =
        hames_eval::Script::new().then(opening.call("launch", json!({}))).then_fn(move |_| {
            gate.open();
            "Waiting.".into()
        });
    let agent = Agent::builder(FauxAdapter::new(model.then("Done.")).named("big"))
        .name("lead")
        .tool(sub_agent_tool(Child::new("scout", echoing("small").build().unwrap()), "Looks."))
        .tool(Launch(Child::new("worker", Agent::builder(worker).build().unwrap())))
        .tool(script)
        .tool(echo);
    let spans = trace(async {
        let run = agent.build().unwrap().run(&Session::new(), "Go");
        assert_eq!(run.detach().await.unwrap().stop, RunStop::Completed);
    });

    let expected = "\
request
  invoke_agent lead
    chat big
    chat big
    chat big
    execute_tool launch
      invoke_agent worker
        chat slow
    execute_tool scout
      invoke_agent scout
        chat small
        chat small
        execute_tool echo
    execute_tool script
      execute_tool echo
      task
";
    assert_eq!(tree(&spans, SpanId::INVALID, 0), expected);
    let (launch, worker) =
        (named(&spans, "execute_tool launch"), named(&spans, "invoke_agent worker"));
    assert!(launch.end_time < worker.end_time, "a background child does not prolong its call");
}

#[test]
fn spans_have_the_conventional_attributes_and_no_content() {
    let settings =
        Settings { temperature: Some(0.5), max_output_tokens: Some(64), ..Settings::default() };
    let spans = run(echoing("small").settings(settings));
    let (agent, chat) = (named(&spans, "invoke_agent guide"), named(&spans, "chat small"));
    let session = &attributes(agent)["gen_ai.conversation.id"];

    assert_eq!(session.as_str().map(str::len), Some(32));
    assert_eq!((&agent.span_kind, &chat.span_kind), (&SpanKind::Internal, &SpanKind::Client));
    let expected = json!({
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "guide",
        "gen_ai.conversation.id": session,
        "gen_ai.usage.input_tokens": 220,
        "gen_ai.usage.output_tokens": 12,
        "hames.stop": "completed",
        "hames.turns": 2,
    });
    assert_eq!(attributes(agent), expected);
    let expected = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "faux",
        "gen_ai.conversation.id": session,
        "gen_ai.request.model": "small",
        "gen_ai.request.max_tokens": 64,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.finish_reasons": r#"["tool_call"]"#,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 9,
        "gen_ai.usage.cache_read.input_tokens": 30,
        "gen_ai.usage.cache_creation.input_tokens": 20,
        "gen_ai.usage.reasoning.output_tokens": 4,
    });
    let mut found = attributes(chat);
    assert!(found["gen_ai.response.time_to_first_chunk"].is_number());
    found.as_object_mut().unwrap().remove("gen_ai.response.time_to_first_chunk");
    assert_eq!(found, expected);
    let expected = json!({
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.conversation.id": session,
        "gen_ai.tool.name": "echo",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": "Says it again.",
        "gen_ai.tool.call.id": "call_1_1",
        "hames.call.id": "5.0",
    });
    assert_eq!(attributes(named(&spans, "execute_tool echo")), expected);
    assert!(spans.iter().all(|span| span.status == Status::Unset));
    assert!(!format!("{spans:?}").contains("secret"));
}

#[test]
fn content_is_traced_when_asked_for_and_as_hooks_left_it() {
    struct Redact;
    impl Hook for Redact {
        async fn on_post_tool(&self, _: PostTool<'_>) -> HookResult<AfterTool> {
            Ok(AfterTool::default().replace("redacted".into()))
        }
    }
    let spans = run(echoing("small").hook(Redact).trace_content(true));
    let field = |span, key: &str| {
        serde_json::from_str::<serde_json::Value>(attributes(span)[key].as_str().unwrap()).unwrap()
    };
    let last = spans
        .iter()
        .filter(|span| span.name == "chat small")
        .max_by_key(|it| it.start_time)
        .unwrap();
    let (text, input) =
        (|text| json!([{"type": "text", "content": text}]), json!({"text": "secret input"}));

    assert_eq!(field(last, "gen_ai.system_instructions"), text("secret rules"));
    let messages = json!([
        {"role": "user", "parts": text("secret prompt")},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "call_1_1", "name": "echo", "arguments": input}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_1_1", "response": "redacted"}]},
    ]);
    assert_eq!(field(last, "gen_ai.input.messages"), messages);
    let output =
        json!([{"role": "assistant", "parts": text("secret answer"), "finish_reason": "stop"}]);
    assert_eq!(field(last, "gen_ai.output.messages"), output);
    let tool = named(&spans, "execute_tool echo");
    assert_eq!(field(tool, "gen_ai.tool.call.arguments"), input);
    assert_eq!(attributes(tool)["gen_ai.tool.call.result"], "redacted");
}

#[test]
fn failures_have_a_type_and_their_words_count_as_content() {
    for content in [false, true] {
        let turns = [
            Turn::new().call("fail", json!({})),
            Turn::new().error(ErrorKind::Auth, "secret cause"),
        ];
        let spans = run(Agent::builder(FauxAdapter::new(turns)).tool(fail).trace_content(content));
        let failed = spans.iter().filter(|span| matches!(span.status, Status::Error { .. }));
        let mut types: Vec<_> =
            failed.map(|span| attributes(span)["error.type"].to_string()).collect();
        types.sort();
        assert_eq!(types, [r#""auth""#, r#""model_error""#, r#""tool_error""#]);
        let all = format!("{spans:?}");
        assert_eq!([all.contains("secret fault"), all.contains("secret cause")], [content; 2]);
    }
}

#[test]
fn after_a_fallback_the_span_names_the_model_that_answered() {
    let cut = Turn::new().text("Hal").usage(Usage::new(100, 7)).error(ErrorKind::Server, "Oops");
    let backup = FauxAdapter::new([Turn::new().text("Hi").usage(Usage::new(20, 2))]);
    let model = hames::protocol::Fallback::new(FauxAdapter::new([cut])).or(backup.named("backup"));

    let chat = attributes(named(&run(Agent::builder(model)), "chat scripted"));

    assert_eq!(chat["gen_ai.request.model"], "backup");
    assert_eq!(chat["gen_ai.usage.input_tokens"], 20);
}

#[test]
fn a_span_has_the_response_id_the_serving_model_and_the_time_to_the_first_chunk() {
    let spans = trace(async {
        let turn = Turn::new().delay(std::time::Duration::from_millis(50)).text("Hi");
        let server = hames_eval::FauxServer::start([turn]).await.unwrap();
        let model = server.model(hames::protocol::Dialect::Anthropic).unwrap();
        Agent::builder(model).build().unwrap().run(&Session::new(), "Hi").await.answer().unwrap();
    });

    let chat = attributes(spans.iter().find(|span| span.name.starts_with("chat")).unwrap());
    assert!(
        chat["gen_ai.response.id"].is_string() && chat["gen_ai.response.model"].is_string(),
        "{chat}"
    );
    assert!(chat["gen_ai.response.time_to_first_chunk"].as_f64().unwrap() >= 0.05);
}
