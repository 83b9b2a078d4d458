use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    message::Message,
    messages::Messages,
    settings::Settings,
    size::{FRAMING_BYTES, Size},
};

/// Everything that one model call needs. Clones share the history.
///
/// # Any history can go to any model
///
/// The built-in adapters leave the messages as they are, and repair what they send:
///
/// | In the history | In the request |
/// |---|---|
/// | A call with no result | An error result |
/// | A result that answers no call of the reply before it | Left out |
/// | A repeated or illegal call id | A derived id, the same in every request |
/// | Arguments that are not a JSON object | `{"invalid_arguments": "..."}` |
/// | Blank text | Left out; a blank result reads `(no output)` |
/// | A reply that follows no user message, or ends the history | A short user message is added |
/// | A call that the provider began to run itself and never answered, once the user has spoken again | Left out |
/// | Two user messages in a row | One message, on `vllm`, `llamacpp`, `ollama` and `compatible` |
/// | A user message after results | A short reply between them, on `vllm`, `llamacpp` and `mistral` |
/// | Over 20 images for Claude, some over 2,000 pixels | A note for old large ones; for old ones of any size, if a new one is large |
/// | Reasoning and other `Sealed` data | Sent only to the dialect, endpoint and model that made it |
/// | Media in a result, where results are text only | A user message after the results |
/// | An image, for a model without `vision` | A note |
/// | Media in a result or an answered prompt, which the model does not take | A note that says why |
/// | A text file | Its text, for any model |
/// | An image that another model generated | A note |
/// | A file id | Sent only to the vendor that gave it |
///
/// A history that grows encodes to a request that grows byte for byte, apart from cache markers and the rows above that
/// change an earlier message. If a server says that roles must alternate, or that it has no encrypted reasoning or
/// summaries to give, the request is sent again to suit it, and so are that model's later ones.
///
/// If a provider refuses one of its own signatures, the request is sent again without its sealed data, and
/// [`Stop::refused_seals`](crate::Stop::refused_seals) says so. An agent journals that; in a loop of your own, call
/// [`Messages::remove_seals`].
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

impl Size {
    /// The estimate for a system prompt and tools.
    pub fn of_system(system: &str, tools: &[ToolSpec]) -> Self {
        let tools = tools.iter().map(|tool| {
            let schema = serde_json::to_vec(tool.schema()).map_or(0, |json| json.len());
            FRAMING_BYTES + tool.name().len() + tool.description().len() + schema
        });
        Self::text(system.len() + tools.sum::<usize>())
    }
}
