//! The worker on both databases. The PostgreSQL tests are ignored; `.ci/postgres` gives them a server.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
#[allow(dead_code)]
#[path = "../../../store/tests/store/place.rs"]
mod place;

mod busy;
mod commands;
mod following;
mod recovery;
mod support;
mod timers;
