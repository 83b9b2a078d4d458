//! `hames replay`: what a saved response decodes to.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use hames_protocol::{Dialect, ErrorKind, Part, Reply, StopReason, Usage, decode_response};
use serde::Serialize;
use serde_json::Value;

/// Print the events that responses saved with `curl -i` decode to, one JSON line each.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// anthropic, openai-chat, openai-responses, gemini or bedrock.
    #[arg(long)]
    dialect: Dialect,
    /// Print one line for each file: its text, thinking, calls, stop reason, usage and error.
    #[arg(long)]
    summary: bool,
    /// The saved responses.
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

/// Fails only if a file cannot be read. A reply that decodes to an error has been decoded.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = io::BufWriter::new(io::stdout());
    let mut code = ExitCode::SUCCESS;
    for file in &args.files {
        let mut events = match std::fs::read(file) {
            Ok(saved) => decode_response(args.dialect, saved),
            Err(error) => {
                eprintln!("cannot read {}: {error}", file.display());
                code = ExitCode::FAILURE;
                continue;
            }
        };
        if args.summary {
            writeln!(
                out,
                "{}",
                serde_json::to_string(&Summary::of(file, args.dialect, &events.await))?
            )?;
            continue;
        }
        while let Some(event) = events.next().await {
            writeln!(out, "{}", serde_json::to_string(&event)?)?;
        }
    }
    out.flush()?;
    Ok(code)
}

#[derive(Serialize)]
struct Summary<'a> {
    file: String,
    text: String,
    thinking: String,
    tool_calls: Vec<Call<'a>>,
    stop: StopReason,
    usage: Usage,
    error_kind: Option<ErrorKind>,
    error: Option<String>,
    /// Each cited URL once, or the title where there is none.
    citations: BTreeSet<&'a str>,
    provider_calls: usize,
    /// The types of generated media.
    media: Vec<&'a str>,
    response_id: Option<&'a str>,
    model: Option<&'a str>,
    context_tokens: Option<u64>,
}

#[derive(Serialize)]
struct Call<'a> {
    id: &'a str,
    name: &'a str,
    /// Arguments that are not JSON are shown as a string.
    input: Value,
}

impl<'a> Summary<'a> {
    fn of(file: &Path, dialect: Dialect, reply: &'a Reply) -> Self {
        let thinking = reply.message.parts().iter().filter_map(|part| match part {
            Part::Thinking { text, .. } if !text.is_empty() => Some(text.as_str()),
            _ => None,
        });
        let calls = reply.message.tool_calls().map(|call| Call {
            id: &call.id,
            name: &call.name,
            input: serde_json::from_str(&call.arguments)
                .unwrap_or_else(|_| (*call.arguments).into()),
        });
        // Responses gives summaries, each a paragraph. Other reasoning has its own line breaks.
        let separator = if dialect == Dialect::OpenAiResponses { "\n\n" } else { "" };
        Self {
            file: file.display().to_string(),
            text: reply.message.text(),
            thinking: thinking.collect::<Vec<_>>().join(separator),
            tool_calls: calls.collect(),
            stop: reply.stop.reason,
            usage: reply.stop.usage,
            error_kind: reply.stop.error.as_ref().map(|error| error.kind),
            error: reply.stop.error.as_ref().map(ToString::to_string),
            citations: reply
                .message
                .citations()
                .filter_map(|it| it.url.as_deref().or(it.title.as_deref()))
                .collect(),
            provider_calls: reply
                .message
                .parts()
                .iter()
                .filter(|part| matches!(part, Part::ProviderCall(_)))
                .count(),
            media: reply.message.media().map(|media| media.media_type()).collect(),
            response_id: reply.stop.response_id.as_deref(),
            model: reply.stop.model.as_deref(),
            context_tokens: reply.stop.prompt_tokens,
        }
    }
}
