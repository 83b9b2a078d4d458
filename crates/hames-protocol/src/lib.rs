//! A typed, streaming LLM client, and the event contract between a model and an agent.
//!
//! An [`Adapter`] turns a [`Request`] into an [`EventStream`]. The stream has no error item: whatever happens, it
//! ends with one [`Stop`]. With the default `http` feature, `model` gives an adapter for any major provider.
//!
//! ```no_run
//! # #[cfg(feature = "http")]
//! # async fn ask() -> Result<(), Box<dyn std::error::Error>> {
//! use hames_protocol::{Adapter, Event, Request};
//!
//! let model = hames_protocol::model("anthropic/claude-sonnet-5-6")?;
//! let mut reply = model.stream(Request::new(["Why is the sky blue?"]));
//! while let Some(event) = reply.next().await {
//!     match event {
//!         Event::TextDelta { text, .. } => print!("{text}"),
//!         Event::Restart { error } => println!("\n[starting again after {error}]"),
//!         Event::Stop(stop) => println!("\n[{:?}, {} tokens]", stop.reason, stop.usage.total_tokens()),
//!         _ => {}
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod adapter;
mod ask;
mod case;
#[cfg(feature = "http")]
mod codec;
mod depth;
mod dialect;
mod digest;
mod emitter;
mod erase;
mod error;
mod event;
mod file;
mod filter;
#[doc(hidden)]
pub mod guard;
#[cfg(feature = "http")]
mod http;
mod info;
pub mod limits;
mod media;
#[cfg(feature = "http")]
mod memo;
mod message;
mod messages;
mod on_wake;
mod price;
mod provider_parts;
mod reply;
mod request;
mod retry;
pub mod run;
mod sealed;
#[doc(hidden)]
pub mod search;
mod settings;
mod size;
mod stop;
mod stream;
pub mod telemetry;
#[doc(hidden)]
pub mod terse;
mod usage;
#[cfg(feature = "http")]
mod vendor;

pub use adapter::Adapter;
pub use ask::{Ask, AskError};
/// AWS's credentials and their providers, for [`ModelBuilder::aws_credentials`].
#[cfg(feature = "bedrock")]
pub use aws_credential_types;
pub use case::same_but_for_case;
pub use depth::{MAX_DEPTH, is_too_deep};
pub use dialect::{Dialect, UnknownDialect};
pub use emitter::Emitter;
pub use error::{Error, ErrorKind};
pub use event::Event;
pub use file::FileError;
pub use filter::Filtered;
/// Google's token providers, for [`ModelBuilder::google_credentials`].
#[cfg(feature = "vertex")]
pub use gcp_auth;
#[cfg(feature = "http")]
pub use http::{
    ConfigError, HookError, HttpRequest, Model, ModelBuilder, REQUEST_ID_HEADERS, Secrets,
    decode_response, http_client, model,
};
pub use info::{Capabilities, ModelInfo};
pub use media::Media;
pub use message::{Content, Message, Part, Role, ToolCall, ToolResult};
pub use messages::Messages;
pub use price::{LongPrompt, Price};
pub use provider_parts::{Citation, ProviderCall, ProviderResult};
pub use reply::{Reply, ReplyBuilder};
pub use request::{Request, ToolSpec};
/// The HTTP client, whose types appear in [`ModelBuilder::http`] and [`HttpRequest`].
#[cfg(feature = "http")]
pub use reqwest;
pub use retry::{Fallback, Retry, RetryPolicy};
pub use sealed::{Origin, RefusedSeals, Sealed};
pub use settings::{
    CacheLifetime, Effort, OutputSchema, ProviderTool, ServiceTier, Settings, ToolChoice, WebAccess,
};
pub use size::Size;
pub use stop::{Attempt, Charge, Details, Stop, StopReason};
pub use stream::EventStream;
pub use tokio_util::sync::CancellationToken;
pub use usage::Usage;
#[cfg(feature = "http")]
pub use vendor::{
    CacheHint, ProviderToolSupport, Quirks, ReasoningControl, ToolChoiceSupport, Vendor,
};
