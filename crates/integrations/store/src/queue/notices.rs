//! Learning what other processes have stored: at once on PostgreSQL, and by polling anywhere.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use hames_kernel::seams::ops::StoreError;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgListener, PgPoolOptions};

use super::Queue;
use crate::{
    database::Database,
    sql::{MAX_ROWS, Sql, Value},
};

const CHANNEL: &str = "hames";
/// A payload has at most 8,000 bytes, and JSON may take six for one.
const KEY_BYTES_PER_NOTICE: usize = 1200;
/// How often a listener notifies itself. Nothing else shows that a quiet connection is dead.
const PROBE_EVERY: Duration = Duration::from_secs(30);

/// Word that sessions have changed. It may be lost, or be about another schema.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    sender: String,
    /// Whether they have new inputs, rather than new events.
    pub is_input: bool,
    /// Their keys.
    pub keys: Vec<String>,
}

/// How far one session has come.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Its key.
    pub key: String,
    /// How many inputs it has been sent.
    pub sent: u64,
    /// The number of its last event.
    pub last_event: u64,
}

impl Queue {
    /// Shows `hear` the notices of other senders, on a connection of its own, until the future is dropped. SQLite has
    /// none, and a pooler in transaction mode loses them.
    ///
    /// `hears_all` is told true when a notification to itself has come back, and false when any may have been lost.
    pub async fn listen(
        &self,
        mut hear: impl FnMut(Notice) + Send,
        hears_all: impl Fn(bool) + Send + Sync,
    ) {
        let Database::Postgres(pool) = &self.store.database else {
            return std::future::pending().await;
        };
        loop {
            let own = PgPoolOptions::new().max_connections(1);
            let own = own.connect_lazy_with((*pool.connect_options()).clone());
            if let Ok(mut listener) = PgListener::connect_with(&own).await
                && listener.listen(CHANNEL).await.is_ok()
            {
                listener.eager_reconnect(false);
                let (probe, echoed) = (uuid::Uuid::new_v4().to_string(), AtomicBool::new(false));
                let receiving = async {
                    while let Ok(Some(heard)) = listener.try_recv().await {
                        if heard.payload() == probe {
                            echoed.store(true, Relaxed);
                            hears_all(true);
                        }
                        let notice = serde_json::from_str::<Notice>(heard.payload()).ok();
                        notice.filter(|it| *it.sender != *self.sender).map(&mut hear);
                    }
                };
                tokio::select! {
                    () = receiving => {}
                    () = self.probe(&probe, &echoed) => {}
                }
                hears_all(false);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Sends the `probe` at intervals, through the pool, and returns when one has not been `echoed` in time.
    async fn probe(&self, probe: &str, echoed: &AtomicBool) {
        loop {
            _ = self
                .store
                .run(Sql::new("SELECT pg_notify($1, $2)").bind(CHANNEL).bind(probe))
                .await;
            tokio::time::sleep(PROBE_EVERY).await;
            if !echoed.swap(false, Relaxed) {
                return;
            }
        }
    }

    /// How far each of these sessions has come, in one transaction. Those that do not exist are left out.
    pub async fn progress<'a, K: AsRef<str>>(
        &self,
        keys: &'a [K],
    ) -> Result<Vec<Progress>, StoreError> {
        let sql = "SELECT key, inputs, coalesce((SELECT max(seq) FROM hames_events WHERE key = it.key), 0) \
            FROM hames_sessions AS it WHERE key IN $1";
        let select =
            |keys: &'a [K]| Sql::new(sql).bind(Value::from_iter(keys.iter().map(AsRef::as_ref)));
        let rows =
            self.store.transaction(Vec::from_iter(keys.chunks(MAX_ROWS).map(select))).await?;
        let read = rows.iter().flatten().map(|row| {
            Ok(Progress { key: row.get(0)?, sent: row.count(1)?, last_event: row.count(2)? })
        });
        read.collect()
    }

    /// The statements that tell other processes of a change, when their transaction commits.
    pub(crate) fn notify<'a>(
        &self,
        is_input: bool,
        keys: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Sql<'static>> {
        self.notices("SELECT pg_notify($1, $2)", is_input, keys)
    }

    /// `sql` for each notice, with its channel and its payload bound.
    pub(super) fn notices<'a, 'b>(
        &self,
        sql: &'static str,
        is_input: bool,
        keys: impl IntoIterator<Item = &'a str>,
    ) -> Vec<Sql<'b>> {
        let (mut notices, mut room) = (Vec::new(), 0);
        for key in keys.into_iter().filter(|_| matches!(self.store.database, Database::Postgres(_)))
        {
            if room <= key.len() {
                notices.push(Notice {
                    sender: self.sender.to_string(),
                    is_input,
                    keys: Vec::new(),
                });
                room = KEY_BYTES_PER_NOTICE;
            }
            room = room.saturating_sub(key.len() + 1);
            notices.last_mut().into_iter().for_each(|it| it.keys.push(key.into()));
        }
        let payloads = notices.iter().filter_map(|notice| serde_json::to_string(notice).ok());
        payloads.map(|payload| Sql::new(sql).bind(CHANNEL).bind(payload)).collect()
    }
}
