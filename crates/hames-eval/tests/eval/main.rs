//! The scripted model, the faux server and the matrix, through the public API.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod any_history;
mod faults;
mod matrix;
mod raw;
mod record;
mod recovery;
mod script;
mod server;
mod server_rules;
