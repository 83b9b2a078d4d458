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

use super::output;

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

impl Workspace {
    pub(super) fn read(root: &Path) -> Result<Self> {
        let mut cargo = crate::cargo::command(env!("CARGO"));
        cargo.current_dir(root).args(["metadata", "--no-deps", "--format-version", "1"]);
        Ok(serde_json::from_str(&output(&mut cargo)?)?)
    }

    /// The crates that are published.
    pub(super) fn libraries(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.publish.is_none())
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.target_directory.join("check-install")
    }

    /// Commits the files to a repository of its own. Returns the source of a dependency on that, in TOML.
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
        Ok(format!(r#"{{ git = "{url}" }}"#))
    }

    /// Packages the libraries and unpacks them in `folder`. Returns the TOML that puts them in the registry's place.
    pub(super) fn package(&self, folder: &Path) -> Result<String> {
        let mut cargo = crate::cargo::command(env!("CARGO"));
        cargo.current_dir(&self.workspace_root).args(["package", "--allow-dirty", "--no-verify"]);
        cargo.args(self.libraries().flat_map(|library| ["--package", &library.name]));
        output(cargo.arg("--target-dir").arg(self.scratch()))?;

        let mut patch = String::from("[patch.crates-io]\n");
        for Package { name, version, description, rust_version, .. } in self.libraries() {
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
        }
        Ok(patch)
    }
}
