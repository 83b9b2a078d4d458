//! The loop, hooks, modes, permissions, limits and compaction, through the public API.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail their test by panicking")]

mod attempts;
mod clearing;
mod context;
mod ending;
mod hooks;
mod ledger;
mod limits;
mod marks;
mod modes;
mod order;
mod overflow;
mod permissions;
mod prefix;
mod properties;
mod read_back;
mod steering;
mod streaming;
mod support;
mod suspicion;
