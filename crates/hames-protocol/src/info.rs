use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::price::Price;

/// The name and limits of the model behind an [`Adapter`](crate::Adapter).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    /// Who serves it, such as `anthropic`.
    pub vendor: Arc<str>,
    /// The vendor's id for it.
    pub model: Arc<str>,
    /// What it can take.
    pub capabilities: Capabilities,
}

impl ModelInfo {
    /// Whether both name the same model of the same vendor.
    pub fn is(&self, other: &Self) -> bool {
        (&self.vendor, &self.model) == (&other.vendor, &other.model)
    }
}

impl Default for ModelInfo {
    fn default() -> Self {
        Self {
            vendor: "custom".into(),
            model: "unknown".into(),
            capabilities: Capabilities::default(),
        }
    }
}

/// What a model can take. The default is cautious.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    /// Tokens of prompt and reply together. Defaults to 32,000.
    pub context_window: u64,
    /// The longest reply, in tokens. Defaults to 4,096.
    pub max_output_tokens: u64,
    /// The largest request body. Defaults to 20 MB.
    pub max_request_bytes: u64,
    /// The most images in one request. Defaults to 100.
    pub max_images: u64,
    /// Whether it reads images. If not, a note takes their place.
    pub vision: bool,
    /// Whether it takes a reasoning [`Effort`](crate::Effort).
    pub reasoning: bool,
    /// Whether it takes audio in a prompt. Off by default.
    pub audio: bool,
    /// Whether it takes video in a prompt. Off by default.
    pub video: bool,
    /// What it costs, if that is known.
    pub price: Option<Price>,
}

impl Capabilities {
    /// The `context_window` of a model whose window is not known. It is more than any request holds, so the request is
    /// sent, and the provider's error then gives the real figure.
    pub const UNKNOWN_WINDOW: u64 = 1 << 24;
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            context_window: 32_000,
            max_output_tokens: 4_096,
            max_request_bytes: 20_000_000,
            max_images: 100,
            vision: true,
            reasoning: true,
            audio: false,
            video: false,
            price: None,
        }
    }
}
