use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{message::Message, messages::Messages, settings::Settings};

/// Everything that one model call needs. Clones share the history.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The system prompt; empty for none.
    pub system: Arc<str>,
    /// The conversation. Adapters repair whatever the target would refuse.
    pub messages: Messages,
    /// The tools on offer.
    pub tools: Arc<[ToolSpec]>,
    /// How to generate.
    pub settings: Settings,
    /// Requests with the same key are kept on the same prompt cache, where the provider takes such a hint.
    pub cache_key: Option<Arc<str>>,
    /// Cancelling it ends the reply promptly, with [`StopReason::Aborted`](crate::StopReason::Aborted).
    pub cancel: CancellationToken,
}

impl Request {
    /// A request for the next reply in a conversation, with default settings.
    pub fn new(messages: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        Self { messages: messages.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// A tool as the model sees it. Clones share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec(Arc<Spec>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Spec {
    name: String,
    description: String,
    schema: Value,
    #[cfg(feature = "http")]
    #[serde(skip)]
    encoded: [crate::memo::Memo<String>; crate::dialect::Dialect::ALL.len()],
}

impl ToolSpec {
    /// `schema` is a JSON Schema for the arguments. Adapters rewrite it to what the target accepts.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        Self(Arc::new(Spec {
            name: name.into(),
            description: description.into(),
            schema,
            #[cfg(feature = "http")]
            encoded: Default::default(),
        }))
    }

    /// Whether every provider takes `name`: a letter or `_`, then up to 63 letters, digits, `_` or `-`.
    pub const fn is_valid_name(name: &str) -> bool {
        // Constant, so that `#[tool]` can refuse a name at compile time.
        let [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] = name.as_bytes() else { return false };
        let mut rest = name.as_bytes();
        while let [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-', tail @ ..] = rest {
            rest = tail;
        }
        rest.is_empty() && name.len() <= 64
    }

    /// What the model calls it by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What it does and when to use it.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The JSON Schema of its arguments.
    pub fn schema(&self) -> &Value {
        &self.0.schema
    }

    /// Its JSON in `dialect`; `encode` runs only the first time.
    #[cfg(feature = "http")]
    pub(crate) fn encoded(
        &self,
        dialect: crate::dialect::Dialect,
        encode: impl FnOnce() -> String,
    ) -> &str {
        self.0.encoded[dialect as usize].get(encode)
    }
}
