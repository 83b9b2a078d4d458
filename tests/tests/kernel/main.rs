//! The loop, hooks, modes, permissions, limits and compaction, through the public API.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail their test by panicking")]

mod attempts;
mod clearing;
mod context;
mod cost;
mod ending;
mod exclusion;
mod governing;
mod hooks;
mod ledger;
mod limits;
mod long_chats;
mod marks;
mod modes;
mod never_stuck;
mod order;
mod output;
mod overflow;
mod permissions;
mod prefix;
mod properties;
mod providers;
mod read_back;
mod refusals;
mod resuming;
mod steering;
mod streaming;
mod support;
