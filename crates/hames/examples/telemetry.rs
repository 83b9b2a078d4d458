//! Exports a run's spans through `tracing-opentelemetry`, on a scripted model.
//!
//! To send them to a collector, put the exporter of `opentelemetry-otlp` in place of the one in memory.

use hames::{Child, prelude::*, sub_agent_tool, tool};
use hames_eval::{FauxAdapter, Turn};
use opentelemetry::{SpanId, trace::TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::json;
use tracing::Instrument;
use tracing_subscriber::prelude::*;

/// Current weather for a city.
#[tool(read_only)]
async fn weather(city: String) -> String {
    format!("4 °C and rain in {city}")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("example"));
    tracing_subscriber::registry().with(layer).try_init()?;

    let looks = [Turn::new().call("weather", json!({"city": "Oslo"})), "Cold and wet.".into()];
    let forecaster = Agent::builder(FauxAdapter::new(looks)).tool(weather).build()?;
    let asks = [Turn::new().call("forecaster", json!({"task": "Oslo"})), "Take a coat.".into()];
    let agent = Agent::builder(FauxAdapter::new(asks))
        .name("guide")
        .tool(sub_agent_tool(Child::new("forecaster", forecaster), "Knows the weather."))
        .build()?;

    let run = agent.run(&Session::new(), "Do I need a coat in Oslo?");
    run.finish().instrument(tracing::info_span!("request")).await.answer()?;

    let mut spans = exporter.get_finished_spans()?;
    spans.sort_by_key(|span| span.start_time);
    print(&spans, SpanId::INVALID, "");
    Ok(provider.shutdown()?)
}

fn print(spans: &[SpanData], parent: SpanId, indent: &str) {
    for span in spans.iter().filter(|span| span.parent_span_id == parent) {
        let usage = span.attributes.iter().filter(|it| it.key.as_str().starts_with("gen_ai.usage"));
        let usage: String = usage.map(|it| format!("  {}={}", it.key, it.value)).collect();
        println!("{indent}{}{usage}", span.name);
        print(spans, span.span_context.span_id(), &format!("{indent}  "));
    }
}
