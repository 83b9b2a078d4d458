//! Runs commands, and a model's [`Python`] cells, under the operating system's confinement.
//!
//! A process in a [`Sandbox`] sees only the system's folders and those that it is granted, has no network and a clean
//! environment, and is held to its [`Limits`]. All that it starts ends with it, and with your program. A [`Workspace`]
//! holds file tools that run in your own process to the same folder.
//!
//! ```no_run
//! use hames_sandbox::{Sandbox, SandboxError};
//!
//! fn main() -> Result<(), SandboxError> {
//!     hames_sandbox::init();
//!     build()
//! }
//!
//! #[tokio::main]
//! async fn build() -> Result<(), SandboxError> {
//!     let sandbox = Sandbox::new().write("project").current_dir("project");
//!     let finished = sandbox.spawn(["make", "test"]).await?.finish().await?;
//!     println!("{}{}", finished.output, finished.ending);
//!     Ok(())
//! }
//! ```
//!
//! Confinement needs Linux 5.13 or later, with Landlock and user namespaces. Anywhere else [`Sandbox::spawn`] fails
//! and says why.
#![cfg(unix)]

mod control;
mod earlier;
mod error;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod git;
mod launcher;
mod limits;
mod plan;
mod process;
mod python;
mod repositories;
mod sandbox;
mod snapshot;
mod system;
mod text;
mod watcher;
mod workspace;

pub use earlier::Earlier;
pub use error::SandboxError;
pub use launcher::init;
pub use limits::{Ending, Limits};
pub use process::{Finished, Process};
pub use python::Python;
pub use sandbox::Sandbox;
pub use snapshot::Snapshot;
pub use text::{Text, TextError};
pub use workspace::Workspace;
