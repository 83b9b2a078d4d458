//! `cargo xtask check-install`: what a user gets who depends on these crates.

mod project;
mod source;

use std::{
    fs,
    path::Path,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, ensure};
use project::Project;

/// Builds and runs new projects outside the checkout: from a git URL, from the packaged crates, and on the lower
/// layers alone. Then checks each packaged crate with no features, and with each one alone.
#[derive(clap::Args)]
pub(crate) struct Args;

const TOKIO: &str = r#"tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#;

pub(crate) fn run() -> Result<ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent")?;
    let workspace = source::Workspace::read(root)?;
    let outside = tempfile::tempdir()?;
    let (git, patch) = (workspace.commit()?, workspace.package(outside.path())?);
    let project = |name: &str, dependencies: &[&str], patch: &str| {
        println!("{name}");
        Project::new(&workspace, outside.path(), dependencies, patch)
    };
    let program = |path| fs::read_to_string(root.join(path));

    let quickstart = program("examples/quickstart.rs")?;
    for (name, from, patch) in [("a git URL", &*git, ""), ("the packages", r#""*""#, &patch)] {
        let ours = format!("hames = {from}\nhames-eval = {from}");
        project(
            &format!("the quickstart, from {name}"),
            &[&ours, r#"serde_json = "1""#, TOKIO],
            patch,
        )?
        .prints(&quickstart, "The sum is 42.")?;
    }

    project("the protocol alone", &[r#"hames-protocol = "*""#, TOKIO], &patch)?
        .lacks(&["hames-kernel", "hames-tools"])?
        .prints(&program("xtask/install/protocol_alone.rs")?, "Hello.")?;

    let protocol = r#"hames-protocol = { version = "*", default-features = false }"#;
    let futures = r#"futures-util = { version = "0.3", default-features = false }"#;
    project(
        "the protocol and the kernel alone",
        &[r#"hames-kernel = "*""#, protocol, futures, TOKIO],
        &patch,
    )?
    .lacks(&["hames-tools", "http", "hyper", "reqwest", "rustls"])?
    .prints(&program("xtask/install/kernel_alone.rs")?, "Hello.")?;

    for library in workspace.libraries() {
        let each = library.features.keys().filter(|it| *it != "default").map(|it| vec![it]);
        for features in std::iter::once(Vec::new()).chain(each) {
            let name = &library.name;
            let alone = format!(
                r#"{name} = {{ version = "*", default-features = false, features = {features:?} }}"#
            );
            project(&format!("{name} with features {features:?}"), &[&alone], &patch)?
                .cargo(&["check"])?;
        }
    }
    println!("all passed");
    Ok(ExitCode::SUCCESS)
}

/// What `command` prints, if it succeeds.
fn output(command: &mut Command) -> Result<String> {
    let shown = format!("{command:?}");
    let output =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot start {shown}"))?;
    ensure!(
        output.status.success(),
        "{shown} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
