//! One reply of the model, from the kernel's events into AG-UI's.

use std::collections::BTreeMap;

use hames_protocol::Event as Model;
use serde::{Deserialize, Serialize};

use super::{
    content::Content,
    event::{Custom, Event, ResultMetadata, Role, TextMetadata},
    message::result_id,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Reply {
    /// The messages that are being written, by the index of their part.
    open: BTreeMap<usize, (String, Role)>,
    /// The ids of what has been shown of a reply that has not ended.
    shown: Vec<String>,
    /// Our ids of the calls that the provider runs, by the provider's.
    provider_calls: BTreeMap<String, String>,
}

impl Reply {
    pub(super) fn push(
        &mut self,
        event: Model,
        new_id: impl FnOnce() -> String,
        out: &mut Vec<Event>,
    ) {
        match event {
            Model::TextDelta { index, text: delta } => {
                let message_id = self.message(index, Role::Assistant, new_id, out);
                out.push(Event::TextMessageContent { message_id, delta });
            }
            Model::ThinkingDelta { index, text: delta } => {
                let message_id = self.message(index, Role::Reasoning, new_id, out);
                out.push(Event::ReasoningMessageContent { message_id, delta });
            }
            Model::TextEnd { index, .. } | Model::ThinkingEnd { index, .. } => {
                out.extend(self.open.remove(&index).into_iter().flat_map(end));
            }
            Model::Citation { citation, .. } => {
                out.push(Event::Custom(Custom::Citation(*citation)))
            }
            Model::Media { media, .. } => out.push(Event::Custom(Custom::File((&*media).into()))),
            Model::ProviderCall { call, .. } => {
                let id = new_id();
                out.extend(tool_call(&id, &call.name, call.arguments.to_string()));
                self.shown.extend([id.clone(), result_id(&id)]);
                self.provider_calls.insert(call.id, id);
            }
            Model::ProviderResult { result, .. } => {
                let metadata = ResultMetadata { failed: result.is_error, denied: false };
                let id = self.provider_calls.remove(&result.call_id);
                out.extend(id.map(|id| Event::ToolCallResult {
                    message_id: result_id(&id),
                    tool_call_id: id,
                    content: Content::Text(result.text),
                    metadata,
                }));
            }
            Model::Restart { .. } => self.discard(out),
            Model::Retrying { error, wait } => out.push(Event::Custom(Custom::Retry {
                message: error.to_string(),
                code: Some(error.kind.as_str().into()),
                wait_ms: wait.as_millis().try_into().unwrap_or(u64::MAX),
            })),
            Model::Stop(_) => self.keep(out),
            _ => {}
        }
    }

    /// The id of a part's message. It starts with its first delta, so that a part with no text shows nothing.
    fn message(
        &mut self,
        index: usize,
        role: Role,
        new_id: impl FnOnce() -> String,
        out: &mut Vec<Event>,
    ) -> String {
        let (id, _) = self.open.entry(index).or_insert_with(|| {
            let id = new_id();
            out.extend(start((id.clone(), role)));
            self.shown.push(id.clone());
            (id, role)
        });
        id.clone()
    }

    /// Ends the reply, and leaves it in view.
    pub(super) fn keep(&mut self, out: &mut Vec<Event>) {
        out.extend(std::mem::take(&mut self.open).into_values().flat_map(end));
        self.shown.clear();
    }

    /// Withdraws a reply that has not ended.
    pub(super) fn discard(&mut self, out: &mut Vec<Event>) {
        let message_ids = std::mem::take(&mut self.shown);
        self.keep(out);
        if !message_ids.is_empty() {
            self.provider_calls.clear();
            out.push(Event::Custom(Custom::Discard { message_ids }));
        }
    }

    /// The starts of the messages that are being written.
    pub(super) fn starts(&self) -> impl Iterator<Item = Event> {
        self.open.values().cloned().flat_map(start)
    }
}

fn start((message_id, role): (String, Role)) -> Vec<Event> {
    match role {
        Role::Reasoning => vec![
            Event::ReasoningStart { message_id: message_id.clone() },
            Event::ReasoningMessageStart { message_id, role },
        ],
        _ => vec![Event::TextMessageStart { message_id, role, metadata: TextMetadata::default() }],
    }
}

fn end((message_id, role): (String, Role)) -> Vec<Event> {
    match role {
        Role::Reasoning => vec![
            Event::ReasoningMessageEnd { message_id: message_id.clone() },
            Event::ReasoningEnd { message_id },
        ],
        _ => vec![Event::TextMessageEnd { message_id }],
    }
}

pub(super) fn tool_call(id: &str, name: &str, input: String) -> [Event; 3] {
    [
        Event::ToolCallStart { tool_call_id: id.into(), tool_call_name: name.into() },
        Event::ToolCallArgs { tool_call_id: id.into(), delta: input },
        Event::ToolCallEnd { tool_call_id: id.into() },
    ]
}
