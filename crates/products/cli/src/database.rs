//! Opening what exists, as it is. The library would create what does not, and migrate what is older.

use std::ffi::OsStr;

use anyhow::{Context, ensure};
use hames_kernel::Session;
use hames_store::{SCHEMA_VERSION, SqlStore};

/// How a database is opened.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Opening {
    /// Bring the tables of an earlier release up to date. That release can then no longer use them.
    #[arg(long)]
    migrate: bool,
}

impl Opening {
    pub(crate) async fn store(self, location: &OsStr) -> anyhow::Result<SqlStore> {
        let version = SqlStore::schema_version(location).await?;
        let version = version.context("that is not a database of Hames sessions")?;
        ensure!(
            self.migrate || version >= SCHEMA_VERSION,
            "an earlier release wrote this database; add `--migrate` once no such release uses it, or on a copy"
        );
        Ok(SqlStore::open(location).await?)
    }

    pub(crate) async fn session(self, location: &OsStr, key: &str) -> anyhow::Result<Session> {
        let store = self.store(location).await?;
        require(&store, key).await?;
        Session::open(store, key).await.with_context(|| format!("cannot open session {key:?}"))
    }
}

pub(crate) async fn require(store: &SqlStore, key: &str) -> anyhow::Result<()> {
    let missing = || format!("there is no session {key:?}; `hames sessions list` shows the keys");
    store.info(key).await?.map(drop).with_context(missing)
}
