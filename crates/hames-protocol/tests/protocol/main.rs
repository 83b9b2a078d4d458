//! The protocol crate, through its public API.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "test support fails loudly"
)]

mod bedrock;
mod catalogue;
mod config;
mod conversation;
mod decoding;
mod deviations;
mod emitter;
mod errors;
mod filter;
mod history;
mod http2;
mod limits;
mod properties;
mod replies;
mod retry;
mod schemas;
mod server;
mod settings;
mod snapshots;
mod support;
mod transport;
