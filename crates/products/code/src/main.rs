//! The `hames-code` command.

use std::process::ExitCode;

#[cfg(unix)]
fn main() -> ExitCode {
    hames_sandbox::init();
    hames_code::run(clap::Parser::parse())
}

#[cfg(not(unix))]
fn main() -> ExitCode {
    eprintln!("hames-code needs Linux or another Unix. On Windows, use WSL 2.");
    ExitCode::FAILURE
}
