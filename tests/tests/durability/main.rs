//! Sessions outlive their processes. The PostgreSQL tests are ignored; `.ci/postgres` gives them a server.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod amending;
mod checkpoints;
mod deliveries;
mod failing;
mod fixture;
mod forks;
mod format;
mod growth;
mod handles;
mod interruptions;
mod leases;
mod pauses;
mod processes;
mod recovery;
mod retraction;
mod shop;
mod stores;
mod sweep;
mod worker;
