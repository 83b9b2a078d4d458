//! Serves agents to front ends, over [AG-UI](agui) and [the AI SDK's UI message stream](ai_sdk).
//!
//! With the default feature `router`, `Api` is an axum router on `hames-worker`. A request stores an input, a worker
//! runs it, and every stream is a translation of the worker's event log. So a run outlives its connection and its
//! replica, and any replica can follow, steer, stop or approve it.
//!
//! Without that feature the crate is the two translators, which do no I/O.

pub mod agui;
pub mod ai_sdk;
mod front_end;
#[cfg(feature = "router")]
mod router;

pub use front_end::front_end_tool;
#[cfg(feature = "router")]
pub use router::{Api, ApiError, Caller, MAX_BODY_BYTES, Request, ThreadInfo, ThreadQuery, worker};
