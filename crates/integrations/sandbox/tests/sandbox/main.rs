//! Most of these need a kernel that can confine, with Bash and Python, so `.ci/code` runs them.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic)]

mod confinement;
mod endings;
mod git;
mod python;
mod refusals;
mod snapshot;
mod support;
mod workspace;
