//! Writes an adapter for a service that Hames does not know, and runs the conformance matrix on it.
//!
//! `cargo run --example custom_adapter`

mod acme;

use std::process::ExitCode;

use acme::{Chunk, Client, Line, MAX_PICTURE_BYTES, MAX_PICTURES, Prompt};
use hames_eval::matrix::{Matrix, Subject};
use hames_protocol::{
    Adapter, Capabilities, Content, Emitter, Error, ErrorKind, EventStream, Message, ModelInfo,
    Part, Request, Role, Settings, StopReason, ToolCall, Usage,
};

struct Acme(Client);

impl Adapter for Acme {
    fn stream(&self, request: Request) -> EventStream {
        match encode(&request) {
            // The stream handles cancelling, a reply that ends early, and the order of events.
            Ok(prompt) => EventStream::new(&request.cancel, self.0.complete(prompt), decode),
            Err(error) => EventStream::failed(error),
        }
    }

    fn info(&self) -> ModelInfo {
        let capabilities = Capabilities {
            max_images: MAX_PICTURES,
            max_request_bytes: MAX_PICTURE_BYTES,
            reasoning: false,
            ..Default::default()
        };
        ModelInfo { vendor: "acme".into(), model: "anvil-1".into(), capabilities }
    }
}

fn encode(request: &Request) -> Result<Prompt, Error> {
    let limit = request.settings.max_output_tokens;
    if request.settings != (Settings { max_output_tokens: limit, ..Settings::default() }) {
        let message = "Acme takes no setting but `max_output_tokens`";
        return Err(Error::new(ErrorKind::InvalidRequest, message));
    }
    let mut lines = Vec::new();
    for (index, message) in request.messages.iter().enumerate() {
        for part in message.parts() {
            match (message.role(), part) {
                (Role::User, Part::Text { text, .. }) => lines.push(Line::Human(text.clone())),
                (Role::Assistant, Part::Text { text, .. }) => lines.push(Line::Bot(text.clone())),
                (_, Part::Media(media)) => lines.push(Line::Picture(media.clone())),
                (_, Part::ToolCall(call)) => act(call, &request.messages[index + 1..], &mut lines),
                // Results travel with their calls, and reasoning is only for the provider that wrote it.
                _ => {}
            }
        }
    }
    check_pictures(&lines).map_err(|message| Error::new(ErrorKind::InvalidRequest, message))?;
    Ok(Prompt { preamble: request.system.to_string(), lines, tools: request.tools.to_vec(), limit })
}

/// A history may hold a call that never got its result.
fn act(call: &ToolCall, later: &[Message], lines: &mut Vec<Line>) {
    let result =
        later.iter().flat_map(Message::tool_results).find(|result| result.call_id == call.id);
    lines.push(Line::Action {
        tool: call.name.clone(),
        input: call.arguments.to_string(),
        outcome: result.map_or_else(|| "The call was interrupted.".into(), |result| result.text()),
    });
    for piece in result.into_iter().flat_map(|result| &result.content) {
        if let Content::Media(media) = piece {
            lines.push(Line::Picture(media.clone()));
        }
    }
}

fn check_pictures(lines: &[Line]) -> Result<(), String> {
    let (mut count, mut bytes) = (0, 0);
    for line in lines {
        let Line::Picture(media) = line else { continue };
        if !matches!(media.media_type(), "image/png" | "application/pdf") {
            return Err(format!("Acme takes PNG and PDF, not {}", media.media_type()));
        }
        (count, bytes) = (count + 1, bytes + media.base64().len() as u64);
    }
    if count > MAX_PICTURES || bytes > MAX_PICTURE_BYTES {
        return Err(format!(
            "Acme takes {MAX_PICTURES} pictures, of {MAX_PICTURE_BYTES} bytes in all"
        ));
    }
    Ok(())
}

fn decode(chunk: Chunk, out: &mut Emitter) {
    match chunk {
        Chunk::Words(text) => out.text(text),
        // Acme has no call ids, so the emitter makes them.
        Chunk::Action { tool, input } => out.call(ToolCall::new("", tool, input)),
        Chunk::Bill { fresh, reused, stored, said, pondered } => out.usage(Usage {
            cache_read_tokens: reused,
            cache_write_tokens: stored,
            reasoning_tokens: pondered,
            ..Usage::new(fresh + reused + stored, said + pondered)
        }),
        Chunk::Done("limit") => out.stop(StopReason::MaxTokens),
        Chunk::Done("declined") => out.stop(StopReason::Refusal),
        Chunk::Done(_) => out.stop(StopReason::EndTurn),
        Chunk::Failed { code, detail } => {
            let kind = match code {
                400 => ErrorKind::InvalidRequest,
                401 => ErrorKind::Auth,
                402 => ErrorKind::Quota,
                404 => ErrorKind::NotFound,
                413 => ErrorKind::ContextOverflow,
                429 => ErrorKind::RateLimit,
                503 => ErrorKind::Overloaded,
                _ => ErrorKind::Server,
            };
            out.fail(Error::new(kind, detail));
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let subject = Subject::scripted("acme", |model| Acme(Client::stand_in(model)))
        .skip("reasoning_replay", "Acme does not show its reasoning");
    let report = Matrix::new([subject]).run().await;
    println!("{report}");
    if report.is_green() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
