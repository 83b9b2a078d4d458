//! Checkers, scenarios and transcripts, on real runs.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod checkers;
mod runs;
mod scenarios;
mod transcripts;
