//! `cargo xtask weak-model`: what structure does for a small model.

use std::{path::PathBuf, process::ExitCode};

/// Runs small tasks on the embedded model in three settings, and prints a table of what it got right.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A Hugging Face model or a folder.
    #[arg(long, default_value = "ibm-granite/granite-4.0-350m")]
    model: String,
    /// Tasks of your own, in the format of examples/weak_model/tasks.json.
    #[arg(long, value_name = "FILE")]
    tasks: Option<PathBuf>,
}

/// The work is an example's, so that it shares the quickstart's build and xtask compiles no tensor code.
pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..");
    let tasks = args.tasks.clone().unwrap_or_else(|| root.join("examples/weak_model/tasks.json"));
    let mut cargo = crate::cargo::command(env!("CARGO"));
    cargo.args(["run", "--example", "weak_model", "--manifest-path"]).arg(root.join("Cargo.toml"));
    let status = cargo.arg("--").arg(&args.model).arg(tasks).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
