use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::usage::Usage;

/// What the runs of one prompt have taken of their [`Limits`](super::Limits), children included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// Tokens, estimated where they went unreported.
    pub tokens: u64,
    /// US dollars. `None` if a price was unknown.
    pub cost: Option<f64>,
    /// Tool calls started.
    pub tool_calls: u64,
    /// Milliseconds of running. The time between runs is not counted.
    pub time_ms: u64,
}

/// What one model used for a reply. They are listed only if a model other than the requested one took part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelUsage {
    /// The model's id.
    pub model: Arc<str>,
    /// Its tokens.
    pub usage: Usage,
}
