//! The `SessionStore` implementation: records and leases.

use std::time::Duration;

use hames_kernel::{
    BoxError,
    seams::ops::{SessionRef, SessionStore, StoreError},
};
use sqlx::{AssertSqlSafe, QueryBuilder, query, query_scalar};

use crate::{
    database::Dialect,
    on_pool,
    store::{MAX_KEY_BYTES, SqlStore},
};

/// Few enough that the prepared statement of each size stays cached.
const ROWS_PER_INSERT: usize = 32;

impl SessionStore for SqlStore {
    async fn load(
        &self,
        session: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        let (key, from) = (checked(&session.key)?, signed(from));
        on_pool!(&self.database, |pool| {
            let count = query_scalar("SELECT records FROM hames_sessions WHERE key = $1").bind(key);
            let count: i64 = count.fetch_optional(pool).await.map_err(failed)?.unwrap_or(0);
            let end = count.min(from.saturating_add(signed(limit)));
            if end <= from {
                return Ok(Vec::new());
            }
            let sql = "SELECT line FROM hames_records \
                WHERE key = $1 AND seq >= $2 AND seq < $3 ORDER BY seq";
            let lines = query_scalar(sql).bind(key).bind(from).bind(end).fetch_all(pool);
            let lines: Vec<String> = lines.await.map_err(failed)?;
            match end - from - signed(lines.len()) {
                0 => Ok(lines),
                lost => Err(failed(format!(
                    "`hames_records` has lost {lost} of records {from}..{end} of session `{key}`"
                ))),
            }
        })
    }

    async fn append(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
    ) -> Result<(), StoreError> {
        self.rewrite(session, holder, at, records, &[]).await
    }

    async fn rewrite(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
        replaced: &[(u64, String)],
    ) -> Result<(), StoreError> {
        let (key, at) = (checked(&session.key)?, signed(at));
        let affinity = session.affinity.as_deref().map(checked).transpose()?;
        on_pool!(&self.database, |pool| {
            let mut tx = pool.begin_with(Db::BEGIN).await.map_err(failed)?;
            // This locks the row, so the lease cannot change hands before the commit.
            let sql = format!(
                "UPDATE hames_sessions \
                 SET records = records + $3, affinity = coalesce($4, affinity), updated_ms = {now} \
                 WHERE key = $1 AND holder = $2 RETURNING records - $3",
                now = Db::NOW
            );
            let fence = query_scalar::<_, i64>(AssertSqlSafe(sql)).bind(key).bind(holder);
            let fence = fence.bind(signed(records.len())).bind(affinity);
            match fence.fetch_optional(&mut *tx).await.map_err(failed)? {
                None => return Err(StoreError::Leased),
                Some(had) if had != at => return Err(StoreError::Conflict),
                Some(_) => {}
            }
            let mut seqs = at..;
            for lines in records.chunks(ROWS_PER_INSERT) {
                let mut insert =
                    QueryBuilder::<Db>::new("INSERT INTO hames_records (key, seq, line) ");
                insert.push_values(lines.iter().zip(&mut seqs), |mut row, (line, seq)| {
                    row.push_bind(key).push_bind(seq).push_bind(line);
                });
                insert.build().execute(&mut *tx).await.map_err(failed)?;
            }
            for (seq, line) in replaced {
                let update =
                    query("UPDATE hames_records SET line = $3 WHERE key = $1 AND seq = $2");
                update
                    .bind(key)
                    .bind(signed(*seq))
                    .bind(line)
                    .execute(&mut *tx)
                    .await
                    .map_err(failed)?;
            }
            if !replaced.is_empty() {
                let delete = query("DELETE FROM hames_checkpoints WHERE key = $1").bind(key);
                delete.execute(&mut *tx).await.map_err(failed)?;
            }
            tx.commit().await.map_err(failed)
        })
    }

    async fn save_checkpoint(
        &self,
        session: &SessionRef,
        holder: &str,
        checkpoint: &str,
    ) -> Result<(), StoreError> {
        let key = checked(&session.key)?;
        on_pool!(&self.database, |pool| {
            let mut tx = pool.begin_with(Db::BEGIN).await.map_err(failed)?;
            // This locks the row, so that a worker that was replaced cannot bring back what its successor erased.
            let fence =
                query("UPDATE hames_sessions SET holder = holder WHERE key = $1 AND holder = $2");
            if fence.bind(key).bind(holder).execute(&mut *tx).await.map_err(failed)?.rows_affected()
                == 0
            {
                return Err(StoreError::Leased);
            }
            let sql = "INSERT INTO hames_checkpoints (key, state) VALUES ($1, $2) \
                ON CONFLICT (key) DO UPDATE SET state = excluded.state";
            query(sql).bind(key).bind(checkpoint).execute(&mut *tx).await.map_err(failed)?;
            tx.commit().await.map_err(failed)
        })
    }

    async fn load_checkpoint(&self, session: &SessionRef) -> Result<Option<String>, StoreError> {
        let (sql, key) =
            ("SELECT state FROM hames_checkpoints WHERE key = $1", checked(&session.key)?);
        on_pool!(&self.database, |pool| query_scalar(sql)
            .bind(key)
            .fetch_optional(pool)
            .await
            .map_err(failed))
    }

    async fn lease(&self, session: &SessionRef, holder: &str) -> Result<Duration, StoreError> {
        let key = checked(&session.key)?;
        let taken = on_pool!(&self.database, |pool| {
            let sql = format!(
                "INSERT INTO hames_sessions AS it (key, records, holder, expires_ms, created_ms, updated_ms) \
                 VALUES ($1, 0, $2, {now} + $3, {now}, {now}) \
                 ON CONFLICT (key) DO UPDATE SET holder = $2, expires_ms = {now} + $3 \
                 WHERE it.holder = $2 OR it.expires_ms <= {now}",
                now = Db::NOW
            );
            let take = query(AssertSqlSafe(sql)).bind(key).bind(holder);
            let take = take.bind(signed(self.term.as_millis()));
            take.execute(pool).await.map_err(failed)?.rows_affected()
        });
        if taken == 1 { Ok(self.term) } else { Err(StoreError::Leased) }
    }

    async fn release(&self, session: &SessionRef, holder: &str) -> Result<(), StoreError> {
        let key = checked(&session.key)?;
        let sql = "UPDATE hames_sessions SET holder = NULL, expires_ms = 0 \
            WHERE key = $1 AND holder = $2";
        on_pool!(&self.database, |pool| {
            query(sql).bind(key).bind(holder).execute(pool).await.map(drop).map_err(failed)
        })
    }
}

/// Refuses what only one of the databases could keep.
pub(crate) fn checked(key: &str) -> Result<&str, StoreError> {
    if key.len() > MAX_KEY_BYTES || key.contains('\0') {
        let rule = format!("a key or affinity may have at most {MAX_KEY_BYTES} bytes, and no NUL");
        return Err(failed(rule));
    }
    Ok(key)
}

pub(crate) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn failed(cause: impl Into<BoxError>) -> StoreError {
    StoreError::Failed(cause.into())
}
