//! A conversation's events, folded into its messages.

use std::collections::HashSet;

use super::{
    content::Content,
    event::{Custom, Event, Role},
    message::{Function, Message, MessageMetadata, ToolCall},
};

/// The messages that a client would have after a conversation's events, less those that were discarded or rewound.
#[derive(Clone, Debug, Default)]
pub struct History {
    messages: Vec<Message>,
    /// For each prompt that the session has, the place of its last message.
    prompts: Vec<usize>,
    /// The ids of all the calls that have been shown, so that a new one needs no search.
    calls: HashSet<String>,
}

impl History {
    /// Takes in the next event.
    pub fn push(&mut self, event: &Event) {
        match event {
            Event::RunStarted { input, .. } => {
                if let Some(place) = input.rewind().and_then(|id| self.place_of(id)) {
                    self.cut(place);
                }
                self.messages.extend_from_slice(&input.messages);
                self.prompts.extend((!input.messages.is_empty()).then(|| self.messages.len() - 1));
            }
            Event::TextMessageStart { message_id: id, role: Role::User, metadata } => {
                self.prompts.extend(metadata.prompt.then_some(self.messages.len()));
                let metadata = MessageMetadata { steering: !metadata.prompt, ..Default::default() };
                let content = Content::Text(String::new());
                self.messages.push(Message::User { id: id.clone(), content, metadata });
            }
            Event::TextMessageStart { message_id, .. } => {
                self.add_assistant(message_id, Some(String::new()), Vec::new());
            }
            Event::ReasoningMessageStart { message_id: id, .. } => {
                self.messages.push(Message::Reasoning { id: id.clone(), content: String::new() });
            }
            Event::TextMessageContent { message_id, delta }
            | Event::ReasoningMessageContent { message_id, delta } => {
                if let Some(
                    Message::User { content: Content::Text(text), .. }
                    | Message::Assistant { content: Some(text), .. }
                    | Message::Reasoning { content: text, .. },
                ) = self.find(message_id)
                {
                    text.push_str(delta);
                }
            }
            // As in the official client, a call is a message of its own, with the call's id.
            Event::ToolCallStart { tool_call_id: id, tool_call_name: name }
                if self.calls.insert(id.clone()) || self.place_since_prompt(id).is_none() =>
            {
                let function = Function { name: name.clone(), arguments: String::new() };
                self.add_assistant(id, None, vec![ToolCall { id: id.clone(), function }]);
            }
            Event::ToolCallArgs { tool_call_id, delta } => {
                if let Some(Message::Assistant { tool_calls, .. }) = self.find(tool_call_id) {
                    tool_calls.iter_mut().for_each(|it| it.function.arguments.clone_from(delta));
                }
            }
            Event::ToolCallResult { message_id, tool_call_id, content, metadata } => {
                self.messages.push(Message::Tool {
                    id: message_id.clone(),
                    tool_call_id: tool_call_id.clone(),
                    content: content.clone(),
                    error: metadata.failed.then(|| content.text()),
                    metadata: MessageMetadata { denied: metadata.denied, ..Default::default() },
                });
            }
            Event::Custom(custom) => self.push_custom(custom),
            _ => {}
        }
    }

    fn push_custom(&mut self, custom: &Custom) {
        match custom {
            Custom::Citation(citation) => self.annotate(|it| it.citations.push(citation.clone())),
            Custom::File(file) => self.annotate(|it| it.files.push(file.clone())),
            Custom::Discard { message_ids } => {
                for id in message_ids {
                    self.place_since_prompt(id).map(|place| self.messages.remove(place));
                }
            }
            Custom::Undelivered { message_id: Some(_), .. } => _ = self.prompts.pop(),
            Custom::Rewound { kept } => {
                self.cut(self.prompts.get(*kept).copied().unwrap_or(self.messages.len()));
            }
            _ => {}
        }
    }

    /// Drops the messages from `place` on.
    fn cut(&mut self, place: usize) {
        self.messages.truncate(place);
        self.prompts.retain(|prompt| *prompt < place);
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// How many of the session's prompts a rewind to the user's message `id` undoes. `None` if there is no such message,
    /// or it is steering.
    pub fn prompts_from(&self, id: &str) -> Option<usize> {
        let place = self.place_of(id)?;
        let is_prompt =
            matches!(&self.messages[place], Message::User { metadata, .. } if !metadata.steering);
        is_prompt.then(|| self.prompts.iter().filter(|prompt| **prompt >= place).count())
    }

    fn add_assistant(&mut self, id: &str, content: Option<String>, tool_calls: Vec<ToolCall>) {
        let metadata = MessageMetadata::default();
        self.messages.push(Message::Assistant { id: id.into(), content, tool_calls, metadata });
    }

    /// Changes the metadata of the assistant's last message, or of a new one if another message is last.
    fn annotate(&mut self, change: impl FnOnce(&mut MessageMetadata)) {
        if !matches!(self.messages.last(), Some(Message::Assistant { .. })) {
            self.add_assistant(&format!("part-{}", self.messages.len()), None, Vec::new());
        }
        if let Some(Message::Assistant { metadata, .. }) = self.messages.last_mut() {
            change(metadata);
        }
    }

    fn find(&mut self, id: &str) -> Option<&mut Message> {
        self.messages.iter_mut().rfind(|message| message.id() == id)
    }

    fn place_of(&self, id: &str) -> Option<usize> {
        self.messages.iter().rposition(|message| message.id() == id)
    }

    /// A search that may find nothing stops at the last prompt, so that a long history folds in linear time.
    fn place_since_prompt(&self, id: &str) -> Option<usize> {
        let start = self.prompts.last().copied().unwrap_or(0);
        Some(start + self.messages[start..].iter().rposition(|message| message.id() == id)?)
    }
}
