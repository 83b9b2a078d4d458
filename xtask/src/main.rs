//! Development tasks. Each lives in a module of its own.

mod bench;
mod cargo;
mod fleet;
mod install;
mod matrix;
mod models;
mod soak;
mod sweep;
mod weak_model;

use std::process::ExitCode;

use clap::Parser;
use hames_cli::{inspect, replay};

/// Development tasks for Hames.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Args),
    CheckInstall(install::Args),
    Fleet(fleet::Args),
    Inspect(inspect::Args),
    Matrix(matrix::Args),
    Models(models::Args),
    Replay(replay::Args),
    Soak(soak::Args),
    Sweep(sweep::Args),
    WeakModel(weak_model::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    hames_cli::exit_code(match Task::parse() {
        Task::Bench(args) => bench::run(&args),
        Task::CheckInstall(install::Args) => install::run().await,
        Task::Fleet(args) => fleet::run(&args),
        Task::Inspect(args) => inspect::run(args).await,
        Task::Matrix(args) => matrix::run(args).await,
        Task::Models(args) => models::run(&args),
        Task::Replay(args) => replay::run(args).await,
        Task::Soak(args) => soak::run(args).await,
        Task::Sweep(args) => sweep::run(args).await,
        Task::WeakModel(args) => weak_model::run(&args),
    })
}
