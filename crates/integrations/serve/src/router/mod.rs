//! The HTTP API.

mod agui_routes;
mod ai_sdk_routes;
mod api;
mod caller;
mod error;
mod feed;
mod held_mode;
mod index;
mod request;
mod restate;
mod service;
mod sse;
mod status;
mod submit;
mod thread_routes;

pub use api::{Api, MAX_BODY_BYTES};
pub use caller::Caller;
pub use error::ApiError;
pub use index::{ThreadInfo, ThreadQuery};
pub use request::{Request, worker};
