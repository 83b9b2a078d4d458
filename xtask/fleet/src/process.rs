//! Worker processes: starting and signalling them, and what each one runs.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hames::Agent;
use hames_store::SqlStore;
use hames_worker::{Client, Embedded, Worker};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use crate::{
    args::{Args, Check, Engine},
    workload,
};

/// The variable that makes this program a worker, and holds its [`Setup`].
pub(crate) const SETUP: &str = "HAMES_FLEET_WORKER";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    database: String,
    pub(crate) temporal: Option<String>,
    /// The file to which each side effect adds a line.
    pub(crate) effects: PathBuf,
    pub(crate) lease: Duration,
    max_attempts: u32,
}

impl Setup {
    pub(crate) fn new(args: &Args, folder: &Path) -> Result<Self> {
        let server = |name| {
            std::env::var(name)
                .with_context(|| format!("{name} is not set; run `cargo xtask fleet`"))
        };
        Ok(Self {
            database: match args.engine {
                Engine::Sqlite => folder.join("fleet.db").display().to_string(),
                _ => server("HAMES_TEST_POSTGRES")?,
            },
            temporal: (args.engine == Engine::Temporal)
                .then(|| server("HAMES_TEST_TEMPORAL"))
                .transpose()?,
            effects: folder.join("effects"),
            lease: Duration::from_secs(if args.check == Check::Faults { 2 } else { 15 }),
            // Any one session may be unlucky enough to meet every fault.
            max_attempts: args.kills + 5,
        })
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        Ok(Client::new(SqlStore::open(&self.database).await?.with_lease(self.lease)))
    }

    /// Runs a worker until the process gets SIGTERM.
    pub(crate) async fn serve(self, client: Client, agent: Agent) -> Result<()> {
        let worker = Worker::new(client, agent).max_attempts(self.max_attempts);
        match self.temporal {
            None => Ok(worker.run(Embedded).await?),
            #[cfg(feature = "temporal")]
            Some(address) => Ok(worker.run(hames_worker::Temporal::new(address)).await?),
            #[cfg(not(feature = "temporal"))]
            Some(_) => anyhow::bail!("build this with the feature `temporal`"),
        }
    }

    pub(crate) fn spawn(&self) -> Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        Ok(command
            .env(SETUP, serde_json::to_string(self)?)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()?)
    }
}

/// The life of one worker process.
pub(crate) async fn work(setup: Setup) -> Result<()> {
    // Its input ends with the process that started it, however that ends.
    std::thread::spawn(|| {
        _ = std::io::stdin().read_line(&mut String::new());
        std::process::exit(1);
    });
    let (client, agent) = (setup.connect().await?, workload::agent(&setup.effects)?);
    setup.serve(client, agent).await
}

pub(crate) async fn signal(worker: &Child, name: &str) -> Result<()> {
    let id = worker.id().context("the worker has ended")?;
    let status = Command::new("sh").args(["-c", &format!("kill -s {name} {id}")]).status().await?;
    ensure!(status.success(), "could not send SIG{name}");
    Ok(())
}
