use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::message::{Part, Role, ToolPart, ToolState, UiMessage};
use crate::agui::{
    Answer, Approval, Content, ContentPart, Context, Message, MessageMetadata, Resume, RunInput,
    Tool, result_id,
};

/// What `DefaultChatTransport` posts. All but the first four fields come from the client's `body` option.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatRequest {
    id: String,
    messages: Vec<UiMessage>,
    trigger: Option<Trigger>,
    message_id: Option<String>,
    /// The tools that the front end runs, by name.
    tools: Option<BTreeMap<String, Tool>>,
    context: Option<Vec<Context>>,
    /// Amended inputs, by the id of their approval.
    edited_args: Option<BTreeMap<String, Value>>,
    #[serde(default)]
    state: Value,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Trigger {
    SubmitMessage,
    RegenerateMessage,
}

impl ChatRequest {
    /// The assistant's message that the reply is to continue, if the request ends with one.
    pub fn continued(&self) -> Option<&UiMessage> {
        self.messages.last().filter(|message| message.role == Role::Assistant)
    }

    /// The same request in AG-UI's terms. Regenerating a reply and editing a message are both a rewind.
    pub fn into_run_input(self, run_id: impl Into<String>) -> RunInput {
        let mut input = RunInput::new(self.id, run_id);
        input.tools =
            (self.tools.into_iter().flatten()).map(|(name, tool)| Tool { name, ..tool }).collect();
        (input.context, input.state) = (self.context.unwrap_or_default(), self.state);
        input.forwarded_props = self.rest.into();
        if let Some(last) = self.messages.last().filter(|last| last.role == Role::User)
            && (self.trigger == Some(Trigger::RegenerateMessage)
                || self.message_id.as_ref() == Some(&last.id))
        {
            input.set_rewind(&last.id);
        }

        let mut edits = self.edited_args.unwrap_or_default();
        for UiMessage { id, role, parts } in self.messages {
            match role {
                Role::System => {}
                Role::User => {
                    let parts = parts.into_iter().filter_map(users_part).collect();
                    input.messages.push(Message::user(id, Content::Parts(parts)));
                }
                Role::Assistant => {
                    let (content, tool_calls, metadata) = Default::default();
                    input.messages.push(Message::Assistant { id, content, tool_calls, metadata });
                    for part in parts {
                        let Part::Tool(call) = part else { continue };
                        add_answer(&mut input, call, &mut edits);
                    }
                }
            }
        }
        input
    }
}

fn users_part(part: Part) -> Option<ContentPart> {
    match part {
        Part::Text { text } => Some(ContentPart::Text { text }),
        Part::File(file) => Some(file.into()),
        _ => None,
    }
}

fn add_answer(input: &mut RunInput, call: ToolPart, edits: &mut BTreeMap<String, Value>) {
    let (text, error) = match call.state {
        ToolState::ApprovalResponded { approval } => {
            let payload = Approval {
                approved: approval.approved == Some(true),
                edited_args: edits.remove(&approval.id),
                reason: approval.reason,
                always: false,
            };
            let answer = Answer::Resolved { payload };
            return input.resume.push(Resume { interrupt_id: approval.id, answer });
        }
        ToolState::OutputAvailable { output: Value::String(text) } => (text, None),
        ToolState::OutputAvailable { output } => (output.to_string(), None),
        ToolState::OutputError { error_text } => (String::new(), Some(error_text)),
        _ => return,
    };
    input.messages.push(Message::Tool {
        id: result_id(&call.tool_call_id),
        tool_call_id: call.tool_call_id,
        content: Content::Text(text),
        error,
        metadata: MessageMetadata::default(),
    });
}
