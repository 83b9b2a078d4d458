use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    codec::{
        decoder::{TokenDetails, include_reasoning, type_of},
        text::Text,
        tolerant,
    },
    usage::Usage,
};

#[derive(Deserialize)]
pub(super) struct Frame<'a> {
    #[serde(borrow, default)]
    pub(super) r#type: Cow<'a, str>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) output_index: Option<u64>,
    #[serde(borrow, default)]
    pub(super) item_id: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) summary_index: Option<u64>,
    pub(super) delta: Option<Text>,
    /// In a reply that was not streamed, this is the output format.
    pub(super) text: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "tolerant::arguments")]
    pub(super) arguments: Option<Text>,
    pub(super) item: Option<&'a RawValue>,
    pub(super) response: Option<&'a RawValue>,
    pub(super) annotation: Option<&'a RawValue>,
}

impl<'a> Frame<'a> {
    pub(super) fn item_id(&self) -> Option<&'a str> {
        self.item_id.map(|id| id.get().trim_matches('"'))
    }
}

#[derive(Deserialize)]
pub(super) struct Response<'a> {
    pub(super) status: Option<String>,
    #[serde(borrow)]
    pub(super) output: Option<Vec<&'a RawValue>>,
    pub(super) usage: Option<Counts>,
    pub(super) error: Option<&'a RawValue>,
    pub(super) id: Option<&'a RawValue>,
    pub(super) model: Option<&'a RawValue>,
    pub(super) incomplete_details: Option<Incomplete>,
}

#[derive(Deserialize)]
pub(super) struct Incomplete {
    pub(super) reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Message,
    Reasoning,
    FunctionCall,
    /// A server-side item. Its fields may have any shape.
    Other,
}

#[derive(Default, Deserialize)]
pub(super) struct Item {
    #[serde(default, deserialize_with = "tolerant::id")]
    pub(super) id: Option<String>,
    pub(super) status: Option<String>,
    pub(super) phase: Option<String>,
    #[serde(default, deserialize_with = "tolerant::id")]
    pub(super) call_id: Option<String>,
    pub(super) name: Option<String>,
    pub(super) namespace: Option<String>,
    #[serde(default, deserialize_with = "tolerant::arguments")]
    pub(super) arguments: Option<Text>,
    pub(super) content: Option<Vec<ContentPart>>,
    pub(super) summary: Option<Vec<ContentPart>>,
    pub(super) encrypted_content: Option<Text>,
}

impl Item {
    pub(super) fn parse(json: &RawValue) -> serde_json::Result<(Kind, Self)> {
        let kind = match &*type_of(json.get())? {
            "message" => Kind::Message,
            "reasoning" => Kind::Reasoning,
            "function_call" => Kind::FunctionCall,
            _ => return Ok((Kind::Other, Self::default())),
        };
        Ok((kind, tolerant::with_parts(json.get(), &["/content", "/summary"], &mut String::new())?))
    }
}

#[derive(Deserialize)]
pub(super) struct ContentPart {
    pub(super) text: Option<Text>,
    pub(super) refusal: Option<Text>,
    pub(super) annotations: Option<Box<RawValue>>,
}

/// The seal of a message or call: what must go back with it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Labels {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) phase: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) namespace: Option<String>,
    /// The id is refused without the reasoning that came before it.
    pub(super) after_reasoning: bool,
}

#[derive(Deserialize)]
pub(super) struct Counts {
    #[serde(default, deserialize_with = "tolerant::number")]
    input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    output_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    total_tokens: Option<u64>,
    input_tokens_details: Option<TokenDetails>,
    output_tokens_details: Option<TokenDetails>,
    #[serde(default, deserialize_with = "tolerant::dollars")]
    pub(super) cost: Option<f64>,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let input = counts.input_tokens_details.unwrap_or_default();
        let output = counts.output_tokens_details.unwrap_or_default();
        let mut usage = Self {
            input_tokens: counts.input_tokens.unwrap_or(0),
            output_tokens: counts.output_tokens.unwrap_or(0),
            cache_read_tokens: input.cached_tokens.unwrap_or(0),
            cache_write_tokens: input.cache_write_tokens.unwrap_or(0),
            reasoning_tokens: output.reasoning_tokens.unwrap_or(0),
            unknown: counts.input_tokens.is_none() || counts.output_tokens.is_none(),
        };
        include_reasoning(&mut usage, counts.total_tokens);
        usage
    }
}
