use std::{ffi::OsStr, time::Duration};

use hames_kernel::seams::ops::StoreError;

use crate::{
    database::{Database, failed},
    error::OpenError,
    migrate, on_pool,
    sql::{Row, Sql},
    transact::Rows,
};

/// The longest key or affinity, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

/// A [`SessionStore`](hames_kernel::seams::ops::SessionStore) in a SQL database. Clones share its connections.
#[derive(Clone, Debug)]
pub struct SqlStore {
    pub(crate) database: Database,
    pub(crate) term: Duration,
    /// Whether the pool is known to log no statement.
    owns_pool: bool,
}

impl SqlStore {
    /// Opens a `postgres://` URL, a `sqlite:` URL or the path of a SQLite file, which is created if need be.
    ///
    /// It brings its tables, whose names start with `hames_`, up to date. Any number of processes may do so at once.
    pub async fn open(location: impl AsRef<OsStr>) -> Result<Self, OpenError> {
        Self::on(Database::connect(location.as_ref(), true).await?, true).await
    }

    /// The [version](crate::SCHEMA_VERSION) of the tables at a location that [`open`](Self::open) takes, or `None` if
    /// the database has none of them. It creates and changes nothing.
    pub async fn schema_version(location: impl AsRef<OsStr>) -> Result<Option<usize>, OpenError> {
        let database = Database::connect(location.as_ref(), false).await?;
        let version = migrate::version(&database, "hames_migrations").await;
        on_pool!(&database, |pool| pool.close().await);
        version.map_err(|cause| failed(database.name(), cause))
    }

    /// Like [`open`](Self::open), on a `PgPool` or `SqlitePool` of your own. SQLite's must enforce foreign keys, as
    /// sqlx does by default, and set `secure_delete`, so that what is erased leaves the file.
    pub async fn from_pool(pool: impl Into<Database>) -> Result<Self, OpenError> {
        Self::on(pool.into(), false).await
    }

    async fn on(database: Database, owns_pool: bool) -> Result<Self, OpenError> {
        let store = Self { database, term: Duration::from_secs(15), owns_pool };
        store.migrate("hames", migrate::SESSIONS).await?;
        store.fill_in_statuses().await.map_err(|cause| failed(store.database.name(), cause))?;
        Ok(store)
    }

    /// Runs those of `steps` that this database has not had, all or none. Any number of processes may do so at once.
    ///
    /// The table `{owner}_migrations` counts them, so a released step must never change. In a step, `{bytewise}`
    /// stands for [`Dialect::BYTEWISE`](crate::Dialect::BYTEWISE).
    ///
    /// ```
    /// use hames_store::{SqlStore, on_pool, sqlx};
    ///
    /// async fn count_bills(store: &SqlStore) -> Result<i64, Box<dyn std::error::Error>> {
    ///     store.migrate("shop", &["CREATE TABLE shop_bills (cents BIGINT NOT NULL)"]).await?;
    ///     let sql = "SELECT count(*) FROM shop_bills";
    ///     Ok(on_pool!(store.database(), |pool| sqlx::query_scalar(sql).fetch_one(pool).await?))
    /// }
    /// ```
    pub async fn migrate(&self, owner: &'static str, steps: &[&str]) -> Result<(), OpenError> {
        migrate::run(&self.database, owner, steps).await
    }

    /// The connections, for an application that keeps [tables of its own](Self::migrate) beside the sessions.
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

    /// How long a lease lasts unless it is renewed.
    pub fn lease_term(&self) -> Duration {
        self.term
    }

    /// Waits for what is under way and closes the connections, for every clone.
    pub async fn close(&self) {
        on_pool!(&self.database, |pool| pool.close().await);
    }

    pub(crate) async fn run(&self, statement: Sql<'_>) -> Result<Vec<Row>, StoreError> {
        Ok(self.transaction([statement]).await?.pop().unwrap_or_default())
    }

    pub(crate) async fn transaction<'a>(
        &self,
        statements: impl IntoIterator<Item = Sql<'a>>,
    ) -> Result<Rows, StoreError> {
        Ok(self.retried(&Vec::from_iter(statements)).await?.0)
    }

    pub(crate) async fn retried(&self, statements: &[Sql<'_>]) -> Result<(Rows, bool), StoreError> {
        self.database.retried(statements, self.owns_pool).await
    }
}

/// Locks a session's row for the transaction, and returns its number of records, if `holder` has the lease.
pub(crate) fn lock<'a>(key: &'a str, holder: &'a str) -> Sql<'a> {
    let sql = "SELECT records FROM hames_sessions WHERE key = $1 AND holder = $2 {lock}";
    Sql::new(sql).bind(key).bind(holder)
}

/// Refuses what only one of the databases could keep.
pub(crate) fn checked(key: &str) -> Result<&str, StoreError> {
    if key.len() > MAX_KEY_BYTES || key.contains('\0') {
        let rule = format!("a key or affinity may have at most {MAX_KEY_BYTES} bytes, and no NUL");
        return Err(StoreError::Failed(rule.into()));
    }
    Ok(key)
}
