//! MCP servers, through an agent with a scripted model.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod config;
mod failures;
mod features;
mod http;
mod listing;
mod oauth;
mod permissions;
mod process;
mod raw;
mod recovery;
mod reference;
mod results;
mod server;
mod sloppy;
mod support;
