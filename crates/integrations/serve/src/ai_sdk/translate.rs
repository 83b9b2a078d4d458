//! One assistant's message, from AG-UI's events into chunks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    chunk::{Chunk, FinishReason, Spending},
    message::{FilePart, Part, ToolState, UiMessage, input, output, reply_id},
};
use crate::agui::{Custom, Event, Outcome, Role};

/// Translates the events of one assistant's message: a prompt's run, and the runs that answer its calls.
#[derive(Clone, Debug, Default)]
pub struct Translator {
    has_started: bool,
    /// The name and input of each call that the client has with no result. It throws on a result for any other.
    calls: BTreeMap<String, (String, Value)>,
    /// The calls whose approval the client has not answered.
    unanswered: BTreeSet<String>,
    /// The steering message that is arriving.
    steering: Option<(String, String)>,
}

impl Translator {
    /// For a run that goes on with `message`, which the client has.
    pub fn continuing(message: &UiMessage) -> Self {
        let mut translator = Self::default();
        for part in &message.parts {
            if let Part::Tool(call) = part
                && let ToolState::InputAvailable
                | ToolState::ApprovalRequested { .. }
                | ToolState::ApprovalResponded { .. } = call.state
            {
                let name = call.kind.strip_prefix("tool-").unwrap_or(&call.kind).into();
                translator.calls.insert(call.tool_call_id.clone(), (name, call.input.clone()));
            }
        }
        translator
    }

    /// What `event` is in chunks.
    pub fn push(&mut self, event: Event) -> Vec<Chunk> {
        let chunk = match event {
            Event::RunStarted { input, .. } if !std::mem::replace(&mut self.has_started, true) => {
                Chunk::Start { message_id: input.messages.last().map(|it| reply_id(it.id())) }
            }
            Event::RunFinished { .. } => return self.finish(event),
            Event::RunError { message, .. } => Chunk::Error { error_text: message },
            Event::StepStarted { .. } => Chunk::StartStep,
            Event::StepFinished { .. } => Chunk::FinishStep,
            Event::TextMessageStart { message_id, role: Role::User, .. } => {
                self.steering = Some((message_id, String::new()));
                return Vec::new();
            }
            Event::TextMessageStart { message_id: id, .. } => Chunk::TextStart { id },
            Event::TextMessageContent { message_id: id, delta } => match &mut self.steering {
                Some((_, text)) => {
                    text.push_str(&delta);
                    return Vec::new();
                }
                None => Chunk::TextDelta { id, delta },
            },
            Event::TextMessageEnd { message_id: id } => match self.steering.take() {
                Some((id, text)) => Chunk::SteeringMessage { id, parts: vec![Part::Text { text }] },
                None => Chunk::TextEnd { id },
            },
            Event::ReasoningMessageStart { message_id: id, .. } => Chunk::ReasoningStart { id },
            Event::ReasoningMessageContent { message_id: id, delta } => {
                Chunk::ReasoningDelta { id, delta }
            }
            Event::ReasoningMessageEnd { message_id: id } => Chunk::ReasoningEnd { id },
            Event::StateSnapshot { snapshot } => data("state", snapshot),
            Event::Custom(custom) => return Vec::from_iter(from_custom(custom)),
            event => return self.push_call(event),
        };
        vec![chunk]
    }

    /// As [`push`](Self::push), for an event of a run that a later run has continued: the message does not end there,
    /// and the front end is not asked to run a call again.
    pub fn replay(&mut self, event: Event) -> Vec<Chunk> {
        match event.ends_run() {
            true => self.ask_approvals(&event),
            false => self.push(event),
        }
    }

    fn push_call(&mut self, event: Event) -> Vec<Chunk> {
        match event {
            Event::ToolCallStart { tool_call_id, tool_call_name } => {
                self.calls.insert(tool_call_id, (tool_call_name, Value::Null));
                Vec::new()
            }
            Event::ToolCallArgs { tool_call_id, delta } => {
                self.calls.entry(tool_call_id.clone()).and_modify(|call| call.1 = input(&delta));
                Vec::from_iter(self.announce(&tool_call_id, true))
            }
            Event::ToolCallResult { tool_call_id, content, metadata, .. }
                if self.calls.remove(&tool_call_id).is_some() =>
            {
                let response = (self.unanswered.take(&tool_call_id)).map(|approval_id| {
                    Chunk::ToolApprovalResponse { approval_id, approved: !metadata.denied }
                });
                let result = match (metadata.denied, metadata.failed) {
                    (true, _) => Chunk::ToolOutputDenied { tool_call_id },
                    (_, true) => {
                        Chunk::ToolOutputError { tool_call_id, error_text: content.text() }
                    }
                    _ => Chunk::ToolOutputAvailable { tool_call_id, output: output(&content) },
                };
                response.into_iter().chain([result]).collect()
            }
            _ => Vec::new(),
        }
    }

    fn announce(&self, id: &str, provider_executed: bool) -> Option<Chunk> {
        let (tool_name, input) = self.calls.get(id)?.clone();
        Some(Chunk::ToolInputAvailable {
            tool_call_id: id.into(),
            tool_name,
            input,
            provider_executed,
        })
    }

    fn ask_approvals(&mut self, end: &Event) -> Vec<Chunk> {
        let asked = end.interrupts().iter().filter(|it| self.calls.contains_key(&it.tool_call_id));
        let requests = asked.map(|it| {
            self.unanswered.insert(it.id.clone());
            let (approval_id, tool_call_id) = (it.id.clone(), it.tool_call_id.clone());
            Chunk::ToolApprovalRequest { approval_id, tool_call_id }
        });
        requests.collect()
    }

    /// A front end's call is handed over only here, once the server is ready for its result.
    fn finish(&mut self, end: Event) -> Vec<Chunk> {
        let mut chunks = self.ask_approvals(&end);
        chunks.extend(end.front_end_calls().iter().filter_map(|id| self.announce(id, false)));
        let finish_reason =
            if chunks.is_empty() { FinishReason::Stop } else { FinishReason::ToolCalls };
        match end {
            Event::RunFinished { outcome: Outcome::Cancelled, .. } => return vec![Chunk::Abort],
            Event::RunFinished { usage, metadata, .. } => {
                let message_metadata =
                    Spending { usage: usage.first().copied(), cost: metadata.cost };
                chunks.push(Chunk::Finish { finish_reason, message_metadata });
            }
            _ => {}
        }
        chunks
    }
}

fn from_custom(custom: Custom) -> Option<Chunk> {
    match custom {
        Custom::Citation(citation) => Some(Chunk::Source(citation.into())),
        Custom::File(file) => FilePart::of(&file).map(Chunk::File),
        Custom::Discard { .. } => Some(Chunk::ResetStep),
        other => {
            let event = json!(other);
            Some(data(event["name"].as_str()?, event["value"].clone()))
        }
    }
}

fn data(name: &str, data: Value) -> Chunk {
    Chunk::Data { kind: format!("data-{name}"), data, transient: true }
}
