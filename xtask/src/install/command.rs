//! Running programs, and reading what they print.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// Cargo in `folder`, building into `target`. Its release profile is unoptimised, to save time. The dev profile would
/// not do: the repository's differs from a package's, so the two would share no dependency.
pub(super) fn cargo(folder: &Path, target: &Path) -> Command {
    let mut cargo = crate::cargo::command(env!("CARGO"));
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", target).envs([
        ("CARGO_INCREMENTAL", "0"),
        ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1"),
        ("CARGO_PROFILE_RELEASE_LTO", "off"),
        ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"),
    ]);
    // With `HAMES_MODEL`, the quickstart would call a real model.
    cargo.env_remove("HAMES_MODEL");
    cargo
}

/// What `command` prints, if it succeeds.
pub(super) fn output(command: &mut Command) -> Result<String> {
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

pub(super) fn expect(text: &str, expected: &str) -> Result<()> {
    ensure!(text.contains(expected), "expected `{expected}` in:\n{text}");
    Ok(())
}
