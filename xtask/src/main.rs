//! Development tasks. Each lives in a module of its own.

mod replay;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for Hames.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Replay(replay::Args),
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    match Task::parse() {
        Task::Replay(args) => replay::run(args).await,
    }
}
