//! MCP servers, through an agent with a scripted model.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod config;
mod failures;
mod http;
mod listing;
mod permissions;
mod process;
mod reference;
mod results;
mod server;
mod support;
