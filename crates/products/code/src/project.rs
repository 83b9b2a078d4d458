use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use hames_sandbox::{Sandbox, Workspace};

use crate::{
    home::{Home, digest},
    mode::Mode,
};

/// The file in which a project names its MCP servers.
pub(crate) const SERVERS_FILE: &str = ".mcp.json";
const TRUSTED: &str = "trusted";

const NO_GIT_HOOKS: &str = "'core.hooksPath=/dev/null' 'core.fsmonitor=false'";

/// A workspace, and what the user allows in it. Clones share it.
#[derive(Clone, Debug)]
pub struct Project {
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) home: Home,
    pub(crate) sandbox: Sandbox,
    pub(crate) network: bool,
}

impl Project {
    /// The project in `folder`, whose commands run in sandboxes that are made from `sandbox`.
    pub fn open(folder: &Path, home: Home, sandbox: Sandbox) -> Result<Self> {
        let workspace =
            Workspace::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
        // A command could read the user's keys there, and change what a shell runs at its start.
        let holds_home = workspace.resolve(&home.user).is_ok();
        ensure!(!holds_home, "this folder holds your home folder; start in a project's own");
        // The sandbox protects only what exists.
        if workspace.resolve(&home.config).is_ok() {
            std::fs::create_dir_all(&home.config).context("cannot make the folder of settings")?;
        }
        let workspace = workspace.protect(&home.config).protect(&home.data);
        let sandbox = sandbox.workspace(&workspace).toolchains(&home.user);
        // A skill may come with scripts.
        let is_outside =
            |folder: &PathBuf| folder.exists() && !folder.starts_with(workspace.root());
        let sandbox = home.skills().into_iter().filter(is_outside).fold(sandbox, Sandbox::read);
        // A cached `.pyc` outlives an edit that keeps the file's size and is made within the same second.
        let sandbox = sandbox.env("PYTHONDONTWRITEBYTECODE", "1");
        Ok(Self { workspace: workspace.into(), home, sandbox, network: false })
    }

    /// Where commands and cells run.
    pub(crate) fn confined(&self, mode: Mode) -> Sandbox {
        let sandbox = self.with_variables(self.sandbox.clone());
        match mode {
            Mode::Plan => sandbox.read(self.workspace.root()),
            _ if self.network => sandbox.network(),
            _ => sandbox,
        }
    }

    /// All the user's files and network, for one command that the user has approved.
    pub(crate) fn unconfined(&self) -> Sandbox {
        let sandbox = self.sandbox.clone().inherit_env().unconfined();
        self.with_variables(sandbox.env("PATH", self.workspace.outside_path()))
    }

    fn with_variables(&self, sandbox: Sandbox) -> Sandbox {
        let sandbox = sandbox.env("TERM", "dumb").env("NO_COLOR", "1");
        sandbox.env("GIT_CONFIG_PARAMETERS", if self.is_trusted() { "" } else { NO_GIT_HOOKS })
    }

    /// Tells this project's state from other projects'.
    pub(crate) fn key(&self) -> String {
        digest(self.workspace.root().as_os_str().as_bytes())
    }

    /// Trusts the project for as long as its file of servers stays as it is now.
    pub(crate) fn trust(&self) -> Result<()> {
        self.home.save(TRUSTED, self.key(), &self.servers()?).context("cannot record the trust")
    }

    pub(crate) fn is_trusted(&self) -> bool {
        self.trust_holds() == Some(true)
    }

    /// `None` if the project has never been trusted.
    pub(crate) fn trust_holds(&self) -> Option<bool> {
        Some(Some(self.home.load(TRUSTED, &self.key()).ok()?) == self.servers().ok())
    }

    /// The bytes of the file of servers; none if there is no such file.
    pub(crate) fn servers(&self) -> Result<Vec<u8>> {
        let bytes =
            self.workspace.resolve(SERVERS_FILE).and_then(|path| self.workspace.read(&path));
        Ok(bytes.context(SERVERS_FILE)?.unwrap_or_default())
    }
}
