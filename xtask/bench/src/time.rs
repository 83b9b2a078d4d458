//! `bench-time DRIVER JOB.json` runs a driver, and ends standard error with its CPU microseconds and peak bytes.
//!
//! It is a program of its own because a child's peak memory starts from its parent's.

use std::process::{Command, ExitCode};

use wait4::Wait4;

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut args = std::env::args_os().skip(1);
    let driver = args.next().ok_or("usage: bench-time DRIVER JOB.json")?;
    let used = Command::new(driver).args(args).spawn()?.wait4()?;
    eprintln!("{} {}", (used.rusage.utime + used.rusage.stime).as_micros(), used.rusage.maxrss);
    Ok(if used.status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
