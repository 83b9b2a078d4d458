//! Running statements behind any pooler, and sending them again if the connection breaks.
//!
//! On PostgreSQL no statement is prepared under a name, and none outside a transaction, as a pooler could give its second half to
//! another connection. On a PostgreSQL pool of the store's own, a whole transaction is one simple query with its values
//! quoted: it takes one round trip, and holds no lock while its process is frozen. A caller's pool may log statements,
//! so there the values are bound.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use hames_kernel::seams::ops::StoreError;
use sqlx::{AssertSqlSafe, Either, Postgres, Sqlite, postgres::PgRow, query, raw_sql};
use tokio::time::{Instant, sleep};

use crate::{
    database::{Database, Dialect, TIMEOUT},
    sql::{Bound, Rendered, Row, Sql, Style, failed},
};

/// The rows of each statement of a transaction.
pub(crate) type Rows = Vec<Vec<Row>>;

/// Runs a statement with its values bound.
macro_rules! fetch {
    ($statement:expr, $executor:expr, $side:path) => {{
        let is_kept = $statement.style == Style::Sqlite;
        let unbound = query(AssertSqlSafe(&*$statement.text)).persistent(is_kept);
        let bound = $statement.bound.iter().fold(unbound, |it, value| match *value {
            Bound::Int(number) => it.bind(number),
            Bound::Text(text) => it.bind(text),
        });
        Vec::from_iter(bound.fetch_all($executor).await?.into_iter().map(|row| Row($side(row))))
    }};
}

impl Database {
    /// Runs one statement, as [`transaction`](Self::transaction) does, and returns its rows.
    pub async fn run(&self, statement: Sql<'_>) -> Result<Vec<Row>, StoreError> {
        Ok(self.transaction([statement]).await?.pop().unwrap_or_default())
    }

    /// Runs all of `statements` or none, and returns the rows of each. It works behind any pooler.
    ///
    /// If the connection breaks they are sent again, for up to 30 s, so running them twice must be harmless.
    pub async fn transaction<'a>(
        &self,
        statements: impl IntoIterator<Item = Sql<'a>>,
    ) -> Result<Vec<Vec<Row>>, StoreError> {
        Ok(self.retried(&Vec::from_iter(statements), false).await?.0)
    }

    /// Also says whether an earlier attempt may have been committed.
    pub(crate) async fn retried(
        &self,
        statements: &[Sql<'_>],
        may_quote: bool,
    ) -> Result<(Rows, bool), StoreError> {
        let style = match self {
            Self::Sqlite(_) => Style::Sqlite,
            Self::Postgres(_) if may_quote => Style::PostgresQuoted,
            Self::Postgres(_) => Style::Postgres,
        };
        let statements =
            statements.iter().map(|it| it.render(style)).collect::<Result<Vec<_>, _>>()?;
        let (deadline, mut pause) = (Instant::now() + TIMEOUT, Duration::ZERO);
        loop {
            match self.attempt(&statements, may_quote).await {
                Err(error) if is_transient(&error) && Instant::now() < deadline => {
                    sleep(pause).await;
                    pause = (pause * 2).clamp(Duration::from_millis(5), Duration::from_millis(500));
                }
                ended => return ended.map(|rows| (rows, !pause.is_zero())).map_err(failed),
            }
        }
    }

    async fn attempt(&self, statements: &[Rendered<'_>], are_quoted: bool) -> sqlx::Result<Rows> {
        let mut rows = Vec::new();
        match (self, statements) {
            (Self::Postgres(pool), _) if are_quoted => {
                // Each statement must see what was committed while the one before it waited for a lock.
                let isolate = (statements.len() > 1)
                    .then_some("SET TRANSACTION ISOLATION LEVEL READ COMMITTED");
                let text = Vec::from_iter(
                    isolate.into_iter().chain(statements.iter().map(|it| &*it.text)),
                )
                .join(";");
                rows = grouped(raw_sql(AssertSqlSafe(text)).fetch_many(pool)).await?;
                rows.drain(..rows.len().saturating_sub(statements.len()));
            }
            (Self::Postgres(pool), _) => {
                let mut tx = pool.begin_with(Postgres::BEGIN).await?;
                for statement in statements {
                    rows.push(fetch!(statement, &mut *tx, Either::Right));
                }
                tx.commit().await?;
            }
            (Self::Sqlite(pool), [statement]) => rows.push(fetch!(statement, pool, Either::Left)),
            (Self::Sqlite(pool), _) => {
                let mut tx = pool.begin_with(Sqlite::BEGIN).await?;
                for statement in statements {
                    rows.push(fetch!(statement, &mut *tx, Either::Left));
                }
                tx.commit().await?;
            }
        }
        Ok(rows)
    }
}

/// The rows of each statement, from a stream in which a count ends each.
async fn grouped<Count>(
    mut results: impl Stream<Item = sqlx::Result<Either<Count, PgRow>>> + Unpin,
) -> sqlx::Result<Rows> {
    let (mut all, mut rows) = (Vec::new(), Vec::new());
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(_) => all.push(std::mem::take(&mut rows)),
            Either::Right(row) => rows.push(Row(Either::Right(row))),
        }
    }
    Ok(all)
}

fn is_transient(error: &sqlx::Error) -> bool {
    // A lost connection, a server that is stopping or starting, a serialisation failure and a deadlock.
    const STATES: [&str; 4] = ["08", "57P", "40001", "40P01"];
    let state = error.as_database_error().and_then(|error| error.code());
    matches!(error, sqlx::Error::Io(_))
        || state.is_some_and(|state| STATES.iter().any(|it| state.starts_with(it)))
}
