//! Which sessions are due, and who has them. A claim is the session's own lease, so one fence covers every write.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use hames_kernel::{
    SessionStatus,
    seams::ops::{SessionRef, StoreError},
};
use hames_protocol::run::to_unix_ms;

use super::{Queue, events::Chunk};
use crate::{
    sql::{Row, Sql, Value, signed},
    store::{checked, lock},
};

/// A session whose lease has been taken.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {
    /// The session.
    pub session: SessionRef,
    /// The name that the lease is held under.
    pub holder: String,
    /// How often it has been claimed since a claim last ended well, this time included.
    pub attempts: u64,
    /// How many records its journal has.
    pub records: u64,
    /// The last [`Release::data`].
    pub data: Option<String>,
}

/// Which of the sessions that are due to take.
#[derive(Clone, Debug)]
pub struct Filter<'a> {
    /// Those whose keys start with this.
    pub prefix: &'a str,
    /// Those with this many [attempts](Claim::attempts) if the last one's lease ran out, and otherwise with 0.
    pub crashes: Range<u64>,
    /// At most this many, the longest due first.
    pub limit: usize,
}

/// What is saved as a claim ends.
#[derive(Clone, Debug)]
pub struct Release<'a> {
    /// The last events.
    pub events: Option<&'a Chunk>,
    /// The ids of the inputs that are done.
    pub done: &'a [String],
    /// What later claims are given.
    pub data: Option<String>,
    /// When the session is to be claimed again.
    pub next: Next<'a>,
    /// How long after that time it counts as due, where another scheduler is expected to come first.
    pub lag: Duration,
}

/// When a session is to be claimed again.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum Next<'a> {
    /// The claim ended well, and the journal has this `status`. The next is `at` this time, or earlier if an input is
    /// due that is not one of those `waiting`.
    Work { status: SessionStatus, at: Option<SystemTime>, waiting: &'a [String] },
    /// The claim failed, and the next is after this long.
    Retry(Duration),
    /// Not until an input [unparks](super::NewInput::unparks) it, which one may have done during the claim.
    Park,
}

impl Claim {
    /// A statement in which `$1` is the key and `$2` the holder.
    pub(super) fn bind(&self, sql: &'static str) -> Sql<'_> {
        Sql::new(sql).bind(&self.session.key).bind(&self.holder)
    }

    fn read(row: &Row) -> Result<Self, StoreError> {
        let affinity = row.get::<Option<String>>(1)?.map(Into::into);
        Ok(Self {
            session: SessionRef { key: row.get(0)?, affinity },
            holder: row.get(2)?,
            attempts: row.count(3)?,
            records: row.count(4)?,
            data: row.get(5)?,
        })
    }
}

/// A statement that updates the sessions of a [`Filter`], which takes `$1` to `$4`.
macro_rules! update_due {
    ($filter:expr, $set:literal, $returning:literal) => {
        Sql::new(concat!(
            "WITH due AS MATERIALIZED ( \
                 SELECT key FROM hames_sessions WHERE wake_ms <= {now} AND expires_ms <= {now} \
                 AND substr(key, 1, length($1)) = $1 \
                 AND CASE WHEN holder IS NULL THEN 0 ELSE attempts END BETWEEN $2 AND $3 - 1 \
                 ORDER BY wake_ms LIMIT $4 {skip_locked} \
             ) UPDATE hames_sessions SET ",
            $set,
            " WHERE key IN (SELECT key FROM due) RETURNING ",
            $returning
        ))
        .bind($filter.prefix)
        .bind(signed($filter.crashes.start))
        .bind(signed($filter.crashes.end))
        .bind(signed($filter.limit))
    };
}

impl Queue {
    /// Takes the leases of sessions that are due and that nobody holds, or whose holder's lease has expired.
    pub async fn claim_due(&self, filter: Filter<'_>) -> Result<Vec<Claim>, StoreError> {
        let claim = update_due!(
            filter,
            "holder = $5, expires_ms = {now} + $6, attempts = attempts + 1",
            "key, affinity, holder, attempts, records, data"
        );
        let rows = self.store.run(claim.bind(new_holder()).bind(self.term())).await?;
        rows.iter().map(Claim::read).collect()
    }

    /// The keys of the sessions that [`claim_due`](Self::claim_due) would take, for another scheduler. None of them is
    /// returned again for `delay`, unless it is sent an input.
    pub async fn hand_over_due(
        &self,
        filter: Filter<'_>,
        delay: Duration,
    ) -> Result<Vec<String>, StoreError> {
        let postpone =
            update_due!(filter, "wake_ms = {now} + $5", "key").bind(signed(delay.as_millis()));
        self.store.run(postpone).await?.iter().map(|row| row.get(0)).collect()
    }

