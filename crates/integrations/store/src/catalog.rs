//! Listing and deleting sessions, which `SessionStore` does not cover.

use std::time::SystemTime;

use hames_kernel::{
    Pending, SessionStatus,
    seams::ops::{SessionRef, StoreError},
};
use hames_protocol::run::from_unix_ms;

use crate::{
    queue::Queue,
    sql::{Row, Sql, failed, signed},
    store::{MAX_KEY_BYTES, SqlStore, checked},
};

/// One session of a [list](SqlStore::list). Times are by the database's clock.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Its key, and the last affinity that it was written with.
    pub session: SessionRef,
    /// How many records its journal has.
    pub records: u64,
    /// When it was first run, edited or sent an input.
    pub created: SystemTime,
    /// When it was last written to.
    pub updated: SystemTime,
    /// Whether a worker holds a lease on it that has not expired.
    pub leased: bool,
    /// What it is doing.
    pub status: SessionStatus,
    /// When its first queued input is due, or the first deadline of a pending call passes.
    pub due: Option<SystemTime>,
    /// The calls that wait for an answer. Empty during a run.
    pub pending: Vec<Pending>,
}

// JSON has no NaN, so the calls' inputs equal themselves.
impl Eq for SessionInfo {}

macro_rules! select_where {
    ($condition:literal) => {
        Sql::new(concat!(
            "SELECT key, affinity, records, created_ms, updated_ms, expires_ms > {now}, \
             coalesce(status, 'running'), queued_ms, deadline_ms, coalesce(pending, '[]') \
             FROM hames_sessions WHERE (records > 0 OR inputs > 0) AND ",
            $condition
        ))
    };
}

impl SessionInfo {
    fn read(row: &Row) -> Result<Self, StoreError> {
        let time = |column| Ok(row.get::<Option<i64>>(column)?.map(|ms| from_unix_ms(ms as u64)));
        let (queued, deadline): (Result<_, StoreError>, _) = (time(7), time(8));
        let affinity = row.get::<Option<String>>(1)?.map(Into::into);
        Ok(Self {
            session: SessionRef { key: row.get(0)?, affinity },
            records: row.count(2)?,
            created: from_unix_ms(row.count(3)?),
            updated: from_unix_ms(row.count(4)?),
            leased: row.get(5)?,
            status: row.get::<String>(6)?.parse().map_err(failed)?,
            due: queued?.into_iter().chain(deadline?).min(),
            pending: serde_json::from_str(&row.get::<String>(9)?).map_err(failed)?,
        })
    }
}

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
        let select = select_where!("key >= $1 AND key < $2 ORDER BY key LIMIT $3");
        self.read_infos(page(select, prefix, after, limit)?).await
    }

    /// Like [`list`](Self::list), for the sessions that have one status. It reads an index, and no other session.
    pub async fn list_by_status(
        &self,
        status: SessionStatus,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<SessionInfo>, StoreError> {
        let select = select_where!("status = $4 AND key >= $1 AND key < $2 ORDER BY key LIMIT $3");
        self.read_infos(page(select, prefix, after, limit)?.bind(status.to_string())).await
    }

    /// One session, if there is one under `key`.
    pub async fn info(&self, key: &str) -> Result<Option<SessionInfo>, StoreError> {
        Ok(self.read_infos(select_where!("key = $1").bind(checked(key)?)).await?.pop())
    }

    async fn read_infos(&self, select: Sql<'_>) -> Result<Vec<SessionInfo>, StoreError> {
        self.run(select).await?.iter().map(SessionInfo::read).collect()
    }

    /// Removes a session for good, if there is one, with its journal, inputs and events.
    ///
    /// Fails with [`StoreError::Leased`] while a run holds it.
    pub async fn delete(&self, key: &str) -> Result<(), StoreError> {
        let key = checked(key)?;
        let delete = Sql::new("DELETE FROM hames_sessions WHERE key = $1 AND expires_ms <= {now}");
        let find = Sql::new("SELECT 1 FROM hames_sessions WHERE key = $1");
        let notify = Queue::new(self.clone()).notify(false, [key]);
        let rows =
            self.transaction([delete.bind(key), find.bind(key)].into_iter().chain(notify)).await?;
        if !rows.iter().take(2).all(Vec::is_empty) {
            return Err(StoreError::Leased);
        }
        self.database.drop_old_pages().await;
        Ok(())
    }
}

/// Binds the first key of a page, the key past its last, and its length.
fn page<'a>(
    select: Sql<'a>,
    prefix: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Sql<'a>, StoreError> {
    // A range uses the index, and unlike `LIKE` it gives no character a meaning.
    let end = format!("{}{}", checked(prefix)?, char::MAX.to_string().repeat(MAX_KEY_BYTES));
    // No key has a NUL, so this is the least that follows `after`.
    let next = after.map(checked).transpose()?.map(|after| format!("{after}\u{1}"));
    Ok(select.bind(next.unwrap_or_default().max(prefix.into())).bind(end).bind(signed(limit)))
}
