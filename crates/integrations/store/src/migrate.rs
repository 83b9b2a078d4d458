//! The tables. sqlx's own migrator is not used: an application that shares the database would share its table.

use sqlx::{AssertSqlSafe, Executor, RawSql, Row, raw_sql};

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
", r#"
    ALTER TABLE hames_sessions ADD COLUMN status      TEXT;   -- NULL until the journal has been replayed
    ALTER TABLE hames_sessions ADD COLUMN pending     TEXT;
    ALTER TABLE hames_sessions ADD COLUMN deadline_ms BIGINT; -- the earliest, of the pending calls
    ALTER TABLE hames_sessions ADD COLUMN queued_ms   BIGINT; -- when the first queued input is due
    ALTER TABLE hames_sessions ADD COLUMN wake_ms     BIGINT; -- when a worker should next take it
    ALTER TABLE hames_sessions ADD COLUMN attempts    BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE hames_sessions ADD COLUMN inputs      BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE hames_sessions ADD COLUMN data        TEXT;
    UPDATE hames_sessions SET status = 'idle' WHERE records = 0 OR EXISTS (
        SELECT 1 FROM hames_records AS last
        WHERE last.key = hames_sessions.key AND last.seq = hames_sessions.records - 1
        AND line LIKE '%,"entry":{"run_ended":{"stop":{"type":"completed"}}}}' AND line NOT LIKE '%"child":%'
    );
    CREATE INDEX hames_sessions_by_status ON hames_sessions (status, key);
    CREATE INDEX hames_sessions_by_wake ON hames_sessions (wake_ms) WHERE wake_ms IS NOT NULL;
    CREATE TABLE hames_inputs (
        key         TEXT COLLATE {bytewise} NOT NULL REFERENCES hames_sessions ON DELETE CASCADE,
        id          TEXT COLLATE {bytewise} NOT NULL,
        seq         BIGINT NOT NULL,
        due_ms      BIGINT NOT NULL,
        after_event BIGINT NOT NULL,
        is_live     BIGINT NOT NULL,
        body        TEXT, -- NULL once it is done; the row stays, to refuse a repeat
        PRIMARY KEY (key, id)
    );
    CREATE INDEX hames_inputs_queued ON hames_inputs (key, is_live, due_ms, seq) WHERE body IS NOT NULL;
    CREATE TABLE hames_events (
        key      TEXT COLLATE {bytewise} NOT NULL REFERENCES hames_sessions ON DELETE CASCADE,
        seq      BIGINT NOT NULL, -- the number of the last event in `lines`
        open_run TEXT,
        lines    TEXT NOT NULL,
        PRIMARY KEY (key, seq)
    );
"#];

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

/// How many steps `table` counts; `None` if there is no such table.
pub(crate) async fn version(database: &Database, table: &str) -> sqlx::Result<Option<usize>> {
    match on_pool!(database, |pool| count_rows(table)
        .fetch_one(pool)
        .await
        .and_then(|row| row.try_get::<i64, _>(0)))
    {
        // SQLite's general error, and PostgreSQL's `undefined_table`.
        Err(sqlx::Error::Database(fault))
            if matches!(fault.code().as_deref(), Some("1" | "42P01")) =>
        {
            Ok(None)
        }
        counted => counted.map(|steps| Some(steps as usize)),
    }
}

/// It is not prepared, as a pooler could give the next statement another connection.
fn count_rows(table: &str) -> RawSql {
    raw_sql(AssertSqlSafe(format!("SELECT count(*) FROM {table}")))
}

/// Returns the version that it found in `table`.
async fn apply(database: &Database, table: &str, steps: &[&str]) -> sqlx::Result<usize> {
    // Tables that are up to date need no lock, and no right to create any.
    let found = version(database, table).await.ok().flatten().unwrap_or(0);
    if found >= steps.len() {
        return Ok(found);
    }
    on_pool!(database, |pool| {
        let mut tx = pool.begin_with(Db::BEGIN_MIGRATION).await?;
        let create = format!("CREATE TABLE IF NOT EXISTS {table} (version BIGINT PRIMARY KEY)");
        tx.execute(AssertSqlSafe(create)).await?;
        let found = count_rows(table).fetch_one(&mut *tx).await?.try_get::<i64, _>(0)? as usize;
        for (number, step) in (1_i64..).zip(steps).skip(found) {
            tx.execute(AssertSqlSafe(step.replace("{bytewise}", Db::BYTEWISE))).await?;
            tx.execute(AssertSqlSafe(format!("INSERT INTO {table} VALUES ({number})"))).await?;
        }
        tx.commit().await.map(|()| found)
    })
}
