//! A session's inputs. Each is stored once, by its id.

use std::time::SystemTime;

use hames_kernel::seams::ops::StoreError;
use hames_protocol::run::{from_unix_ms, to_unix_ms};

use super::Queue;
use crate::{
    sql::{Row, Sql, failed, signed},
    store::checked,
};

/// An input to store.
#[derive(Clone, Copy, Debug)]
pub struct NewInput<'a> {
    /// Names it within its session.
    pub id: &'a str,
    /// What it says.
    pub body: &'a str,
    /// It is not due before this time.
    pub at: Option<SystemTime>,
    /// Whether it is meant for the run that is under way, and so does not wait its turn.
    pub is_live: bool,
    /// Whether it sets a session going that is parked or backing off.
    pub unparks: bool,
}

/// An input that is not done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Queued {
    /// What it says.
    pub body: String,
    /// When it was stored, or the later time that it was set for.
    pub due: SystemTime,
}

/// What the holder of a session has to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inbox {
    /// The inputs that are due, in order: all the live ones, and the first two of the others.
    pub due: Vec<Queued>,
    /// How many inputs the session has been sent.
    pub sent: u64,
    /// The number of its last event.
    pub last_event: u64,
    /// The [`open_run`](super::Chunk::open_run) after that event.
    pub open_run: Option<String>,
    /// The database's clock.
    pub now: SystemTime,
}

impl Queued {
    fn read(row: &Row) -> Result<Self, StoreError> {
        Ok(Self { body: row.get(0)?, due: from_unix_ms(row.count(1)?) })
    }
}

impl Queue {
    /// Stores an input and wakes its session, unless the session has had one with that id.
    ///
    /// Returns the number of the session's last event when the input was first stored, and whether that was now.
    pub async fn send(&self, key: &str, input: NewInput<'_>) -> Result<(u64, bool), StoreError> {
        let (key, id) = (checked(key)?, input.id);
        let at = signed(input.at.map_or(0, to_unix_ms));
        // Even a timer wakes the session now, so that an engine learns when it is due.
        let wake = Sql::new(
            "INSERT INTO hames_sessions AS it \
             (key, records, expires_ms, created_ms, updated_ms, status, inputs, wake_ms, queued_ms) \
             VALUES ($1, 0, 0, {now}, {now}, 'due', 1, {now}, CASE WHEN $3 > {now} THEN $3 ELSE {now} END) \
             ON CONFLICT (key) DO UPDATE SET inputs = it.inputs + 1, \
             queued_ms = CASE WHEN it.queued_ms < excluded.queued_ms THEN it.queued_ms ELSE excluded.queued_ms END, \
             status = CASE WHEN it.status IN ('idle', $4) THEN 'due' ELSE it.status END, \
             attempts = CASE WHEN $4 IS NULL THEN it.attempts ELSE 0 END, \
             wake_ms = CASE WHEN it.attempts > 0 AND it.holder IS NULL AND $4 IS NULL THEN it.wake_ms \
                 WHEN it.wake_ms < excluded.wake_ms THEN it.wake_ms ELSE excluded.wake_ms END \
             WHERE NOT EXISTS (SELECT 1 FROM hames_inputs WHERE key = $1 AND id = $2)",
        );
        let insert = Sql::new(
            "INSERT INTO hames_inputs SELECT key, $2, inputs, CASE WHEN $3 > {now} THEN $3 ELSE {now} END, \
             coalesce((SELECT max(seq) FROM hames_events WHERE key = $1), 0), $4, $5 \
             FROM hames_sessions WHERE key = $1 ON CONFLICT DO NOTHING RETURNING after_event",
        );
        let statements = [
            wake.bind(key).bind(id).bind(at).bind(input.unparks.then_some("parked")),
            insert.bind(key).bind(id).bind(at).bind(i64::from(input.is_live)).bind(input.body),
        ];
        let store = &self.store;
        let rows =
            store.transaction(statements.into_iter().chain(self.notify(true, [key]))).await?;
        if let Some(inserted) = rows.iter().take(2).flatten().next() {
            return Ok((inserted.count(0)?, true));
        }
        let find = Sql::new("SELECT after_event FROM hames_inputs WHERE key = $1 AND id = $2");
        let found = store.run(find.bind(key).bind(id)).await?.pop();
        Ok((found.ok_or_else(|| failed("the session was deleted"))?.count(0)?, false))
    }

    /// Takes back an input that is not yet due. False if there is none with that id.
    pub async fn cancel(&self, key: &str, id: &str) -> Result<bool, StoreError> {
        // The holder's release brings the session's status and times up to date.
        let wake = "UPDATE hames_sessions SET wake_ms = {now} WHERE key = $1 AND wake_ms > {now}";
        let cancel = "UPDATE hames_inputs SET body = NULL \
            WHERE key = $1 AND id = $2 AND body IS NOT NULL AND due_ms > {now} RETURNING 1";
        let statements = [wake, cancel].map(|sql| Sql::new(sql).bind(key).bind(id));
        Ok(self.store.transaction(statements).await?.iter().any(|rows| !rows.is_empty()))
    }

    /// All the inputs of a session that are not done, in the order that they are due.
    pub async fn queued(&self, key: &str) -> Result<Vec<Queued>, StoreError> {
        let sql = "SELECT body, due_ms FROM hames_inputs \
            WHERE key = $1 AND body IS NOT NULL ORDER BY due_ms, seq";
        self.store.run(Sql::new(sql).bind(key)).await?.iter().map(Queued::read).collect()
    }

    /// What a session's holder has to do now.
    pub async fn inbox(&self, key: &str) -> Result<Inbox, StoreError> {
        let sql = "SELECT body, due_ms, inputs, coalesce(last.seq, 0), open_run, {now} FROM hames_sessions \
            LEFT JOIN (SELECT seq, open_run FROM hames_events WHERE key = $1 ORDER BY seq DESC LIMIT 1) AS last ON true \
            LEFT JOIN ( \
                SELECT * FROM ( \
                    SELECT body, due_ms, seq FROM hames_inputs WHERE key = $1 AND is_live = 0 AND body IS NOT NULL \
                    ORDER BY due_ms, seq LIMIT 2 \
                ) AS first \
                UNION ALL SELECT body, due_ms, seq FROM hames_inputs WHERE key = $1 AND is_live = 1 AND body IS NOT NULL \
            ) AS queued ON due_ms <= {now} \
            WHERE key = $1 ORDER BY due_ms, queued.seq";
        let rows = self.store.run(Sql::new(sql).bind(key)).await?;
        let first = rows.first().ok_or(StoreError::Leased)?;
        let due = rows.iter().filter(|row| !matches!(row.get::<Option<i64>>(1), Ok(None)));
        Ok(Inbox {
            due: due.map(Queued::read).collect::<Result<_, _>>()?,
            sent: first.count(2)?,
            last_event: first.count(3)?,
            open_run: first.get(4)?,
            now: from_unix_ms(first.count(5)?),
        })
    }
}
