use serde::Deserialize;
use serde_json::value::RawValue;

use crate::codec::{text::Text, tolerant};

/// Any event of a stream, or a whole reply. Its members tell which it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Frame<'a> {
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) content_block_index: Option<u64>,
    #[serde(borrow)]
    pub(super) delta: Option<Delta<'a>>,
    pub(super) start: Option<&'a RawValue>,
    pub(super) stop_reason: Option<Box<str>>,
    pub(super) usage: Option<Box<Counts>>,
    pub(super) output: Option<&'a RawValue>,
    /// Only a gateway sends this.
    pub(super) error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Delta<'a> {
    pub(super) text: Option<Text>,
    pub(super) tool_use: Option<Arguments>,
    pub(super) reasoning_content: Option<Box<Reasoning>>,
    #[serde(borrow)]
    pub(super) tool_result: Option<&'a RawValue>,
    pub(super) citation: Option<&'a RawValue>,
    pub(super) image: Option<Box<Image>>,
}

#[derive(Deserialize)]
pub(super) struct Arguments {
    pub(super) input: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reasoning {
    pub(super) text: Option<Text>,
    pub(super) signature: Option<Text>,
    pub(super) redacted_content: Option<String>,
    /// A reply that is not streamed has the text and the signature in here.
    pub(super) reasoning_text: Option<Box<Reasoning>>,
}

#[derive(Deserialize)]
pub(super) struct Output<'a> {
    #[serde(borrow)]
    pub(super) message: Message<'a>,
}

#[derive(Deserialize)]
pub(super) struct Message<'a> {
    #[serde(borrow, default)]
    pub(super) content: Vec<&'a RawValue>,
}

/// A whole block, or the start of a streamed one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Start {
    pub(super) text: Option<Text>,
    pub(super) reasoning_content: Option<Box<Reasoning>>,
    pub(super) tool_use: Option<ToolUse>,
    pub(super) tool_result: Option<ToolResult>,
    pub(super) citations_content: Option<Cited>,
    pub(super) image: Option<Box<Image>>,
}

/// An image that the model made. A stream has the format in the start, and the data in deltas.
#[derive(Deserialize)]
pub(super) struct Image {
    #[serde(default)]
    pub(super) format: String,
    #[serde(default)]
    pub(super) source: ImageSource,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ImageSource {
    pub(super) bytes: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolUse {
    #[serde(default, deserialize_with = "tolerant::id")]
    pub(super) tool_use_id: Option<String>,
    #[serde(default)]
    pub(super) name: String,
    pub(super) r#type: Option<String>,
    #[serde(default, deserialize_with = "tolerant::arguments")]
    pub(super) input: Option<Text>,
}

/// The result of a tool that Bedrock ran.
#[derive(Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolResult {
    pub(super) tool_use_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) r#type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) status: Option<String>,
    #[serde(default)]
    pub(super) content: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
pub(super) struct Cited {
    #[serde(default)]
    pub(super) content: Vec<CitedText>,
    #[serde(default)]
    pub(super) citations: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
pub(super) struct CitedText {
    pub(super) text: Option<Text>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Counts {
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) output_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) cache_read_input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) cache_write_input_tokens: Option<u64>,
}
