//! The event contract between a model and an agent.

mod adapter;
mod emitter;
mod error;
mod event;
mod media;
mod message;
mod reply;
mod request;
mod sealed;
mod stream;
mod usage;

pub use adapter::{Adapter, Capabilities, ModelInfo};
pub use emitter::Emitter;
pub use error::{Error, ErrorKind};
pub use event::{Event, Stop, StopReason};
pub use media::Media;
pub use message::{Content, Message, Part, Role, ToolCall, ToolResult};
pub use reply::{Reply, ReplyBuilder};
pub use request::{Effort, OutputSchema, Request, Settings, ToolChoice, ToolSpec};
pub use sealed::{Origin, Sealed};
pub use stream::EventStream;
pub use tokio_util::sync::CancellationToken;
pub use usage::Usage;
