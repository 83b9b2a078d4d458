//! A user's new project.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::{output, source::Workspace};

const HEAD: &str =
    "[workspace]\n[package]\nname = 'user'\nedition = '2024'\n[profile.dev]\ndebug = false";

pub(super) struct Project {
    folder: TempDir,
    /// Shared by all projects, so that a dependency is built once.
    target: PathBuf,
}

impl Project {
    pub(super) fn new(
        workspace: &Workspace,
        within: &Path,
        dependencies: &[&str],
        patch: &str,
    ) -> Result<Self> {
        let folder = tempfile::tempdir_in(within)?;
        let manifest = format!("{HEAD}\n[dependencies]\n{}\n{patch}", dependencies.join("\n"));
        fs::write(folder.path().join("Cargo.toml"), manifest)?;
        // Others' crates stay at the tested versions, so that the result depends only on this checkout.
        fs::copy(workspace.workspace_root.join("Cargo.lock"), folder.path().join("Cargo.lock"))?;
        fs::create_dir(folder.path().join("src"))?;
        fs::write(folder.path().join("src/main.rs"), "fn main() {}")?;
        Ok(Self { folder, target: workspace.scratch() })
    }

    pub(super) fn cargo(&self, arguments: &[&str]) -> Result<String> {
        let mut cargo = crate::cargo::command(env!("CARGO"));
        cargo.current_dir(&self.folder).args(arguments).env("CARGO_TARGET_DIR", &self.target);
        // With `HAMES_MODEL`, the quickstart would call a real model.
        output(cargo.env("CARGO_INCREMENTAL", "0").env_remove("HAMES_MODEL"))
    }

    /// Fails if it would compile one of `crates`.
    pub(super) fn lacks(self, crates: &[&str]) -> Result<Self> {
        let tree = self.cargo(&["tree", "--prefix", "none"])?;
        for name in tree.lines().filter_map(|line| line.split(' ').next()) {
            ensure!(!crates.contains(&name), "the project compiles `{name}`");
        }
        Ok(self)
    }

    /// Runs `program`, and fails unless its output has `expected`.
    pub(super) fn prints(self, program: &str, expected: &str) -> Result<()> {
        fs::write(self.folder.path().join("src/main.rs"), program)?;
        let printed = self.cargo(&["run"])?;
        ensure!(printed.contains(expected), "expected `{expected}` in:\n{printed}");
        Ok(())
    }
}
