use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::usage::Counts;
use crate::codec::{text::Text, tolerant};

#[derive(Default, Deserialize)]
pub(super) struct Frame<'a> {
    #[serde(borrow, default)]
    pub(super) r#type: Cow<'a, str>,
    #[serde(default, deserialize_with = "tolerant::number")]
    pub(super) index: Option<u64>,
    pub(super) delta: Option<Delta>,
    pub(super) content_block: Option<&'a RawValue>,
    pub(super) message: Option<&'a RawValue>,
    pub(super) usage: Option<Box<Counts>>,
    pub(super) incomplete: Option<bool>,
    pub(super) error: Option<&'a RawValue>,
}

impl<'a> Frame<'a> {
    pub(super) fn parse(data: &'a str) -> serde_json::Result<Self> {
        Self::usual_delta(data).map_or_else(|| serde_json::from_str(data), Ok)
    }

    /// Nearly every frame is a delta in the envelope that Anthropic writes. Parsing only what is inside is a third faster.
    fn usual_delta(data: &str) -> Option<Self> {
        let rest = data.strip_prefix(r#"{"type":"content_block_delta","index":"#)?;
        let (index, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let delta = rest.strip_prefix(r#","delta":"#)?.strip_suffix('}')?;
        let (index, delta) = (Some(index.parse().ok()?), serde_json::from_str(delta).ok()?);
        Some(Self { r#type: "content_block_delta".into(), index, delta, ..Self::default() })
    }
}

/// Its rare members are boxed, because it is moved several times for each delta.
#[derive(Default, Deserialize)]
pub(super) struct Delta {
    pub(super) text: Option<Text>,
    pub(super) thinking: Option<Text>,
    pub(super) signature: Option<Box<Text>>,
    pub(super) partial_json: Option<Text>,
    /// A compaction's summary. Deltas that are not known yet may hold anything here.
    pub(super) content: Option<Box<Raw>>,
    pub(super) encrypted_content: Option<Box<Raw>>,
    pub(super) citation: Option<Box<Raw>>,
    pub(super) stop_details: Option<Box<Raw>>,
    pub(super) stop_reason: Option<Box<str>>,
}

/// Any JSON. A box of it is one word, where a box of `RawValue` is two.
#[derive(Deserialize)]
pub(super) struct Raw(pub(super) Box<RawValue>);

#[derive(Deserialize)]
pub(super) struct Message<'a> {
    #[serde(borrow)]
    pub(super) content: Option<Vec<&'a RawValue>>,
    pub(super) stop_reason: Option<Box<str>>,
    pub(super) usage: Option<Counts>,
    pub(super) id: Option<&'a RawValue>,
    pub(super) model: Option<&'a RawValue>,
    pub(super) stop_details: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub(super) struct Start<'a> {
    pub(super) text: Option<Text>,
    pub(super) thinking: Option<Text>,
    pub(super) signature: Option<Box<Text>>,
    #[serde(default, deserialize_with = "tolerant::id")]
    pub(super) id: Option<String>,
    pub(super) name: Option<String>,
    #[serde(default, deserialize_with = "tolerant::arguments")]
    pub(super) input: Option<Text>,
    #[serde(borrow)]
    pub(super) caller: Option<&'a RawValue>,
    pub(super) citations: Option<&'a RawValue>,
}
