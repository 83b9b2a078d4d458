//! Amazon Bedrock's Converse.

mod family;
mod head;
mod read;
mod turns;
mod wire;

pub(super) use family::takes_cache_points;
pub(super) use head::head;
pub(super) use read::Reader;
pub(super) use turns::Turns;

/// The block that asks for everything before it to be cached, with the comma that joins it to a list.
pub(super) const CACHE_POINT: &str = r#",{"cachePoint":{"type":"default"}}"#;
pub(super) const LONG_CACHE_POINT: &str = r#",{"cachePoint":{"type":"default","ttl":"1h"}}"#;

/// The types of event that are read.
pub(crate) const EVENTS: [&str; 5] =
    ["contentBlockDelta", "contentBlockStart", "contentBlockStop", "messageStop", "metadata"];
