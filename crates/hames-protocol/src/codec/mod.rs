//! The dialects: requests to bytes, and frames to events. Nothing here does I/O.

mod anthropic;
mod bedrock;
mod body;
mod chat;
mod checked;
mod classify;
mod decoder;
mod draft;
mod extra;
mod fit;
mod gemini;
mod history;
mod ids;
mod images;
mod json;
mod media;
mod openai;
mod provider_block;
mod readable;
mod responses;
mod schema;
mod target;
mod text;
mod tolerant;
mod turn;

pub(crate) use bedrock::EVENTS as BEDROCK_EVENTS;
pub(crate) use classify::{NO_REASON, classify, is_error, refuses_seal};
pub(crate) use decoder::{AnyDecoder, Decoder, Fault, Flow, is_foreign};
pub(crate) use fit::smaller_output_limit;
pub(crate) use ids::cache_key;
pub(crate) use target::{Encoded, Target, invalid};
