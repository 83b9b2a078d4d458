//! Running cargo from a task.

use std::{ffi::OsStr, process::Command};

/// A command for cargo, or for a program that runs it. It uses the compiler that built xtask.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Build scripts watch these, so inheriting xtask's own would rebuild the dependencies.
    let is_xtasks =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_xtasks)) {
        command.env_remove(name);
    }
    // Without this, rustup's `rustc` obeys the `rust-toolchain` file that a dependency ships. Rustup sets it for
    // `cargo xtask`, but not for a copy that is started directly.
    command.envs(option_env!("RUSTUP_TOOLCHAIN").map(|toolchain| ("RUSTUP_TOOLCHAIN", toolchain)));
    command
}
