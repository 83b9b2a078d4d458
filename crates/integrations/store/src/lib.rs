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
mod error;
mod journal;
mod migrate;
pub mod queue;
mod sql;
mod store;
mod transact;

pub use catalog::SessionInfo;
pub use database::{Database, Dialect};
pub use error::OpenError;
pub use sql::{Row, Sql, Value};
/// The database library, whose types appear in [`Database`].
pub use sqlx;
pub use store::{MAX_KEY_BYTES, SqlStore};

/// The version to which [`SqlStore::open`] brings its tables. It is the number of rows in `hames_migrations`.
pub const SCHEMA_VERSION: usize = migrate::SESSIONS.len();
