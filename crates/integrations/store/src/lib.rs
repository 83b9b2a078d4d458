//! Durable sessions on SQLite, which is embedded, or on PostgreSQL, for many machines.
//!
//! ```
//! use hames_kernel::Session;
//! use hames_store::SqlStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("sessions.db");
//! let store = SqlStore::open(path).await?; // or "postgres://app@db.internal/app"
//!
//! let session = Session::open(store.clone(), "ada/trip").await?;
//! session.edit(|notes| notes.record_decision("Go by train.")).await?;
//!
//! let listed = store.list("ada/", None, 20).await?;
//! assert_eq!(listed[0].session.key, "ada/trip");
//! # Ok(())
//! # }
//! ```

mod catalog;
mod database;
mod journal;
mod migrate;

use std::{ffi::OsStr, time::Duration};

pub use catalog::SessionInfo;
pub use database::{Database, Dialect};
use hames_kernel::BoxError;
/// The database library, whose types appear in [`Database`].
pub use sqlx;

/// The longest key or affinity, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

/// A [`SessionStore`](hames_kernel::seams::ops::SessionStore) in a SQL database. Clones share its connections.
#[derive(Clone, Debug)]
pub struct SqlStore {
    database: Database,
    term: Duration,
}

impl SqlStore {
    /// Opens a `postgres://` URL, a `sqlite:` URL or the path of a SQLite file, which is created if need be.
    ///
    /// It brings its tables, whose names start with `hames_`, up to date. Any number of processes may do so at once.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self, OpenError> {
        let database = Database::connect(location.as_ref()).await?;
        let store = Self { database, term: Duration::from_secs(15) };
        store.migrate("hames", migrate::SESSIONS).await?;
        Ok(store)
    }

    /// Its connections, for an application that keeps [tables of its own](Self::migrate) beside the sessions.
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Sets how long a lease lasts unless it is renewed, which is how long a dead worker's session stays busy.
    ///
    /// Defaults to 15 s, and is held between 1 ms and a day. The database's clock measures it.
    #[must_use]
    pub fn with_lease(mut self, term: Duration) -> Self {
        self.term = term.clamp(Duration::from_millis(1), Duration::from_hours(24));
        self
    }

    /// Waits for what is under way and closes the connections, for every clone.
    pub async fn close(&self) {
        on_pool!(&self.database, |pool| pool.close().await);
    }
}

/// Why a [`SqlStore`] could not be opened. It never quotes a URL.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum OpenError {
    /// The location names no database that this store can use.
    #[error("a session store needs a `postgres://` URL, a `sqlite:` URL or the path of a file")]
    Location,
    /// The `database` could not be reached, read or set up.
    #[error("cannot open {database}: {cause}")]
    Database { database: String, cause: BoxError },
    /// A later release has migrated the tables of `owner` to version `found`, past the `known` one.
    #[error(
        "the `{owner}` tables are at version {found}, but this release knows up to {known}; run a later one"
    )]
    Newer { owner: &'static str, found: usize, known: usize },
}
