use std::io;

/// Why a process did not start, or was lost. It never starts with less confinement than was asked for.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// There is no program to set the sandbox up.
    #[error(
        "the sandbox has no launcher; call `hames_sandbox::init()` first in `main`, or set `Sandbox::launcher`"
    )]
    NoLauncher,
    /// The system cannot enforce the sandbox, or a folder or the program is missing. The text says which.
    #[error("{0}")]
    NotStarted(String),
    /// The launcher could not be run or reached.
    #[error("the sandbox's launcher failed: {0}")]
    Launcher(#[from] io::Error),
}
