//! A session's numbered events. Only the holder of its lease adds to them.

use hames_kernel::seams::ops::{StoreError, Write};

use super::{Queue, schedule::Claim};
use crate::{
    sql::{MAX_ROWS, Row, Sql, Value, signed},
    store::checked,
};

/// The one event that the store itself adds, as a chunk of its own: a writer with no [`Claim`] changed the conversation.
pub const AMENDED: &str = "\"amended\"";

/// Consecutive events of one session, stored as one row.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// The number of its last event. A session's first event is number 1.
    pub last: u64,
    /// Names the run that has begun and not ended, after that event.
    pub open_run: Option<String>,
    /// One event on each line. An erasure leaves none but [`AMENDED`].
    pub lines: String,
}

impl Chunk {
    fn read(row: &Row) -> Result<Self, StoreError> {
        Ok(Self { last: row.count(0)?, open_run: row.get(1)?, lines: row.get(2)? })
    }

    /// The statement that adds it, for a transaction that has locked the session's row.
    pub(super) fn insert<'a>(&'a self, claim: &'a Claim) -> Sql<'a> {
        let sql = "INSERT INTO hames_events SELECT key, $3, $4, $5 FROM hames_sessions \
            WHERE key = $1 AND holder = $2 ON CONFLICT DO NOTHING";
        claim.bind(sql).bind(signed(self.last)).bind(self.open_run.as_ref()).bind(&self.lines)
    }
}

impl Queue {
    /// Saves a write to a journal and the events that led to it, both or neither.
    ///
    /// Other processes hear of them with the next [`append`](Self::append) or [`release`](Self::release), since
    /// PostgreSQL commits the transactions that notify one at a time.
    pub async fn write(
        &self,
        claim: &Claim,
        write: Write<'_>,
        events: Option<&Chunk>,
    ) -> Result<(), StoreError> {
        let with = Vec::from_iter(events.map(|chunk| chunk.insert(claim)));
        self.store.commit(&claim.session, &claim.holder, write.into(), with).await
    }

    /// Adds events to many sessions at once, and tells other processes that the `changed` sessions have new ones.
    /// Returns the keys of the chunks whose claims still held.
    pub async fn append(
        &self,
        chunks: &[(&Claim, &Chunk)],
        changed: &[&str],
    ) -> Result<Vec<String>, StoreError> {
        let mut statements = Vec::from_iter(chunks.chunks(MAX_ROWS).map(insert_all));
        let inserts = statements.len();
        statements.extend(self.notify(false, changed.iter().copied()));
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.store.transaction(statements).await?;
        rows.iter().take(inserts).flatten().map(|row| row.get(0)).collect()
    }

    /// The statements that add [`AMENDED`], if `holder` has the lease, the journal has this many `records`, and the
    /// session has been sent at least `min_inputs`.
    pub(crate) fn store_amended<'a>(
        &self,
        key: &'a str,
        holder: &'a str,
        records: u64,
        min_inputs: i64,
    ) -> Vec<Sql<'a>> {
        let sql = "INSERT INTO hames_events SELECT key, coalesce(seq, 0) + 1, open_run, $3 FROM hames_sessions \
            LEFT JOIN (SELECT seq, open_run FROM hames_events WHERE key = $1 ORDER BY seq DESC LIMIT 1) AS last ON true \
            WHERE key = $1 AND holder = $2 AND records = $4 AND inputs >= $5";
        let insert = Sql::new(sql).bind(key).bind(holder).bind(AMENDED).bind(signed(records));
        let sql = "SELECT pg_notify($1, $2) FROM hames_sessions WHERE key = $3 AND inputs >= $4";
        let notify =
            self.notices(sql, false, [key]).into_iter().map(|it| it.bind(key).bind(min_inputs));
        [insert.bind(min_inputs)].into_iter().chain(notify).collect()
    }

    /// Up to `limit` chunks, from the one that holds event number `after`. If that is its last, it has no lines.
    pub async fn events(
        &self,
        key: &str,
        after: u64,
        limit: usize,
    ) -> Result<Vec<Chunk>, StoreError> {
        let sql = "SELECT seq, open_run, CASE WHEN seq > $2 THEN lines ELSE '' END FROM hames_events \
            WHERE key = $1 AND seq >= $2 ORDER BY seq LIMIT $3";
        let select = Sql::new(sql).bind(checked(key)?).bind(signed(after)).bind(signed(limit));
        self.store.run(select).await?.iter().map(Chunk::read).collect()
    }
}

/// Adds each chunk whose claim holds, and returns its key. `DO UPDATE` returns it again if the statement is repeated.
fn insert_all<'a>(chunks: &[(&'a Claim, &'a Chunk)]) -> Sql<'a> {
    let keys = Value::from_iter(chunks.iter().map(|(claim, _)| &claim.session.key));
    let rows =
        chunks.iter().map(|&(Claim { session, holder, .. }, Chunk { last, open_run, lines })| {
            vec![
                (&session.key).into(),
                holder.into(),
                signed(*last).into(),
                open_run.as_ref().into(),
                lines.into(),
            ]
        });
    let sql = "WITH held AS MATERIALIZED (SELECT key, holder FROM hames_sessions WHERE key IN $1 ORDER BY key {lock}) \
        INSERT INTO hames_events SELECT key, column3, column4, column5 FROM held, (VALUES $2) AS added \
        WHERE key = column1 AND holder = column2 \
        ON CONFLICT (key, seq) DO UPDATE SET seq = excluded.seq RETURNING key";
    Sql::new(sql).bind(keys).bind(Value::Rows(rows.collect()))
}
