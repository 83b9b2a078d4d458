//! Development tasks. Each lives in a module of its own.

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for Hames.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    match Task::parse() {}
}
