//! The tables. sqlx's own migrator is not used: an application that shares the database would share its table.

use sqlx::{AssertSqlSafe, Executor, Row, raw_sql};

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

/// Returns the version that it found in `table`.
async fn apply(database: &Database, table: &str, steps: &[&str]) -> sqlx::Result<usize> {
    on_pool!(database, |pool| {
        // No statement is prepared, as a pooler could give the next one another connection.
        let version = || raw_sql(AssertSqlSafe(format!("SELECT count(*) FROM {table}")));
        let count =
            |row: <Db as sqlx::Database>::Row| row.try_get::<i64, _>(0).map(|it| it as usize);
        // Tables that are up to date need no lock, and no right to create any.
        let found = version().fetch_one(pool).await.and_then(count).unwrap_or(0);
        if found >= steps.len() {
            return Ok(found);
        }
        let mut tx = pool.begin_with(Db::BEGIN_MIGRATION).await?;
        let create = format!("CREATE TABLE IF NOT EXISTS {table} (version BIGINT PRIMARY KEY)");
        tx.execute(AssertSqlSafe(create)).await?;
        let found = count(version().fetch_one(&mut *tx).await?)?;
        for (number, step) in (1_i64..).zip(steps).skip(found) {
            tx.execute(AssertSqlSafe(step.replace("{bytewise}", Db::BYTEWISE))).await?;
            tx.execute(AssertSqlSafe(format!("INSERT INTO {table} VALUES ({number})"))).await?;
        }
        tx.commit().await.map(|()| found)
    })
}
