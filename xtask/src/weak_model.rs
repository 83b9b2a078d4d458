//! `cargo xtask weak-model`: what structure does for a small model.

use std::{
    path::PathBuf,
    process::{Command, ExitCode},
};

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
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--example", "weak_model", "--manifest-path"]).arg(root.join("Cargo.toml"));
    // Build scripts watch these, so inheriting xtask's own would rebuild the dependencies.
    let is_xtasks =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_xtasks)) {
        cargo.env_remove(name);
    }
    let status = cargo.arg("--").arg(&args.model).arg(tasks).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
