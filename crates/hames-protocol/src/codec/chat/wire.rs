//! What a chunk may hold. Servers send `null` for anything.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::details::Piece;
use crate::{
    codec::{
        decoder::{First, Indexed, TokenDetails, include_reasoning},
        text::Text,
        tolerant,
    },
    usage::Usage,
};

#[derive(Deserialize)]
pub(super) struct Chunk<'a> {
    #[serde(borrow)]
    pub(super) choices: Option<First<Choice<'a>>>,
    pub(super) usage: Option<Box<Counts>>,
    pub(super) x_groq: Option<Groq>,
    pub(super) citations: Option<&'a RawValue>,
    pub(super) error: Option<&'a RawValue>,
}

/// What every chunk repeats.
#[derive(Deserialize)]
pub(super) struct Identity<'a> {
    #[serde(borrow)]
    pub(super) id: Option<&'a RawValue>,
    pub(super) model: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Groq {
    pub(super) usage: Option<Box<Counts>>,
}

#[derive(Deserialize)]
pub(super) struct Choice<'a> {
    #[serde(default, deserialize_with = "tolerant::number")]
    index: Option<u64>,
    #[serde(borrow)]
    pub(super) delta: Option<Box<Delta<'a>>>,
    pub(super) message: Option<&'a RawValue>,
    pub(super) finish_reason: Option<Box<str>>,
    pub(super) native_finish_reason: Option<Box<str>>,
    pub(super) usage: Option<Box<Counts>>,
    pub(super) error: Option<&'a RawValue>,
}

impl Indexed for Choice<'_> {
    fn index(&self) -> Option<u64> {
        self.index
    }
}

#[derive(Deserialize)]
pub(super) struct Delta<'a> {
    pub(super) content: Option<Content>,
    pub(super) refusal: Option<Text>,
    /// Text, or an object that holds it.
    pub(super) reasoning: Option<&'a RawValue>,
    pub(super) reasoning_text: Option<&'a RawValue>,
    pub(super) thinking: Option<&'a RawValue>,
    pub(super) thinking_content: Option<&'a RawValue>,
    pub(super) thinking_blocks: Option<&'a RawValue>,
    pub(super) annotations: Option<&'a RawValue>,
    pub(super) images: Option<&'a RawValue>,
    pub(super) executed_tools: Option<&'a RawValue>,
    pub(super) reasoning_content: Option<Text>,
    #[serde(borrow)]
    pub(super) reasoning_details: Option<Vec<Piece<'a>>>,
    pub(super) tool_calls: Option<Vec<CallDelta<'a>>>,
    /// The form that came before `tool_calls`.
    pub(super) function_call: Option<Box<Function>>,
}

#[derive(Default, Deserialize)]
pub(super) struct CallDelta<'a> {
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) index: Option<i64>,
    #[serde(default, deserialize_with = "tolerant::id")]
    pub(super) id: Option<String>,
    pub(super) function: Option<Function>,
    /// A call that is not a function's.
    #[serde(borrow)]
    pub(super) custom: Option<&'a RawValue>,
    pub(super) extra_content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub(super) struct Function {
    pub(super) name: Option<String>,
    #[serde(default, deserialize_with = "tolerant::arguments")]
    pub(super) arguments: Option<Text>,
}

impl Function {
    pub(super) fn is_named(&self) -> bool {
        self.name.as_ref().is_some_and(|name| !name.is_empty())
    }
}

pub(super) enum Content {
    Text(Text),
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize)]
pub(super) struct ContentPart {
    pub(super) text: Option<Text>,
    #[serde(alias = "summary")]
    pub(super) thinking: Option<Content>,
    pub(super) r#type: Option<String>,
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Content;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of parts")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Content, E> {
                Ok(Content::Text(bytes.into()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Content, A::Error> {
                let list = serde::de::value::SeqAccessDeserializer::new(list);
                Vec::deserialize(list).map(Content::Parts)
            }
        }

        deserializer.deserialize_bytes(Either)
    }
}

#[derive(Deserialize)]
pub(super) struct Counts {
    #[serde(default, deserialize_with = "tolerant::number")]
    prompt_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    completion_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<TokenDetails>,
    completion_tokens_details: Option<TokenDetails>,
    #[serde(default, deserialize_with = "tolerant::number")]
    prompt_cache_hit_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    cached_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    cache_read_input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    reasoning_tokens: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::dollars")]
    pub(super) cost: Option<f64>,
    /// The upstream provider bills the user's own key, so `cost` is only the router's fee.
    pub(super) is_byok: Option<bool>,
}

impl Counts {
    /// `None` for the zeros that some servers send until they know better.
    pub(super) fn usage(&self) -> Option<Usage> {
        let any =
            |counts: &[Option<u64>]| counts.iter().flatten().copied().find(|&n| n > 0).unwrap_or(0);
        let prompt = self.prompt_tokens_details.unwrap_or_default();
        let completion = self.completion_tokens_details.unwrap_or_default();
        let mut usage = Usage {
            input_tokens: self.prompt_tokens.unwrap_or(0),
            output_tokens: self.completion_tokens.unwrap_or(0),
            cache_read_tokens: any(&[
                prompt.cached_tokens,
                self.prompt_cache_hit_tokens,
                self.cached_tokens,
                self.cache_read_input_tokens,
            ]),
            cache_write_tokens: any(&[prompt.cache_write_tokens, self.cache_creation_input_tokens]),
            reasoning_tokens: any(&[completion.reasoning_tokens, self.reasoning_tokens]),
            unknown: self.prompt_tokens.is_none() || self.completion_tokens.is_none(),
        };
        include_reasoning(&mut usage, self.total_tokens);
        (usage.total_tokens() > 0).then_some(usage)
    }
}
