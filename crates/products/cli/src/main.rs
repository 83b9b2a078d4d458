//! The `hames` command.

use std::process::ExitCode;

use clap::Parser;
use hames_cli::{check, inspect, models, replay, sessions};

/// Tools for those who run agents on Hames.
#[derive(Parser)]
#[command(name = "hames", version)]
enum Command {
    #[command(subcommand)]
    Sessions(sessions::Command),
    Inspect(inspect::Args),
    Check(check::Args),
    Replay(replay::Args),
    Models(models::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    hames_cli::exit_code(match Command::parse() {
        Command::Sessions(command) => sessions::run(command).await,
        Command::Inspect(args) => inspect::run(args).await,
        Command::Check(args) => check::run(args).await,
        Command::Replay(args) => replay::run(args).await,
        Command::Models(args) => models::run(&args),
    })
}
