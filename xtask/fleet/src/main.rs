//! Runs real worker processes under faults, and measures them. `cargo xtask fleet` starts the servers that it needs.

mod args;
mod audit;
mod faults;
mod figures;
mod payloads;
mod process;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, bail};
use args::{Args, Check, Engine};
use clap::Parser;

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    args: Args,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<ExitCode> {
    if let Ok(setup) = std::env::var(process::SETUP) {
        return process::work(serde_json::from_str(&setup)?).await.map(|()| ExitCode::SUCCESS);
    }
    let Cli { args } = Cli::parse();
    let folder = tempfile::tempdir()?;
    let setup = process::Setup::new(&args, folder.path())?;
    let has_passed = match (args.check, args.engine) {
        (Check::Faults | Check::Rolling, _) => faults::run(&args, &setup).await?,
        (Check::Figures, Engine::Postgres) => figures::run(&args, &setup).await?,
        (Check::Payloads, Engine::Temporal) => payloads::run(&setup).await?,
        (Check::Figures, _) => bail!("the figures are for `--engine postgres`"),
        (Check::Payloads, _) => bail!("the payloads are for `--engine temporal`"),
    };
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