    /// Takes the lease of one session, due or not. `None` if there is no such session or it is parked, and
    /// [`StoreError::Leased`] while another holds it.
    pub async fn claim(&self, key: &str) -> Result<Option<Claim>, StoreError> {
        let key = checked(key)?;
        let take = Sql::new(
            "UPDATE hames_sessions SET holder = $2, expires_ms = {now} + $3, attempts = attempts + 1, \
             wake_ms = coalesce(wake_ms, {now}) \
             WHERE key = $1 AND (expires_ms <= {now} OR holder = $2) AND coalesce(status, '') <> 'parked' \
             RETURNING key, affinity, holder, attempts, records, data",
        );
        let taken = self.store.run(take.bind(key).bind(new_holder()).bind(self.term())).await?;
        if let Some(row) = taken.first() {
            return Claim::read(row).map(Some);
        }
        let find = Sql::new(
            "SELECT 1 FROM hames_sessions WHERE key = $1 AND coalesce(status, '') <> 'parked'",
        );
        self.store.run(find.bind(key)).await?.first().map_or(Ok(None), |_| Err(StoreError::Leased))
    }

    /// Extends a claim by one term. Fails with [`StoreError::Leased`] if anyone has taken the session since.
    ///
    /// Once it `has_progressed`, the attempts before it no longer count.
    pub async fn renew(&self, claim: &Claim, has_progressed: bool) -> Result<(), StoreError> {
        let sql = "UPDATE hames_sessions SET expires_ms = {now} + $3, attempts = coalesce($4, attempts) \
            WHERE key = $1 AND holder = $2 RETURNING 1";
        let renewed = self
            .store
            .run(claim.bind(sql).bind(self.term()).bind(has_progressed.then_some(1)))
            .await?;
        renewed.first().map(drop).ok_or(StoreError::Leased)
    }

    /// Ends a claim in one transaction. Returns how long it is until the session is to be claimed again, if it is.
    pub async fn release(
        &self,
        claim: &Claim,
        release: Release<'_>,
    ) -> Result<Option<Duration>, StoreError> {
        let Release { events, done, data, next, lag } = release;
        let mut statements = vec![lock(&claim.session.key, &claim.holder)];
        statements.extend(events.map(|chunk| chunk.insert(claim)));
        statements.extend(self.notify(false, [claim.session.key.as_str()]));
        if !done.is_empty() {
            let sql = "UPDATE hames_inputs SET body = NULL \
                WHERE id IN $3 AND key = (SELECT key FROM hames_sessions WHERE key = $1 AND holder = $2)";
            statements.push(claim.bind(sql).bind(Value::from_iter(done)));
        }
        macro_rules! free_and_set {
            ($set:literal) => {
                claim
                    .bind(concat!(
                        "UPDATE hames_sessions SET holder = NULL, expires_ms = 0, data = coalesce($3, data), ",
                        $set,
                        " WHERE key = $1 AND holder = $2 RETURNING wake_ms - $4 - {now}"
                    ))
                    .bind(data)
                    .bind(signed(lag.as_millis()))
            };
        }
        statements.push(match next {
            Next::Work { status, at, waiting } => free_and_set!(
                "attempts = 0, (queued_ms, wake_ms, status) = ( \
                     SELECT min(due_ms), $4 + CASE WHEN min(due_ms) < $6 THEN min(due_ms) ELSE coalesce($6, min(due_ms)) END, \
                     CASE WHEN $5 = 'idle' AND count(*) > 0 THEN 'due' ELSE $5 END \
                     FROM hames_inputs WHERE key = $1 AND body IS NOT NULL AND (id IN $7) IS NOT TRUE \
                 )"
            )
            .bind(status.to_string())
            .bind(at.map(|at| signed(to_unix_ms(at))))
            .bind(Value::from_iter(waiting)),
            Next::Retry(delay) => free_and_set!("wake_ms = {now} + $4 + $5").bind(signed(delay.as_millis())),
            Next::Park => free_and_set!(
                "wake_ms = CASE WHEN attempts = $5 THEN NULL ELSE {now} END, \
                 status = CASE WHEN attempts = $5 THEN 'parked' ELSE status END"
            )
            .bind(signed(claim.attempts)),
        });
        let rows = self.store.transaction(statements).await?;
        let wait: Option<i64> =
            rows.last().and_then(|rows| rows.first()).ok_or(StoreError::Leased)?.get(0)?;
        Ok(wait.map(|ms| Duration::from_millis(ms.max(0) as u64)))
    }

    fn term(&self) -> i64 {
        signed(self.store.term.as_millis())
    }
}

fn new_holder() -> String {
    uuid::Uuid::new_v4().to_string()
}
