//! A user's new project.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::{
    command::{cargo, expect, output},
    source::Workspace,
};

const HEAD: &str = "[workspace]\n[package]\nname = 'user'\nedition = '2024'";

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

    fn cargo(&self, arguments: &[&str]) -> Result<String> {
        output(cargo(self.folder.path(), &self.target).args(arguments))
    }

    pub(super) fn check(self) -> Result<()> {
        self.cargo(&["check", "--release"]).map(drop)
    }

    /// Fails if it would compile a crate whose name starts with one of `prefixes`.
    pub(super) fn lacks(self, prefixes: &[&str]) -> Result<Self> {
        for line in self.cargo(&["tree", "--prefix", "none"])?.lines() {
            ensure!(!prefixes.iter().any(|it| line.starts_with(it)), "the project compiles {line}");
        }
        Ok(self)
    }

    /// Runs `program`, and fails unless its output has `expected`.
    pub(super) fn prints(self, program: &str, expected: &str) -> Result<()> {
        fs::write(self.folder.path().join("src/main.rs"), program)?;
        expect(&self.cargo(&["run", "--release"])?, expected)
    }
}
