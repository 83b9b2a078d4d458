//! A session's numbered events. Only the holder of its lease adds to them.

use hames_kernel::seams::ops::{StoreError, Write};

use super::{Queue, schedule::Claim};
use crate::{
    sql::{Row, Sql, Value, signed},
    store::checked,
};

/// Consecutive events of one session, stored as one row.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// The number of its last event. A session's first event is number 1.
    pub last: u64,
    /// Names the run that has begun and not ended, after that event.
    pub open_run: Option<String>,
    /// One event on each line. An erasure leaves none.
    pub lines: String,
}

impl Chunk {
    fn read(row: &Row) -> Result<Self, StoreError> {
        Ok(Self { last: row.count(0)?, open_run: row.get(1)?, lines: row.get(2)? })
    }
}

impl Queue {
    /// Saves a write to a journal and the events that led to it, both or neither.
    pub async fn write(
        &self,
        claim: &Claim,
        write: Write<'_>,
        events: Option<&Chunk>,
    ) -> Result<(), StoreError> {
        let with = self.store_events(claim, events);
        self.store.commit(&claim.session, &claim.holder, write.into(), with).await
    }

    /// Adds events to many sessions at once. Returns the keys of those whose claims still held.
    pub async fn append(&self, chunks: &[(&Claim, &Chunk)]) -> Result<Vec<String>, StoreError> {
        if chunks.is_empty() {
            return Ok(Vec::new());
        }
        let keys = chunks.iter().map(|(claim, _)| claim.session.key.as_str());
        let rows = chunks.iter().map(|(claim, Chunk { last, open_run, lines })| {
            let (key, holder) = (&claim.session.key, &claim.holder);
            vec![
                key.into(),
                holder.into(),
                signed(*last).into(),
                open_run.as_ref().into(),
                lines.into(),
            ]
        });
        // `DO UPDATE` returns the row again if the statement is repeated.
        let insert = Sql::new(
            "WITH held AS MATERIALIZED (SELECT key, holder FROM hames_sessions WHERE key IN $1 ORDER BY key {lock}) \
             INSERT INTO hames_events SELECT key, column3, column4, column5 FROM held, (VALUES $2) AS added \
             WHERE key = column1 AND holder = column2 \
             ON CONFLICT (key, seq) DO UPDATE SET seq = excluded.seq RETURNING key",
        );
        let insert = insert.bind(Value::from_iter(keys.clone())).bind(Value::Rows(rows.collect()));
        let statements = Vec::from_iter([insert].into_iter().chain(self.notify(false, keys)));
        let rows = self.store.database.transaction(statements).await?;
        rows.iter().take(1).flatten().map(|row| row.get(0)).collect()
    }

    /// The statements that add `events`, for a transaction that has locked the session's row.
    pub(super) fn store_events<'a>(
        &self,
        claim: &'a Claim,
        events: Option<&'a Chunk>,
    ) -> Vec<Sql<'a>> {
        let Some(Chunk { last, open_run, lines }) = events else { return Vec::new() };
        let sql = "INSERT INTO hames_events SELECT key, $3, $4, $5 FROM hames_sessions \
            WHERE key = $1 AND holder = $2 ON CONFLICT DO NOTHING";
        let insert = claim.bind(sql).bind(signed(*last)).bind(open_run.as_ref()).bind(lines);
        [insert].into_iter().chain(self.notify(false, [claim.session.key.as_str()])).collect()
    }

    /// Up to `limit` chunks, from the one that holds the event after number `after`.
    pub async fn events(
        &self,
        key: &str,
        after: u64,
        limit: usize,
    ) -> Result<Vec<Chunk>, StoreError> {
        let sql = "SELECT seq, open_run, lines FROM hames_events \
            WHERE key = $1 AND seq > $2 ORDER BY seq LIMIT $3";
        self.read_chunks(sql, key, after, limit).await
    }

    /// Up to `limit` chunks that end before event number `before`, the latest first.
    pub async fn events_before(
        &self,
        key: &str,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Chunk>, StoreError> {
        let sql = "SELECT seq, open_run, lines FROM hames_events \
            WHERE key = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3";
        self.read_chunks(sql, key, before, limit).await
    }

    async fn read_chunks(
        &self,
        sql: &'static str,
        key: &str,
        bound: u64,
        limit: usize,
    ) -> Result<Vec<Chunk>, StoreError> {
        let select = Sql::new(sql).bind(checked(key)?).bind(signed(bound)).bind(signed(limit));
        self.store.database.run(select).await?.iter().map(Chunk::read).collect()
    }
}
