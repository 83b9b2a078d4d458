//! The tables. sqlx's own migrator is not used: an application that shares the database would share its table.

use sqlx::{AssertSqlSafe, Executor, query, query_scalar};

use crate::{
    database::{Database, Dialect, failed},
    error::OpenError,
    on_pool,
};

/// Released steps never change; new ones are appended.
pub(crate) const SESSIONS: &[&str] = &["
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
", "
    CREATE TABLE hames_checkpoints (
        key   TEXT COLLATE {bytewise} NOT NULL PRIMARY KEY REFERENCES hames_sessions ON DELETE CASCADE,
        state TEXT NOT NULL
    );
"];

/// Brings the tables of `owner` up to date.
pub(crate) async fn run(
    database: &Database,
    owner: &'static str,
    steps: &[&str],
) -> Result<(), OpenError> {
    let applied = apply(database, &format!("{owner}_migrations"), steps).await;
    match applied.map_err(|cause| failed(database.name(), cause))? {
        found if found > steps.len() => Err(OpenError::Newer { owner, found, known: steps.len() }),
        _ => Ok(()),
    }
}

/// Returns the version that it found in `table`.
async fn apply(database: &Database, table: &str, steps: &[&str]) -> sqlx::Result<usize> {
    on_pool!(database, |pool| {
        let version =
            || query_scalar::<_, i64>(AssertSqlSafe(format!("SELECT count(*) FROM {table}")));
        // Tables that are up to date need no lock, and no right to create any.
        let found = version().fetch_one(pool).await.unwrap_or(0) as usize;
        if found >= steps.len() {
            return Ok(found);
        }
        let mut tx = pool.begin_with(Db::BEGIN_MIGRATION).await?;
        let create = format!("CREATE TABLE IF NOT EXISTS {table} (version BIGINT PRIMARY KEY)");
        tx.execute(AssertSqlSafe(create)).await?;
        let found = version().fetch_one(&mut *tx).await? as usize;
        for (number, step) in (1_i64..).zip(steps).skip(found) {
            tx.execute(AssertSqlSafe(step.replace("{bytewise}", Db::BYTEWISE))).await?;
            let done = query(AssertSqlSafe(format!("INSERT INTO {table} VALUES ($1)")));
            done.bind(number).execute(&mut *tx).await?;
        }
        tx.commit().await.map(|()| found)
    })
}
