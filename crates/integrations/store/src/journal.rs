//! The `SessionStore` implementation: records and leases.

use std::time::Duration;

use hames_kernel::{
    Session, SessionError, SessionStatus, Standing,
    seams::ops::{SessionRef, SessionStore, StoreError, Write},
};
use hames_protocol::run::to_unix_ms;

use crate::{
    queue::{AMENDED, Queue},
    sql::{MAX_ROWS, Sql, Value, failed, signed},
    store::{SqlStore, checked, lock},
};

/// A [`Write`] whose standing may be unknown.
pub(crate) struct Change<'a> {
    at: u64,
    records: &'a [String],
    replaced: &'a [(u64, String)],
    standing: Option<&'a Standing>,
}

impl<'a> From<Write<'a>> for Change<'a> {
    fn from(Write { at, records, replaced, standing }: Write<'a>) -> Self {
        Self { at, records, replaced, standing: Some(standing) }
    }
}

impl SessionStore for SqlStore {
    async fn load(
        &self,
        session: &SessionRef,
        from: u64,
        limit: usize,
    ) -> Result<Vec<String>, StoreError> {
        let (key, from) = (checked(&session.key)?, signed(from));
        let end = from.saturating_add(signed(limit));
        let sql = "SELECT records, line FROM hames_sessions LEFT JOIN hames_records AS it \
            ON it.key = $1 AND seq >= $2 AND seq < $3 AND seq < records \
            WHERE hames_sessions.key = $1 ORDER BY seq";
        let rows = self.run(Sql::new(sql).bind(key).bind(from).bind(end)).await?;
        let end = end.min(rows.first().map_or(Ok(0), |row| row.get(0))?);
        let lines = rows.iter().filter_map(|row| row.get(1).transpose());
        let lines = lines.collect::<Result<Vec<String>, _>>()?;
        match end - from - signed(lines.len()) {
            ..=0 => Ok(lines),
            lost => Err(failed(format!(
                "`hames_records` has lost {lost} of records {from}..{end} of session `{key}`"
            ))),
        }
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
        self.commit_unclaimed(session, holder, Change { at, records, replaced, standing: None })
            .await
    }

    async fn write(
        &self,
        session: &SessionRef,
        holder: &str,
        write: Write<'_>,
    ) -> Result<(), StoreError> {
        self.commit_unclaimed(session, holder, write.into()).await
    }

    async fn save_checkpoint(
        &self,
        session: &SessionRef,
        holder: &str,
        checkpoint: &str,
    ) -> Result<(), StoreError> {
        // The lock keeps a worker that was replaced from bringing back what its successor erased.
        let sql = "INSERT INTO hames_checkpoints (key, state) \
            SELECT key, $3 FROM hames_sessions WHERE key = $1 AND holder = $2 {lock} \
            ON CONFLICT (key) DO UPDATE SET state = excluded.state RETURNING 1";
        let save = Sql::new(sql).bind(checked(&session.key)?).bind(holder).bind(checkpoint);
        self.run(save).await?.first().map(drop).ok_or(StoreError::Leased)
    }

    async fn load_checkpoint(&self, session: &SessionRef) -> Result<Option<String>, StoreError> {
        let load = Sql::new("SELECT state FROM hames_checkpoints WHERE key = $1");
        let rows = self.run(load.bind(checked(&session.key)?)).await?;
        rows.first().map(|row| row.get(0)).transpose()
    }

    async fn lease(&self, session: &SessionRef, holder: &str) -> Result<Duration, StoreError> {
        let sql = "INSERT INTO hames_sessions AS it \
            (key, records, holder, expires_ms, created_ms, updated_ms, status) \
            VALUES ($1, 0, $2, {now} + $3, {now}, {now}, 'idle') \
            ON CONFLICT (key) DO UPDATE SET holder = $2, expires_ms = {now} + $3 \
            WHERE it.holder = $2 OR it.expires_ms <= {now} RETURNING 1";
        let take = Sql::new(sql).bind(checked(&session.key)?).bind(holder);
        let taken = self.run(take.bind(signed(self.term.as_millis()))).await?;
        taken.first().map(|_| self.term).ok_or(StoreError::Leased)
    }

