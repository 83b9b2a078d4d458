//! `cargo xtask check-install`: what a user gets who depends on these crates, or installs their programs.

mod command;
mod programs;
mod project;
mod source;

use std::{fs, path::Path, process::ExitCode, time::Instant};

use anyhow::{Context, Result};
use command::{cargo, output};
use project::Project;
use source::{Packages, Workspace};

/// Outside the checkout, from a git URL and from the packaged crates: installs `hames` and `hames-code` and uses them,
/// and runs the quickstart. Then runs projects on the lower layers alone, and checks each packaged crate with no
/// features, and with each one alone. It needs Linux, for the sandbox.
#[derive(clap::Args)]
pub(crate) struct Args;

const PROGRAMS: [&str; 2] = ["hames-cli", "hames-code"];
const TOKIO: &str = r#"tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#;
/// How the names start of the crates that the facade's default features must not compile.
const OPTIONAL: [&str; 9] = [
    "aws-",
    "candle-",
    "gcp_auth",
    "hames-cells",
    "hames-sandbox",
    "landlock",
    "rmcp",
    "rquickjs",
    "temporalio-",
];

struct Check<'a> {
    workspace: Workspace,
    outside: &'a Path,
    /// The URL of the repository.
    git: String,
    packages: Packages,
    start: Instant,
}

pub(crate) async fn run() -> Result<ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent")?;
    let (workspace, outside) = (Workspace::read(root)?, tempfile::tempdir()?);
    let outside = outside.path();
    workspace.clean()?;
    let (git, packages) = (workspace.commit()?, workspace.package(outside)?);
    let check = Check { workspace, outside, git, packages, start: Instant::now() };

    check.programs_from_git().await?;
    check.programs_from_packages().await?;
    check.projects()?;
    check.features()?;
    check.announce("all passed");
    Ok(ExitCode::SUCCESS)
}

impl Check<'_> {
    fn announce(&self, what: &str) {
        println!("{:4} s  {what}", self.start.elapsed().as_secs());
    }

    fn project(&self, name: &str, dependencies: &[&str], patch: &str) -> Result<Project> {
        self.announce(name);
        Project::new(&self.workspace, self.outside, dependencies, patch)
    }

    fn read(&self, path: &str) -> Result<String> {
        Ok(fs::read_to_string(self.workspace.workspace_root.join(path))?)
    }

    async fn programs_from_git(&self) -> Result<()> {
        let home = tempfile::tempdir_in(self.outside)?;
        for name in PROGRAMS {
            self.announce(&format!("{name}, from a git URL"));
            let mut install = cargo(self.outside, &self.workspace.scratch());
            install.args(["install", "--locked", "--git", &self.git, name, "--root"]);
            output(install.arg(home.path()))?;
        }
        programs::use_in(home.path()).await
    }

    async fn programs_from_packages(&self) -> Result<()> {
        let home = tempfile::tempdir_in(self.outside)?;
        let patch = self.outside.join("patch.toml");
        fs::write(&patch, &self.packages.patch)?;
        for name in PROGRAMS {
            self.announce(&format!("{name}, from the packages"));
            let folder = self.packages.folders.get(name).context("it is not published")?;
            let cargo = |arguments: &[&str]| {
                let mut cargo = cargo(folder, &self.workspace.scratch());
                cargo.args(arguments).arg("--config").arg(&patch);
                cargo
            };
            // The package's lock file expects our crates in the registry. This changes no other entry.
            output(&mut cargo(&["update", "--workspace"]))?;
            output(cargo(&["install", "--locked", "--path", "."]).arg("--root").arg(home.path()))?;
        }
        programs::use_in(home.path()).await
    }

    fn projects(&self) -> Result<()> {
        let (git, patch) = (format!(r#"{{ git = "{}" }}"#, self.git), &*self.packages.patch);
        for (name, from, patch) in [("a git URL", &*git, ""), ("the packages", r#""*""#, patch)] {
            let ours = format!("hames = {from}\nhames-eval = {from}");
            let dependencies = [&ours, r#"serde_json = "1""#, TOKIO];
            self.project(&format!("the quickstart, from {name}"), &dependencies, patch)?
                .lacks(&OPTIONAL)?
                .prints(&self.read("examples/quickstart.rs")?, "The sum is 42.")?;
        }

        self.project("the protocol alone", &[r#"hames-protocol = "*""#, TOKIO], patch)?
            .lacks(&["hames-kernel", "hames-tools"])?
            .prints(&self.read("xtask/install/protocol_alone.rs")?, "Hello.")?;

        let protocol = r#"hames-protocol = { version = "*", default-features = false }"#;
        let futures = r#"futures-util = { version = "0.3", default-features = false }"#;
        let dependencies = [r#"hames-kernel = "*""#, protocol, futures, TOKIO];
        self.project("the protocol and the kernel alone", &dependencies, patch)?
            .lacks(&["hames-tools", "http", "hyper", "reqwest", "rustls"])?
            .prints(&self.read("xtask/install/kernel_alone.rs")?, "Hello.")
    }

    fn features(&self) -> Result<()> {
        let common = self.read("xtask/install/common.toml")?;
        for package in self.workspace.published() {
            let name = &package.name;
            // Installing a program has built it with no features.
            let none = (!PROGRAMS.contains(&name.as_str())).then(Vec::new);
            let each = package.features.keys().filter(|it| *it != "default").map(|it| vec![it]);
            for features in none.into_iter().chain(each) {
                let alone = format!(
                    r#"{name} = {{ version = "*", default-features = false, features = {features:?} }}"#
                );
                let title = format!("{name} with features {features:?}");
                self.project(&title, &[&alone, &common], &self.packages.patch)?.check()?;
            }
        }
        Ok(())
    }
}
