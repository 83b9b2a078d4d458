//! Opening what exists, as it is. The library would create what does not, and migrate what is older.

use std::{ffi::OsStr, path::Path};

use anyhow::{Context, bail, ensure};
use hames_kernel::Session;
use hames_store::{
    SCHEMA_VERSION, SqlStore,
    sqlx::{
        self, ConnectOptions, Row, postgres::PgConnectOptions, raw_sql,
        sqlite::SqliteConnectOptions,
    },
};

/// How a database is opened.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Opening {
    /// Bring the tables of an earlier release up to date. That release can then no longer use them.
    #[arg(long)]
    migrate: bool,
}

impl Opening {
    pub(crate) async fn store(self, location: &OsStr) -> anyhow::Result<SqlStore> {
        let version = version(location).await?;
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

/// The version of a database's tables, read without writing anything.
async fn version(location: &OsStr) -> anyhow::Result<usize> {
    let (text, count) =
        (location.to_string_lossy(), raw_sql("SELECT count(*) FROM hames_migrations"));
    let counted: sqlx::Result<i64> = match text.trim().split_once(':') {
        Some(("postgres" | "postgresql", _)) => {
            let options = text.trim().parse::<PgConnectOptions>()?.extra_float_digits(None);
            let mut connection = options.connect().await.context("cannot reach the database")?;
            count.fetch_one(&mut connection).await.and_then(|row| row.try_get(0))
        }
        scheme => {
            let options = match scheme {
                Some(("sqlite", _)) => text.trim().parse()?,
                _ => SqliteConnectOptions::new().filename(location),
            };
            if !Path::is_file(options.get_filename()) {
                // A mistyped URL may hold a password, so it is not repeated.
                bail!("no such database: give the path of a SQLite file, or a `postgres://` URL");
            }
            let mut connection = options.connect().await.context("cannot open the database")?;
            count.fetch_one(&mut connection).await.and_then(|row| row.try_get(0))
        }
    };
    Ok(counted.context("that is not a database of Hames sessions")?.try_into()?)
}

pub(crate) async fn require(store: &SqlStore, key: &str) -> anyhow::Result<()> {
    let missing = || format!("there is no session {key:?}; `hames sessions list` shows the keys");
    store.info(key).await?.map(drop).with_context(missing)
}
