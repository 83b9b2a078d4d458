use std::{fmt, sync::Arc};

use crate::{EventStream, Request};

/// A model, as the rest of Hames sees it.
pub trait Adapter: Send + Sync + 'static {
    /// Starts one reply. Failures arrive as the stream's [`Stop`](crate::Stop), never as a panic.
    ///
    /// Do no work until the stream is polled, and none after it is dropped.
    fn stream(&self, request: Request) -> EventStream;

    /// Which model this is and what it can take. The default is cautious.
    fn info(&self) -> ModelInfo {
        ModelInfo::default()
    }
}

impl<A: Adapter + ?Sized> Adapter for Arc<A> {
    fn stream(&self, request: Request) -> EventStream {
        (**self).stream(request)
    }

    fn info(&self) -> ModelInfo {
        (**self).info()
    }
}

impl<A: Adapter + ?Sized> Adapter for Box<A> {
    fn stream(&self, request: Request) -> EventStream {
        (**self).stream(request)
    }

    fn info(&self) -> ModelInfo {
        (**self).info()
    }
}

impl fmt::Debug for dyn Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.info();
        write!(f, "{}/{}", info.vendor, info.model)
    }
}

/// The name and limits of the model behind an [`Adapter`].
#[derive(Clone, Debug, PartialEq)]
pub struct ModelInfo {
    /// Who serves it, such as `anthropic`.
    pub vendor: Arc<str>,
    /// The vendor's id for it.
    pub model: Arc<str>,
    /// What it can take.
    pub capabilities: Capabilities,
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

/// What a model can take. The default describes a model that nothing is known about.
#[derive(Clone, Copy, Debug, PartialEq)]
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
        }
    }
}
