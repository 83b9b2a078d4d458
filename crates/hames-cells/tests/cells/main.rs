//! Cells, through an agent with a scripted model.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod calls;
mod language;
mod limits;
mod protocol;
mod sandbox;
mod support;
