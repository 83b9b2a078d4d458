//! The subcommands of `hames`. Install it with `cargo install hames-cli`.

pub mod check;
pub mod database;
mod format;
pub mod inspect;
mod metered;
pub mod models;
pub mod replay;
pub mod sessions;

use std::{io, process::ExitCode};

/// Prints the error, if there is one. A reader that has left, such as `head`, is none.
pub fn exit_code(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        _ => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    })
}
