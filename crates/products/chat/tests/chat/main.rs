//! The chat over HTTP. `.ci/chat` runs the ignored tests, and those in `../web`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod approvals;
mod auth;
mod knowledge;
mod load;
mod released;
mod replicas;
mod runs;
mod support;
