//! The one HTTP adapter that drives every dialect.

mod builder;
mod client;
mod cloud;
mod discover;
mod endpoint;
mod event_stream;
mod exchange;
mod framing;
mod model;
mod resend;
mod response;
mod saved;
mod secrets;
mod silence;

pub use builder::{ConfigError, ModelBuilder};
pub use client::http_client;
pub use model::{HookError, HttpRequest, Model, model};
pub use response::REQUEST_ID_HEADERS;
pub use saved::decode_response;
pub use secrets::Secrets;
