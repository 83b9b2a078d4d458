use std::{
    env,
    ffi::{OsStr, OsString},
    fmt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use crate::{
    error::SandboxError,
    launcher,
    limits::Limits,
    plan::{Access, Plan},
    process::Process,
    system,
    workspace::{Shared, Workspace},
};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The rules for a process. It starts any number of processes, each in a sandbox of its own.
///
/// A path is resolved when it is given. If a link has taken its place by the time a process starts, none does.
#[derive(Clone)]
#[must_use]
pub struct Sandbox {
    plan: Plan,
    launcher: Option<PathBuf>,
    workspaces: Vec<Arc<Shared>>,
}

impl Sandbox {
    /// A sandbox that reads the system's folders, and writes only in a `/tmp` of its own, which is also its `HOME`.
    pub fn new() -> Self {
        let plan = Plan { hidden: system::SECRETS.clone(), ..Plan::default() };
        let folders = system::FOLDERS.into_iter().filter(|folder| Path::new(folder).exists());
        folders
            .fold(Self { plan, launcher: None, workspaces: Vec::new() }, Self::read)
            .env("PATH", PATH)
            .env("HOME", "/tmp")
            .env("LANG", "C.UTF-8")
    }

    /// Lets it read a folder or a file, and run the programs there.
    pub fn read(self, path: impl AsRef<Path>) -> Self {
        self.grant(path.as_ref(), Access::Read)
    }

    /// Lets it read and change a folder or a file.
    pub fn write(self, path: impl AsRef<Path>) -> Self {
        self.grant(path.as_ref(), Access::Write)
    }

    /// Starts it in a workspace, and lets it change all there but the `.git` at its top and what the workspace
    /// [protects](Workspace::protect).
    ///
    /// It leaves git nothing to run. Any other repository with hooks, or with settings beyond those of a new clone, is
    /// read-only. If the process makes one, those files are renamed when it ends, and its output says so. For that the
    /// first process lists the whole workspace. The [`Workspace`] keeps the listing, and later ones list what changed.
    pub fn workspace(self, workspace: &Workspace) -> Self {
        let mut sandbox = self.write(workspace.root()).current_dir(workspace.root());
        sandbox.workspaces.push(workspace.shared.clone());
        workspace.protected().iter().fold(sandbox, Self::protect)
    }

    /// Gives it the absolute folders of this process's `PATH`, and lets it read the toolchains of the user whose
    /// folder is `home`, without their credentials: cargo, rustup, pyenv, uv's Pythons, nvm, rbenv and Go's modules.
    ///
    /// Call it after granting a workspace. What is in a granted folder is then left alone, as it could be a link.
    pub fn toolchains(mut self, home: impl AsRef<Path>) -> Self {
        for (variable, usual, parts) in system::TOOLCHAINS {
            let folder = env::var_os(variable).map_or(home.as_ref().join(usual), PathBuf::from);
            if folder.is_absolute() && folder.exists() {
                let is_outside =
                    |part: &PathBuf| !self.plan.grants.keys().any(|it| part.starts_with(it));
                let parts = parts.iter().map(|part| folder.join(part));
                let parts: Vec<_> =
                    parts.filter(|part| part.exists() && is_outside(part)).collect();
                self = parts.into_iter().fold(self, Self::read).env(variable, &folder);
            }
        }
        // A relative folder would let a project supply its own `bash`.
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain(env::split_paths(PATH));
        self.env("PATH", env::join_paths(folders.filter(|it| it.is_absolute())).unwrap_or_default())
    }

    /// Keeps an entry of a writable folder, such as its `.git`, from being changed, moved or removed, and the
    /// folders above it from being moved. It grants nothing, and does nothing while there is no such entry.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.plan.protected.insert(absolute(path.as_ref()));
        self
    }

    /// Keeps a file or folder within a granted one, such as a `.env`, from being read or changed, and the folders
    /// above it from being moved. A file reads as empty. It does nothing while there is no such entry.
    pub fn hide(mut self, path: impl AsRef<Path>) -> Self {
        self.plan.hidden.push(absolute(path.as_ref()));
        self
    }

    /// Gives it this machine's network, loopback included. Unix sockets stay closed.
    pub fn network(mut self) -> Self {
        self.plan.network = true;
        // This is often a link into `/run`.
        match Path::new("/etc/resolv.conf").canonicalize() {
            Ok(resolver) => self.read(resolver),
            Err(_) => self,
        }
    }

    /// Takes away all confinement: the process has your files and your network. It keeps its clean environment and
    /// the limits on time and output, and its process group still ends with it. This works on any Unix.
    pub fn unconfined(mut self) -> Self {
        self.plan.unconfined = true;
        self
    }

    /// Sets a variable. By default none is inherited.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.plan.env.insert(name.into(), value.into());
        self
    }

    /// Gives it this process's variables, but for those that look like credentials: a name that holds `KEY`, `TOKEN`,
    /// `SECRET`, `PASS` or `CREDENTIAL`, or a value that holds a password, as a database's URL may. A proxy's URL is given.
    pub fn inherit_env(self) -> Self {
        let variables = env::vars_os().filter(|(name, value)| {
            !system::is_credential(&name.to_string_lossy(), &value.to_string_lossy())
        });
        variables.fold(self, |sandbox, (name, value)| sandbox.env(name, value))
    }

    /// Sets the folder that it starts in, which must be one that it can read. Defaults to `/tmp`.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.plan.folder = Some(resolved(folder.as_ref()));
        self
    }

    /// Sets what it may use.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.plan.limits = limits;
        self
    }

    /// Names a program that calls [`init`](crate::init), such as this crate's `hames-sandbox`, for use in one that
    /// does not.
    pub fn launcher(mut self, program: impl Into<PathBuf>) -> Self {
        self.launcher = Some(program.into());
        self
    }

    /// Whether a process in it can change nothing that outlasts it.
    pub fn is_read_only(&self) -> bool {
        let Plan { unconfined, network, grants, .. } = &self.plan;
        !unconfined && !network && grants.values().all(|access| *access == Access::Read)
    }

    /// Starts a program with its arguments, and with no input.
    pub async fn spawn(
        &self,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Process, SandboxError> {
        self.spawn_with_input(command, Stdio::null()).await
    }

    pub(crate) async fn spawn_with_input(
        &self,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: Stdio,
    ) -> Result<Process, SandboxError> {
        let launcher = match &self.launcher {
            Some(program) => program.clone(),
            None if launcher::is_ready() => launcher::own_program()?,
            None => return Err(SandboxError::NoLauncher),
        };
        let mut launcher = tokio::process::Command::new(launcher);
        launcher.args(command).stdin(input);
        let (mut plan, mut workspaces) = (self.plan.clone(), self.workspaces.clone());
        workspaces.retain(|it| plan.grants.get(&it.root) == Some(&Access::Write));
        plan.workspaces = workspaces.iter().map(|it| it.root.clone()).collect();
        Process::start(launcher, &plan, workspaces).await
    }

    pub(crate) fn current_limits(&self) -> Limits {
        self.plan.limits
    }

    fn grant(mut self, path: &Path, access: Access) -> Self {
        let (given, real) = (absolute(path), resolved(path));
        if given != real {
            self.plan.links.insert(given, real.clone());
        }
        self.plan.grants.insert(real, access);
        self
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

/// Leaves out the environment, which may hold keys.
impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { unconfined, grants, network, limits, .. } = &self.plan;
        f.debug_struct("Sandbox")
            .field("unconfined", unconfined)
            .field("grants", grants)
            .field("network", network)
            .field("limits", limits)
            .finish_non_exhaustive()
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// A path that does not exist is kept, for the launcher to report.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| absolute(path))
}
