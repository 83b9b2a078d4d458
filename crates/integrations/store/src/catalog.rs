//! Listing and deleting sessions, which `SessionStore` does not cover.

use std::time::{Duration, SystemTime};

use hames_kernel::seams::ops::{SessionRef, StoreError};
use sqlx::{AssertSqlSafe, query, query_as};

use crate::{
    database::Dialect,
    journal::{checked, failed, signed},
    on_pool,
    store::{MAX_KEY_BYTES, SqlStore},
};

/// One session of a [list](SqlStore::list). Times are by the database's clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Its key, and the last affinity that it was written with.
    pub session: SessionRef,
    /// How many records its journal has.
    pub records: u64,
    /// When it was first run or edited.
    pub created: SystemTime,
    /// When it was last written to.
    pub updated: SystemTime,
    /// Whether a worker holds a lease on it that has not expired.
    pub leased: bool,
}

type Row = (String, Option<String>, i64, i64, i64, bool);

impl SqlStore {
    /// Up to `limit` sessions whose keys start with `prefix`, in the order of their keys' bytes.
    ///
    /// For the next page, give the last key as `after`.
    pub async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<SessionInfo>, StoreError> {
        let (prefix, after) = (checked(prefix)?, after.map(checked).transpose()?);
        // A range uses the index, and unlike `LIKE` it gives no character a meaning.
        let end = format!("{prefix}{}", char::MAX.to_string().repeat(MAX_KEY_BYTES));
        let (above, start) = match after {
            Some(after) if after >= prefix => (">", after),
            _ => (">=", prefix),
        };
        let rows: Vec<Row> = on_pool!(&self.database, |pool| {
            let sql = format!(
                "SELECT key, affinity, records, created_ms, updated_ms, expires_ms > {now} \
                 FROM hames_sessions WHERE key {above} $1 AND key < $2 AND records > 0 \
                 ORDER BY key LIMIT $3",
                now = Db::NOW
            );
            let page = query_as(AssertSqlSafe(sql)).bind(start).bind(&end).bind(signed(limit));
            page.fetch_all(pool).await.map_err(failed)?
        });
        let time = |ms: i64| SystemTime::UNIX_EPOCH + Duration::from_millis(ms.unsigned_abs());
        let info = |(key, affinity, records, created, updated, leased): Row| SessionInfo {
            session: SessionRef { key, affinity: affinity.map(Into::into) },
            records: records.unsigned_abs(),
            created: time(created),
            updated: time(updated),
            leased,
        };
        Ok(rows.into_iter().map(info).collect())
    }

    /// Removes a session and its journal for good, if there is one.
    ///
    /// Fails with [`StoreError::Leased`] while a run holds it.
    pub async fn delete(&self, key: &str) -> Result<(), StoreError> {
        let key = checked(key)?;
        let remains = on_pool!(&self.database, |pool| {
            let sql =
                format!("DELETE FROM hames_sessions WHERE key = $1 AND expires_ms <= {}", Db::NOW);
            let deleted = query(AssertSqlSafe(sql)).bind(key).execute(pool).await;
            let find = query("SELECT 1 FROM hames_sessions WHERE key = $1").bind(key);
            deleted.map_err(failed)?.rows_affected() == 0
                && find.fetch_optional(pool).await.map_err(failed)?.is_some()
        });
        if remains { Err(StoreError::Leased) } else { Ok(()) }
    }
}
