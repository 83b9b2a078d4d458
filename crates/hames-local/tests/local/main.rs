//! The embedded model. All but the tests in `real` run on tiny networks that they make themselves.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod constraint;
mod downloads;
mod loading;
mod real;
mod replies;
mod sessions;
mod support;
