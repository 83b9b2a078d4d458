//! The API over HTTP. `../web` has the tests with the protocols' own clients.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod erasure;
mod idle;
mod inputs;
mod messages;
mod modes;
mod rewinds;
mod steering;
mod support;
mod threads;
