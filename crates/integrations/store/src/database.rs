//! All that differs between SQLite and PostgreSQL.

use std::{ffi::OsStr, fmt, time::Duration};

use hames_kernel::BoxError;
use sqlx::{
    ConnectOptions, Connection, Executor, PgPool, SqlitePool,
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::time::{Instant, sleep, timeout};

use crate::error::OpenError;

/// How long to wait for a connection, for another process's write, or for an outage to end.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
const POSTGRES: &str = "the PostgreSQL database";
const SQLITE_BUSY: i32 = 5;

/// A store's connections. [`on_pool!`](crate::on_pool) writes a query once for both kinds.
#[derive(Clone)]
pub enum Database {
    /// One connection: do not wait for the store while a transaction holds it.
    Sqlite(SqlitePool),
    /// Up to 10 connections, unless the pool is the caller's.
    Postgres(PgPool),
}

// A pool prints its options, and they hold the password.
impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

impl From<SqlitePool> for Database {
    fn from(pool: SqlitePool) -> Self {
        Self::Sqlite(pool)
    }
}

impl From<PgPool> for Database {
    fn from(pool: PgPool) -> Self {
        Self::Postgres(pool)
    }
}

/// The SQL that differs between the databases.
pub trait Dialect {
    /// The database's clock, in milliseconds since 1970.
    const NOW: &str;
    /// Starts a transaction that will write.
    const BEGIN: &str;
    /// Starts a transaction that no other migration overlaps.
    const BEGIN_MIGRATION: &str;
    /// The collation that orders text by its bytes.
    const BYTEWISE: &str;
}

impl Dialect for sqlx::Sqlite {
    const NOW: &str = "CAST(unixepoch('subsec') * 1000 AS INTEGER)";
    const BEGIN: &str = "BEGIN IMMEDIATE";
    const BEGIN_MIGRATION: &str = Self::BEGIN;
    const BYTEWISE: &str = "BINARY";
}

impl Dialect for sqlx::Postgres {
    const NOW: &str = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint";
    // A worker that freezes in mid-write must not keep its successor from the row.
    const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
        SET LOCAL idle_in_transaction_session_timeout = '10s'";
    // The number is "hames" in ASCII.
    const BEGIN_MIGRATION: &str =
        "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(448311158131)";
    const BYTEWISE: &str = "\"C\"";
}

/// Compiles one body for both kinds of [`Database`]. In it, `Db` is the [`Dialect`].
///
/// [`SqlStore::migrate`](crate::SqlStore::migrate) has an example.
#[macro_export]
macro_rules! on_pool {
    ($database:expr, |$pool:ident| $body:expr) => {
        match $database {
            $crate::Database::Sqlite($pool) => {
                #[allow(dead_code)]
                type Db = $crate::sqlx::Sqlite;
                $body
            }
            $crate::Database::Postgres($pool) => {
                #[allow(dead_code)]
                type Db = $crate::sqlx::Postgres;
                $body
            }
        }
    };
}

impl Database {
    /// Only if it `may_write` is a SQLite file created, or switched to WAL.
    pub(crate) async fn connect(location: &OsStr, may_write: bool) -> Result<Self, OpenError> {
        let text = location.to_string_lossy();
        let options = match text.trim().split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                return postgres(text.trim()).await.map_err(|cause| failed(POSTGRES, cause));
            }
            Some(("sqlite", _)) => text.trim().parse().map_err(|cause| failed("SQLite", cause))?,
            // A mistyped URL must not become a file with a password in its name.
            _ if is_url_like(&text) => return Err(OpenError::Location),
            _ => SqliteConnectOptions::new().filename(location),
        };
        // SQLite would take no name to mean a file that it deletes on closing.
        if options.get_filename().to_string_lossy().trim().is_empty() {
            return Err(OpenError::Location);
        }
        let opened = match may_write {
            true => sqlite(&options).await,
            false => SqlitePool::connect_with(options.clone().create_if_missing(false))
                .await
                .map(Self::Sqlite),
        };
        opened.map_err(|cause| failed(file_name(&options), cause))
    }

    /// Empties SQLite's write-ahead log, which holds pages as they were before an erasure or a deletion.
    ///
    /// That holds up all writers while it waits for readers, so it has a connection of its own, which soon gives up.
    pub(crate) async fn drop_old_pages(&self) {
        if let Self::Sqlite(pool) = self
            && let options =
                (*pool.connect_options()).clone().busy_timeout(Duration::from_millis(500))
            && let Ok(mut own) = options.connect().await
        {
            _ = own.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
            _ = own.close().await;
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Sqlite(pool) => file_name(&pool.connect_options()),
            Self::Postgres(_) => POSTGRES.into(),
        }
    }
}

pub(crate) fn failed(database: impl Into<String>, cause: impl Into<BoxError>) -> OpenError {
    OpenError::Database { database: database.into(), cause: cause.into() }
}

fn is_url_like(text: &str) -> bool {
    let has_login = |part: &str| part.split_once('@').is_some_and(|(user, _)| user.contains(':'));
    text.contains("://") || text.contains("password=") || text.split(['/', '\\']).any(has_login)
}

fn file_name(options: &SqliteConnectOptions) -> String {
    format!("the SQLite file `{}`", options.get_filename().display())
}

async fn postgres(url: &str) -> Result<Database, BoxError> {
    // PgBouncer refuses `extra_float_digits`, and a statement's text holds the conversation.
    let options =
        url.parse::<PgConnectOptions>()?.extra_float_digits(None).disable_statement_logging();
    // A pool would retry a refused connection, and then report only that it timed out.
    let first = timeout(TIMEOUT, options.connect()).await;
    first.map_err(|_| format!("no answer within {TIMEOUT:?}"))??.close().await?;
    // A statement that finds its connection broken is sent again, so no test is needed.
    let pool = PgPoolOptions::new().acquire_timeout(TIMEOUT).test_before_acquire(false);
    Ok(Database::Postgres(pool.connect_lazy_with(options)))
}

async fn sqlite(options: &SqliteConnectOptions) -> sqlx::Result<Database> {
    let options = options
        .clone()
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        // Otherwise what is erased or deleted would stay in the file's free pages.
        .pragma("secure_delete", "ON")
        .busy_timeout(TIMEOUT);
    // SQLite has one writer. With one connection, this process's writers queue instead of polling for the lock.
    let pool = SqlitePoolOptions::new()
        .max_connections(1)
        .acquire_timeout(TIMEOUT)
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None);
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match pool.clone().connect_with(options.clone()).await {
            // Switching a new file to WAL does not wait for the lock as other statements do.
            Err(error) if is_busy(&error) && Instant::now() < deadline => {
                sleep(Duration::from_millis(10)).await;
            }
            opened => return opened.map(Database::Sqlite),
        }
    }
}

fn is_busy(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
}
