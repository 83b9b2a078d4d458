//! `cargo xtask fleet`: starts the servers that an engine needs, and runs `xtask/fleet` against them.

use std::{path::Path, process::ExitCode};

use crate::cargo;

#[path = "../fleet/src/args.rs"]
mod args;

pub(crate) use args::Args;
use args::{Check, Engine};

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (is_temporal, is_timed) = (args.engine == Engine::Temporal, args.check == Check::Figures);
    let servers = [
        ("postgres", args.engine != Engine::Sqlite),
        ("pgbouncer", args.pgbouncer),
        ("temporal", is_temporal),
    ];
    let servers = servers.iter().filter(|(_, is_needed)| *is_needed);
    let mut command = cargo::command("env");
    command.args(is_timed.then_some("HAMES_TEST_FSYNC=on"));
    command.args(servers.map(|(name, _)| root.join(".ci").join(name)));
    command
        .args([env!("CARGO"), "run", "--package", "hames-fleet", "--manifest-path"])
        .arg(root.join("Cargo.toml"));
    command
        .args(is_temporal.then_some("--features=temporal"))
        .args(is_timed.then_some("--release"));
    let status = command.arg("--").args(std::env::args_os().skip(2)).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
