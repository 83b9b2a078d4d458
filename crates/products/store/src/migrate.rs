//! The tables. sqlx's own migrator is not used: an application that shares the database would share its table.

use sqlx::{AssertSqlSafe, Executor, query, query_scalar};

use crate::{
    OpenError,
    database::{Database, Dialect, failed, on_pool},
};

/// Only ever added to. `{bytewise}` stands for [`Dialect::BYTEWISE`].
const MIGRATIONS: &[&str] = &["
    CREATE TABLE hames_sessions (
        key        TEXT COLLATE {bytewise} NOT NULL PRIMARY KEY,
        affinity   TEXT,
        records    BIGINT NOT NULL,
        holder     TEXT,
        expires_ms BIGINT NOT NULL,
        created_ms BIGINT NOT NULL,
        updated_ms BIGINT NOT NULL
    );
    CREATE TABLE hames_records (
        key  TEXT COLLATE {bytewise} NOT NULL REFERENCES hames_sessions ON DELETE CASCADE,
        seq  BIGINT NOT NULL,
        line TEXT NOT NULL,
        PRIMARY KEY (key, seq)
    );
"];

const VERSION: &str = "SELECT count(*) FROM hames_migrations";

pub(crate) async fn migrate(database: &Database) -> Result<(), OpenError> {
    let known = MIGRATIONS.len();
    match apply(database).await.map_err(|cause| failed(database.name(), cause))? {
        found if found > known => Err(OpenError::Newer { found, known }),
        _ => Ok(()),
    }
}

/// Returns the version that it found.
async fn apply(database: &Database) -> sqlx::Result<usize> {
    on_pool!(database, |pool| {
        // Tables that are up to date need no lock, and no right to create any.
        let found = query_scalar::<_, i64>(VERSION).fetch_one(pool).await.unwrap_or(0) as usize;
        if found >= MIGRATIONS.len() {
            return Ok(found);
        }
        let mut tx = pool.begin_with(Db::BEGIN_MIGRATION).await?;
        tx.execute("CREATE TABLE IF NOT EXISTS hames_migrations (version BIGINT PRIMARY KEY)")
            .await?;
        let found = query_scalar::<_, i64>(VERSION).fetch_one(&mut *tx).await? as usize;
        for (version, step) in (1_i64..).zip(MIGRATIONS).skip(found) {
            tx.execute(AssertSqlSafe(step.replace("{bytewise}", Db::BYTEWISE))).await?;
            let done = query("INSERT INTO hames_migrations VALUES ($1)").bind(version);
            done.execute(&mut *tx).await?;
        }
        tx.commit().await.map(|()| found)
    })
}
