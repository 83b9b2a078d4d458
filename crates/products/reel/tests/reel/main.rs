//! Tests that need ffmpeg are ignored; `.ci/run` runs them.
#![allow(clippy::unwrap_used, clippy::panic)]

mod agents;
mod command;
mod pictures;
