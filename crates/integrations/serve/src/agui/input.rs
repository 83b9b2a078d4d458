use hames_protocol::{Part, Role};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{content::InvalidContent, message::Message};

/// AG-UI's `RunAgentInput`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunInput {
    /// The conversation.
    pub thread_id: String,
    /// The client's name for this run.
    pub run_id: String,
    /// The version of AG-UI that the client speaks, if it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<String>,
    /// The conversation as the client has it.
    pub messages: Vec<Message>,
    /// The tools that the front end runs.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Tool>,
    /// What the front end tells the model.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<Context>,
    /// The answers to the last run's interrupts.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub resume: Vec<Resume>,
    /// The front end's state, of any shape.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub state: Value,
    /// Whatever else the front end sends.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub forwarded_props: Value,
}

/// Clients in other languages write `null` for a field that they leave out.
fn or_default<'de, D, T>(field: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(field)?.unwrap_or_default())
}

impl RunInput {
    /// A request that says nothing.
    pub fn new(thread_id: impl Into<String>, run_id: impl Into<String>) -> Self {
        Self { thread_id: thread_id.into(), run_id: run_id.into(), ..Self::default() }
    }

    /// The user's messages that nothing in `messages` replies to.
    pub fn unanswered(&self) -> impl Iterator<Item = &Message> {
        let is_reply = |it: &Message| !matches!(it, Message::User { .. } | Message::Other);
        let last = self.messages.rsplit(is_reply).next().unwrap_or_default();
        last.iter().filter(|it| matches!(it, Message::User { .. }))
    }

    /// The [`unanswered`](Self::unanswered) messages as one prompt, files first. `None` if they say nothing.
    pub fn prompt(&self) -> Result<Option<hames_protocol::Message>, InvalidContent> {
        let (mut texts, mut parts) = (Vec::new(), Vec::new());
        for message in self.unanswered() {
            let Message::User { content, .. } = message else { continue };
            for part in content.to_kernel()? {
                match part {
                    Part::Text { text, .. } => texts.push(text),
                    file => parts.push(file),
                }
            }
        }
        parts.extend((!texts.is_empty()).then(|| Part::text(texts.join("\n\n"))));
        Ok((!parts.is_empty()).then(|| hames_protocol::Message::new(Role::User, parts)))
    }

    /// `state.mode`: the mode that the front end holds.
    pub fn mode(&self) -> Option<&str> {
        self.state["mode"].as_str()
    }

    /// `forwardedProps.rewind`: the id of the user's message that this request replaces, with all that followed it.
    pub fn rewind(&self) -> Option<&str> {
        self.forwarded_props["rewind"].as_str()
    }

    /// Sets what [`rewind`](Self::rewind) returns.
    pub fn set_rewind(&mut self, message_id: &str) {
        set(&mut self.forwarded_props, "rewind", message_id.into());
    }
}

/// Sets a field of `object`, which becomes an object if it is none.
pub(super) fn set(object: &mut Value, name: &str, value: Value) {
    if !object.is_object() {
        *object = Value::Null;
    }
    object[name] = value;
}

/// A tool that the front end runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// What the model calls it by.
    #[serde(default)]
    pub name: String,
    /// What it does.
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of its input.
    #[serde(default, alias = "inputSchema")]
    pub parameters: Option<Value>,
}

/// Something that the front end tells the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    /// What it is.
    pub description: String,
    /// The text.
    pub value: String,
}

/// The answer to one interrupt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// The interrupt's id, which is that of its call.
    pub interrupt_id: String,
    /// What the user chose.
    #[serde(flatten)]
    pub answer: Answer,
}

impl Resume {
    /// The payload, if it lets the call run.
    pub fn granted(&self) -> Option<&Approval> {
        match &self.answer {
            Answer::Resolved { payload } => payload.approved.then_some(payload),
            Answer::Cancelled => None,
        }
    }
}

/// The `status` of a [`Resume`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Answer {
    /// The user chose.
    Resolved {
        /// The choice.
        payload: Approval,
    },
    /// The user went on without choosing, which denies the call.
    Cancelled,
}

/// The payload that answers an interrupt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    /// Whether the call may run.
    pub approved: bool,
    /// The input to run with, in place of the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edited_args: Option<Value>,
    /// What the model is told of a denial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The user wants no more questions about this tool. It is for the agent's factory to act on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
}
