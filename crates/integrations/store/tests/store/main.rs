//! The store on both databases. The PostgreSQL tests are ignored; `.ci/postgres` gives them a server.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[macro_use]
mod place;

mod catalog;
mod contract;
mod opening;
mod outages;
mod released;
mod statuses;
