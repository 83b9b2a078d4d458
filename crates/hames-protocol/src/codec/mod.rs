//! The dialects: requests to bytes, and frames to events. Nothing here does I/O.

mod anthropic;
mod bedrock;
mod body;
mod chat;
mod classify;
mod decoder;
mod gemini;
mod history;
mod ids;
mod images;
mod json;
mod media;
mod provider_block;
mod responses;
mod schema;
mod target;
mod text;
mod tolerant;
mod turn;

pub(crate) use bedrock::EVENTS as BEDROCK_EVENTS;
pub(crate) use classify::{NO_REASON, classify, is_error, needs_alternation, refuses_seal};
pub(crate) use decoder::{AnyDecoder, Decoder, Fault, Flow, is_foreign};
pub(crate) use ids::cache_key;
pub(crate) use target::{Target, invalid};
