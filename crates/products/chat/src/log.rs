//! Each conversation's numbered events, and its inbox. Replicas share nothing else.

use std::{collections::HashMap, time::Duration};

use futures_util::Stream;
use hames::BoxError;
use hames_store::{Database, Dialect, on_pool};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, QueryBuilder, query, query_as, query_scalar};
use tokio::sync::watch;

use crate::{agui::Event, assistant::Mode};

/// Few enough that the prepared statement of each size stays cached.
const ROWS_PER_INSERT: usize = 32;
const PAGE: i64 = 100;

/// What the user can tell a run, whichever replica has it.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Command {
    Stop,
    Steer { text: String },
    Mode { mode: Mode },
}

/// The exclusive right to append a conversation's events, held for one run.
pub(crate) struct Claim {
    pub(crate) thread: String,
    pub(crate) runner: String,
}

#[derive(Serialize)]
pub(crate) struct Thread {
    id: String,
    title: String,
}

#[derive(Debug)]
pub(crate) struct Log {
    database: Database,
    /// The latest version of each conversation that someone here waits on.
    versions: Mutex<HashMap<String, watch::Sender<i64>>>,
}

impl Log {
    pub(crate) fn new(database: Database) -> Self {
        Self { database, versions: Mutex::default() }
    }

    /// Claims the conversation, appends `first` and returns that event's number. `None` if another run has the claim.
    pub(crate) async fn claim(
        &self,
        claim: &Claim,
        title: &str,
        first: &Event,
    ) -> Result<Option<i64>, BoxError> {
        let event = serde_json::to_string(first)?;
        let (number, version) = on_pool!(&self.database, |pool| {
            let mut tx = pool.begin_with(Db::BEGIN).await?;
            let sql = format!(
                "INSERT INTO chat_threads AS it VALUES ($1, $2, 1, 1, $3, '', {now}) \
                 ON CONFLICT (id) DO UPDATE \
                 SET events = it.events + 1, version = it.version + 1, runner = $3, updated_ms = {now} \
                 WHERE it.runner IS NULL RETURNING events, version",
                now = Db::NOW
            );
            let take = query_as(AssertSqlSafe(sql)).bind(&claim.thread).bind(title);
            let taken: Option<(i64, i64)> =
                take.bind(&claim.runner).fetch_optional(&mut *tx).await?;
            let Some((number, version)) = taken else { return Ok(None) };
            let insert = query("INSERT INTO chat_events VALUES ($1, $2, $3)").bind(&claim.thread);
            insert.bind(number).bind(event).execute(&mut *tx).await?;
            tx.commit().await?;
            (number, version)
        });
        self.announce(&claim.thread, version);
        Ok(Some(number))
    }

    /// Empties the inbox into `react` and adds the events that it returns. One that ends the run also ends the claim.
    /// All of this is one transaction, so no command can arrive too late to be answered. Returns the new version.
    pub(crate) async fn append(
        &self,
        claim: &Claim,
        react: impl FnOnce(Vec<Command>) -> Vec<Event>,
    ) -> Result<i64, BoxError> {
        let version = on_pool!(&self.database, |pool| {
            let mut tx = pool.begin_with(Db::BEGIN).await?;
            let sql = "UPDATE chat_threads SET version = version + 1 \
                WHERE id = $1 AND runner = $2 RETURNING version, events, inbox";
            let lock = query_as(sql).bind(&claim.thread).bind(&claim.runner);
            let (version, had, inbox): (i64, i64, String) =
                lock.fetch_optional(&mut *tx).await?.ok_or("another replica has ended the run")?;

            let events = react(inbox.lines().map(serde_json::from_str).collect::<Result<_, _>>()?);
            let lines: Vec<_> =
                events.iter().map(serde_json::to_string).collect::<Result<_, _>>()?;
            let mut numbers = had + 1..;
            for lines in lines.chunks(ROWS_PER_INSERT) {
                let mut insert = QueryBuilder::<Db>::new("INSERT INTO chat_events ");
                insert.push_values(lines.iter().zip(&mut numbers), |mut row, (line, number)| {
                    row.push_bind(&claim.thread).push_bind(number).push_bind(line);
                });
                insert.build().execute(&mut *tx).await?;
            }
            let sql = format!(
                "UPDATE chat_threads SET events = $2, runner = $3, inbox = '', updated_ms = {} \
                 WHERE id = $1",
                Db::NOW
            );
            let runner = (!events.iter().any(Event::ends_run)).then_some(&claim.runner);
            let update = query(AssertSqlSafe(sql)).bind(&claim.thread).bind(numbers.start - 1);
            update.bind(runner).execute(&mut *tx).await?;
            tx.commit().await?;
            version
        });
        self.announce(&claim.thread, version);
        Ok(version)
    }

