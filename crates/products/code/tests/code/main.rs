//! These run the program itself, against a scripted model on loopback. `.ci/code` runs the ignored ones.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic)]

mod commands;
mod editors;
mod files;
mod fixing;
mod sessions;
mod support;
mod trust;
