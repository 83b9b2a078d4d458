//! The two places that a user gets the crates from, each made from the files as they are now.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, anyhow, ensure};
use hames_protocol::reqwest::Url;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::command::output;

/// From `cargo metadata`.
#[derive(Deserialize)]
pub(super) struct Workspace {
    pub(super) workspace_root: PathBuf,
    target_directory: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
pub(super) struct Package {
    pub(super) name: String,
    pub(super) features: BTreeMap<String, IgnoredAny>,
    version: String,
    /// The registries that it is limited to: none, for `publish = false`.
    publish: Option<IgnoredAny>,
    description: Option<String>,
    rust_version: Option<String>,
}

/// The published crates, unpacked.
pub(super) struct Packages {
    /// By the crate's name.
    pub(super) folders: BTreeMap<String, PathBuf>,
    /// The TOML that puts them in the registry's place.
    pub(super) patch: String,
}

impl Workspace {
    pub(super) fn read(root: &Path) -> Result<Self> {
        let mut cargo = crate::cargo::command(env!("CARGO"));
        cargo.current_dir(root).args(["metadata", "--no-deps", "--format-version", "1"]);
        Ok(serde_json::from_str(&output(&mut cargo)?)?)
    }

    pub(super) fn published(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.publish.is_none())
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.target_directory.join("check-install")
    }

    /// Removes earlier builds of our own crates. `cargo install --git` would take another revision's for this one's.
    pub(super) fn clean(&self) -> Result<()> {
        let mut cargo = crate::cargo::command(env!("CARGO"));
        cargo.current_dir(&self.workspace_root).args(["clean", "--release"]);
        cargo.args(self.published().flat_map(|package| ["--package", &package.name]));
        output(cargo.arg("--target-dir").arg(self.scratch())).map(drop)
    }

    /// Commits the files to a repository of its own. Returns its URL.
    pub(super) fn commit(&self) -> Result<String> {
        let repository = self.scratch().join("hames.git");
        fs::create_dir_all(&repository)?;
        let git = |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.current_dir(&self.workspace_root).env_remove("GIT_INDEX_FILE");
            git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", &self.workspace_root);
            output(
                git.args(["-c", "user.name=xtask", "-c", "user.email=xtask@localhost"])
                    .args(arguments),
            )
        };
        git(&["init"])?;
        git(&["add", "--all"])?;
        git(&["commit", "--allow-empty", "--no-verify", "--no-gpg-sign", "--message=Snapshot"])?;
        let url =
            Url::from_file_path(&repository).map_err(|()| anyhow!("{repository:?} has no URL"))?;
        Ok(url.into())
    }

    /// Packages the published crates and unpacks them in `folder`.
    pub(super) fn package(&self, folder: &Path) -> Result<Packages> {
        let mut cargo = crate::cargo::command(env!("CARGO"));
        cargo.current_dir(&self.workspace_root).args(["package", "--allow-dirty", "--no-verify"]);
        cargo.args(self.published().flat_map(|package| ["--package", &package.name]));
        output(cargo.arg("--target-dir").arg(self.scratch()))?;

        let mut folders = BTreeMap::new();
        let mut patch = String::from("[patch.crates-io]\n");
        for Package { name, version, description, rust_version, .. } in self.published() {
            ensure!(description.is_some(), "{name} has no `description`");
            ensure!(rust_version.is_some(), "{name} has no `rust-version`");
            let archive = self.scratch().join(format!("package/{name}-{version}.crate"));
            output(Command::new("tar").current_dir(folder).arg("-xzf").arg(archive))?;
            let unpacked = folder.join(format!("{name}-{version}"));
            for file in ["LICENSE-APACHE", "LICENSE-MIT", "crates/README.md"] {
                let same = fs::read(unpacked.join(file.trim_start_matches("crates/"))).ok()
                    == Some(fs::read(self.workspace_root.join(file))?);
                ensure!(same, "the package of {name} lacks the workspace's {file}");
            }
            // A JSON string is also a TOML string.
            patch += &format!("{name}.path = {}\n", json!(unpacked));
            folders.insert(name.clone(), unpacked);
        }
        Ok(Packages { folders, patch })
    }
}
