//! The benchmark's jobs on genai, which has no agent loop, so this adds the least that will do.

#[path = "../../../driver/src/contract.rs"]
mod contract;
#[path = "../../../bench/src/plain_tools.rs"]
mod plain_tools;

use contract::{Ending, Failure, INSTRUCTIONS, Job, Log, RunReport};
use futures::StreamExt;
use genai::{
    Client, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, Tool, ToolResponse},
    resolver::{AuthData, Endpoint, ServiceTargetResolver},
};

fn main() -> Result<(), Failure> {
    contract::drive(client, async |client, job| {
        let (log, mut report) = (Log::default(), RunReport::default());
        if let Err(error) = run(client, job, &log, &mut report).await {
            report.fail(error);
        }
        vec![RunReport { executed: log.take(), ..report }]
    })
}

fn client(job: &Job) -> Result<Client, Failure> {
    let kind =
        if job.dialect == "anthropic" { AdapterKind::Anthropic } else { AdapterKind::OpenAI };
    let endpoint = Endpoint::from_owned(job.url("/v1/"));
    let resolver = ServiceTargetResolver::from_resolver_fn(move |target: ServiceTarget| {
        let model = ModelIden::new(kind, target.model.model_name);
        Ok(ServiceTarget {
            endpoint: endpoint.clone(),
            auth: AuthData::from_single("driver-key"),
            model,
        })
    });
    Ok(Client::builder().with_service_target_resolver(resolver).build()?)
}

async fn run(client: &Client, job: &Job, log: &Log, report: &mut RunReport) -> Result<(), Failure> {
    let tools = plain_tools::specs()
        .map(|(name, about, schema)| Tool::new(name).with_description(about).with_schema(schema));
    let mut request = ChatRequest::new(vec![ChatMessage::user(&job.prompt)])
        .with_system(INSTRUCTIONS)
        .with_tools(tools);
    let options = ChatOptions::default().with_capture_tool_calls(true).with_capture_content(true);
    for _ in 0..job.max_turns() {
        let mut stream = client
            .exec_chat_stream(job.model.as_str(), request.clone(), Some(&options))
            .await?
            .stream;
        let mut content = None;
        while let Some(event) = stream.next().await {
            match event? {
                ChatStreamEvent::Chunk(chunk) if !chunk.content.is_empty() => {
                    report.count(&chunk.content)
                }
                ChatStreamEvent::End(end) => content = end.captured_content,
                _ => {}
            }
        }
        let content = content.ok_or("the reply had no content")?;
        let calls = content.tool_calls().into_iter();
        let results: Vec<_> = calls
            .map(|call| {
                ToolResponse::new(
                    &call.call_id,
                    plain_tools::run(&call.fn_name, &call.fn_arguments, log),
                )
            })
            .collect();
        if results.is_empty() {
            report.set_text(content.texts());
            return Ok(());
        }
        request = request.append_message(ChatMessage::assistant(content)).append_messages(results);
    }
    report.outcome = Ending::MaxTurns;
    Ok(())
}
