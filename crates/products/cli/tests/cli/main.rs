//! The `hames` command, run as a user would.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod check;
mod inspect;
mod models;
mod sessions;

use std::process::{Command, Stdio};

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hames"));
    command.args(arguments).env_clear().stdin(Stdio::null());
    command
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

/// What it printed, or what it complained of.
fn hames(arguments: &[&str]) -> Result<String, String> {
    let output = command(arguments).output().unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}