    /// Leaves a command for the conversation's run. False if there is none.
    pub(crate) async fn post(&self, thread: &str, command: &Command) -> Result<bool, BoxError> {
        let sql = "UPDATE chat_threads SET inbox = inbox || $2, version = version + 1 \
            WHERE id = $1 AND runner IS NOT NULL RETURNING version";
        let line = serde_json::to_string(command)? + "\n";
        let version = on_pool!(&self.database, |pool| {
            query_scalar(sql).bind(thread).bind(line).fetch_optional(pool).await?
        });
        Ok(version.map(|version| self.announce(thread, version)).is_some())
    }

    /// Every event after number `after`, as JSON with its number: those that there are, then each new one.
    pub(crate) fn follow(
        &self,
        thread: String,
        mut after: i64,
    ) -> impl Stream<Item = sqlx::Result<(i64, String)>> + use<> {
        let (database, mut version) = (self.database.clone(), self.watch(&thread));
        let sql = "SELECT number, event FROM chat_events WHERE thread = $1 AND number > $2 \
            ORDER BY number LIMIT $3";
        async_stream::try_stream! {
            loop {
                let read = on_pool!(&database, |pool| {
                    query_as(sql).bind(&thread).bind(after).bind(PAGE).fetch_all(pool).await
                });
                let page: Vec<(i64, String)> = read?;
                let is_last = (page.len() as i64) < PAGE;
                for (number, event) in page {
                    after = number;
                    yield (number, event);
                }
                if is_last && version.changed().await.is_err() {
                    break;
                }
            }
        }
    }

    /// A page of conversations, the most recent first.
    pub(crate) async fn threads(&self, skip: u32) -> sqlx::Result<Vec<Thread>> {
        let sql = "SELECT id, title FROM chat_threads ORDER BY updated_ms DESC LIMIT $1 OFFSET $2";
        let rows = on_pool!(&self.database, |pool| {
            query_as(sql).bind(PAGE).bind(i64::from(skip)).fetch_all(pool).await?
        });
        Ok(rows.into_iter().map(|(id, title)| Thread { id, title }).collect())
    }

    /// The runs that have added nothing for `quiet`.
    pub(crate) async fn quiet_runs(&self, quiet: Duration) -> sqlx::Result<Vec<Claim>> {
        let rows = on_pool!(&self.database, |pool| {
            let sql = format!(
                "SELECT id, runner FROM chat_threads WHERE runner IS NOT NULL AND {} - updated_ms > {}",
                Db::NOW,
                quiet.as_millis()
            );
            query_as(AssertSqlSafe(sql)).fetch_all(pool).await?
        });
        Ok(rows.into_iter().map(|(thread, runner)| Claim { thread, runner }).collect())
    }

    /// Wakes on each write to the conversation: at once for this replica's, and at the next `poll` for another's.
    pub(crate) fn watch(&self, thread: &str) -> watch::Receiver<i64> {
        self.versions.lock().entry(thread.into()).or_default().subscribe()
    }

    /// Checks the watched conversations for writes by other replicas, and wakes their watchers.
    pub(crate) async fn poll(&self) -> sqlx::Result<()> {
        let watched: Vec<String> = {
            let mut versions = self.versions.lock();
            versions.retain(|_, version| !version.is_closed());
            versions.keys().cloned().collect()
        };
        for threads in watched.chunks(1_000) {
            let rows: Vec<(String, i64)> = on_pool!(&self.database, |pool| {
                let mut sql = QueryBuilder::<Db>::new("SELECT id, version FROM chat_threads ");
                let mut ids = sql.push("WHERE id IN (").separated(",");
                threads.iter().for_each(|thread| _ = ids.push_bind(thread));
                sql.push(")").build_query_as().persistent(false).fetch_all(pool).await?
            });
            rows.iter().for_each(|(thread, version)| self.announce(thread, *version));
        }
        Ok(())
    }

    fn announce(&self, thread: &str, version: i64) {
        if let Some(known) = self.versions.lock().get(thread) {
            known.send_if_modified(|known| std::mem::replace(known, version.max(*known)) < version);
        }
    }
}