    async fn release(&self, session: &SessionRef, holder: &str) -> Result<(), StoreError> {
        let sql = "UPDATE hames_sessions SET holder = NULL, expires_ms = 0 \
            WHERE key = $1 AND holder = $2 RETURNING status IS NULL";
        let release = Sql::new(sql).bind(checked(&session.key)?).bind(holder);
        match self.run(release).await?.first().map(|row| row.get(0)).transpose()? {
            // A store that wraps this one has passed on its records alone.
            Some(true) => self.fill_in_status(&session.key).await,
            _ => Ok(()),
        }
    }
}

impl SqlStore {
    /// Makes a change, and runs the statements that go `with` it, if `holder` has the lease and the journal is as long
    /// as it thinks.
    pub(crate) async fn commit<'a>(
        &self,
        session: &'a SessionRef,
        holder: &'a str,
        Change { at, records, replaced, standing }: Change<'a>,
        with: Vec<Sql<'a>>,
    ) -> Result<(), StoreError> {
        let key = checked(&session.key)?;
        let affinity = session.affinity.as_deref().map(checked).transpose()?;
        // The first statement locks the row, and each of the others does nothing unless the row passes the same test.
        macro_rules! fenced {
            ($before:literal, $after:literal) => {
                Sql::new(concat!($before, " key = $1 AND holder = $2 AND records = $3 ", $after))
                    .bind(key)
                    .bind(holder)
                    .bind(signed(at))
            };
        }
        let mut statements = vec![lock(key, holder)];
        for (first, lines) in (signed(at)..).step_by(MAX_ROWS).zip(records.chunks(MAX_ROWS)) {
            let rows = (first..).zip(lines).map(|(seq, line)| vec![seq.into(), line.into()]);
            let insert = fenced!(
                "INSERT INTO hames_records SELECT key, column1, column2 \
                 FROM hames_sessions, (VALUES $4) AS added WHERE",
                ""
            );
            statements.push(insert.bind(Value::Rows(rows.collect())));
        }
        for (seq, line) in replaced {
            let update = fenced!(
                "UPDATE hames_records SET line = $5 WHERE seq = $4 AND key = (SELECT key FROM hames_sessions WHERE",
                ")"
            );
            statements.push(update.bind(signed(*seq)).bind(line));
        }
        statements.extend(with);
        if !replaced.is_empty() {
            statements.extend([
                fenced!("DELETE FROM hames_checkpoints WHERE key = (SELECT key FROM hames_sessions WHERE", ")"),
                fenced!("UPDATE hames_events SET lines = '' WHERE lines <> $4 AND key = (SELECT key FROM hames_sessions WHERE", ")").bind(AMENDED),
            ]);
        }
        let update = fenced!(
            "UPDATE hames_sessions SET records = records + $4, affinity = coalesce($5, affinity), \
             updated_ms = {now}, pending = $7, deadline_ms = $8, \
             status = CASE WHEN status = 'parked' THEN status \
                 WHEN $6 = 'idle' AND queued_ms IS NOT NULL THEN 'due' ELSE $6 END, \
             wake_ms = CASE WHEN inputs > 0 AND coalesce(wake_ms, $8) >= $8 THEN $8 ELSE wake_ms END WHERE",
            ""
        );
        statements
            .push(bind_standing(update.bind(signed(records.len())).bind(affinity), standing)?);

        let (rows, is_repeat) = self.retried(&statements).await?;
        let locked = rows.first().and_then(|locked| locked.first());
        match locked.map(|row| row.count(0)).transpose()? {
            Some(had) if had == at => Ok(()),
            // Only its acknowledgement was lost.
            Some(_) if is_repeat && self.load(session, at, records.len()).await? == records => {
                Ok(())
            }
            Some(_) => Err(StoreError::Conflict),
            None if is_repeat => Err(failed("the lease was lost while the connection was broken")),
            None => Err(StoreError::Leased),
        }
    }

    /// Makes a change that is not a worker's. If it changes the conversation, the event log is told that it is behind.
    async fn commit_unclaimed(
        &self,
        session: &SessionRef,
        holder: &str,
        change: Change<'_>,
    ) -> Result<(), StoreError> {
        self.check_erasure(session, change.replaced).await?;
        let records = change.records;
        let has = |kind| records.iter().any(|line| root_entry_kind(line) == Some(kind));
        let erases = !change.replaced.is_empty();
        let amended = |min_inputs| {
            Queue::new(self.clone()).store_amended(&session.key, holder, change.at, min_inputs)
        };
        let with = match erases || has("rewound") {
            true => amended(0),
            // A session that no worker has been sent has no log to fall behind.
            false if has("run_ended") => amended(1),
            false => Vec::new(),
        };
        self.commit(session, holder, change, with).await?;
        if erases {
            self.database.drop_old_pages().await;
        }
        Ok(())
    }

    /// Refuses to erase while a worker's run is open, as the queue then has a copy of that run's input.
    async fn check_erasure(
        &self,
        session: &SessionRef,
        replaced: &[(u64, String)],
    ) -> Result<(), StoreError> {
        if replaced.is_empty() {
            return Ok(());
        }
        let sql = "SELECT open_run IS NOT NULL FROM hames_events WHERE key = $1 ORDER BY seq DESC LIMIT 1";
        match self
            .run(Sql::new(sql).bind(&session.key))
            .await?
            .first()
            .map(|row| row.get(0))
            .transpose()?
        {
            Some(true) => Err(failed("a worker's run has not ended; stop it before erasing")),
            _ => Ok(()),
        }
    }

    /// Works out the statuses that an earlier release did not keep.
    pub(crate) async fn fill_in_statuses(&self) -> Result<(), StoreError> {
        let mut after = None;
        loop {
            let sql = "SELECT key FROM hames_sessions WHERE status IS NULL AND ($1 IS NULL OR key > $1) \
                ORDER BY key LIMIT 256";
            let rows = self.run(Sql::new(sql).bind(after.take())).await?;
            for row in &rows {
                self.fill_in_status(after.insert(row.get::<String>(0)?)).await?;
            }
            if rows.is_empty() {
                return Ok(());
            }
        }
    }

    async fn fill_in_status(&self, key: &str) -> Result<(), StoreError> {
        let standing = match Session::open(self.clone(), key).await {
            Ok(session) => session.standing(),
            // One damaged journal must not keep the others from opening.
            Err(error) => {
                let mut standing = Standing::default();
                standing.status = SessionStatus::Failed;
                match error {
                    SessionError::Store(StoreError::Failed(cause)) if cause.is::<sqlx::Error>() => {
                        return Err(failed(cause));
                    }
                    _ => standing,
                }
            }
        };
        let sql = "UPDATE hames_sessions SET status = $2, pending = $3, deadline_ms = $4 \
            WHERE key = $1 AND status IS NULL";
        self.run(bind_standing(Sql::new(sql).bind(key), Some(&standing))?).await.map(drop)
    }
}

/// The kind of a record's entry, unless it is a child's. It reads only the start of the line.
fn root_entry_kind(line: &str) -> Option<&str> {
    let mut names = line.split('"').skip(1).step_by(2);
    names.find(|name| matches!(*name, "child" | "entry")).filter(|name| *name == "entry")?;
    names.next()
}

/// Binds the status, the pending calls and their deadline.
fn bind_standing<'a>(sql: Sql<'a>, standing: Option<&Standing>) -> Result<Sql<'a>, StoreError> {
    let pending = standing.map(|it| &it.pending).filter(|pending| !pending.is_empty());
    Ok(sql
        .bind(standing.map(|it| it.status.to_string()))
        .bind(pending.map(serde_json::to_string).transpose().map_err(failed)?)
        .bind(standing.and_then(Standing::deadline).map(|at| signed(to_unix_ms(at)))))
}
