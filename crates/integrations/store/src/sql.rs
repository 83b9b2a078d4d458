//! Statements that run on both databases, behind any pooler, and are sent again if the connection breaks.
//!
//! A whole transaction goes to PostgreSQL as one simple query, with its values quoted in the text. So it needs no
//! prepared statement, takes one round trip, and holds no lock while its process is frozen.

use std::{borrow::Cow, fmt, time::Duration};

use futures_util::{Stream, TryStreamExt};
use hames_kernel::{BoxError, seams::ops::StoreError};
use sqlx::{
    AssertSqlSafe, Decode, Either, Postgres, Row as _, Sqlite, Type, postgres::PgRow, raw_sql,
    sqlite::SqliteRow,
};
use tokio::time::{Instant, sleep};

use crate::database::{Database, Dialect, TIMEOUT};

/// One statement and its values.
///
/// In its text, `$1` is the first value, `{now}` is the database's clock in milliseconds since 1970, and `{lock}` and
/// `{skip_locked}` end a `SELECT` that locks its rows.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sql<'a> {
    text: &'static str,
    values: Vec<Value<'a>>,
}

/// A value for a statement. Text, whole numbers and options of them convert into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// `NULL`.
    Null,
    /// A whole number.
    Int(i64),
    /// Text with no NUL.
    Text(Cow<'a, str>),
    /// Values in parentheses, as after `IN`.
    Tuple(Vec<Self>),
    /// Tuples with commas between them, as after `VALUES`.
    Rows(Vec<Vec<Self>>),
}

impl<'a> Sql<'a> {
    /// A statement with no values yet.
    pub fn new(text: &'static str) -> Self {
        Self { text, values: Vec::new() }
    }

    /// Adds the next value.
    pub fn bind(mut self, value: impl Into<Value<'a>>) -> Self {
        self.values.push(value.into());
        self
    }

    fn render(&self, is_postgres: bool, out: &mut String) -> Result<(), StoreError> {
        let words = match is_postgres {
            true => [Postgres::NOW, "FOR UPDATE", "FOR UPDATE SKIP LOCKED"],
            false => [Sqlite::NOW, "", ""],
        };
        let words = ["{now}", "{lock}", "{skip_locked}"].into_iter().zip(words);
        let text = words.fold(self.text.to_owned(), |text, (name, sql)| text.replace(name, sql));
        let mut pieces = text.split('$');
        out.extend(pieces.next());
        for piece in pieces {
            let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
            let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
            let value = number.and_then(|number| self.values.get(number.checked_sub(1)?));
            let missing = || failed(format!("a `$` has no value in `{}`", self.text));
            value.ok_or_else(missing)?.render(is_postgres, out)?;
            out.push_str(rest);
        }
        out.push_str("\n;");
        Ok(())
    }
}

impl Value<'_> {
    fn render(&self, is_postgres: bool, out: &mut String) -> Result<(), StoreError> {
        let tuple = |values: &[Self], out: &mut String| {
            out.push('(');
            for (place, value) in values.iter().enumerate() {
                out.push_str(if place == 0 { "" } else { "," });
                value.render(is_postgres, out)?;
            }
            out.push_str(if values.is_empty() { "NULL)" } else { ")" });
            Ok(())
        };
        match self {
            Self::Null => out.push_str("NULL"),
            // After a minus sign, a negative number would start a comment.
            Self::Int(number) => out.push_str(&format!("({number})")),
            Self::Text(text) if text.contains('\0') => return Err(failed("text may have no NUL")),
            // An escape string reads the same whatever `standard_conforming_strings` says.
            Self::Text(text) if is_postgres => {
                out.extend([" E'", &text.replace('\\', "\\\\").replace('\'', "''"), "'"]);
            }
            Self::Text(text) => out.extend([" '", &text.replace('\'', "''"), "'"]),
            Self::Tuple(values) => tuple(values, out)?,
            Self::Rows(rows) => {
                for (place, row) in rows.iter().enumerate() {
                    out.push_str(if place == 0 { "" } else { "," });
                    tuple(row, out)?;
                }
            }
        }
        Ok(())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Makes a [`Value::Tuple`].
impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self::Tuple(values.into_iter().map(Into::into).collect())
    }
}

/// One row that a statement returned.
pub struct Row(Either<SqliteRow, PgRow>);

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Row").finish_non_exhaustive()
    }
}

impl Row {
    /// The value in a column, counting from 0.
    pub fn get<T>(&self, column: usize) -> Result<T, StoreError>
    where
        T: for<'r> Decode<'r, Sqlite>
            + for<'r> Decode<'r, Postgres>
            + Type<Sqlite>
            + Type<Postgres>,
    {
        self.0.as_ref().either(|row| row.try_get(column), |row| row.try_get(column)).map_err(failed)
    }

    pub(crate) fn count(&self, column: usize) -> Result<u64, StoreError> {
        self.get(column).map(i64::unsigned_abs)
    }
}

impl Database {
    /// Runs one statement, as [`transaction`](Self::transaction) does, and returns its rows.
    pub async fn run(&self, statement: Sql<'_>) -> Result<Vec<Row>, StoreError> {
        Ok(self.transaction([statement]).await?.pop().unwrap_or_default())
    }

    /// Runs all of `statements` or none, and returns the rows of each.
    ///
    /// If the connection breaks they are sent again, for up to 30 s, so running them twice must be harmless.
    pub async fn transaction<'a>(
        &self,
        statements: impl IntoIterator<Item = Sql<'a>>,
    ) -> Result<Vec<Vec<Row>>, StoreError> {
        Ok(self.retried(&Vec::from_iter(statements)).await?.0)
    }

    /// Also says whether an earlier attempt may have been committed.
    pub(crate) async fn retried(
        &self,
        statements: &[Sql<'_>],
    ) -> Result<(Vec<Vec<Row>>, bool), StoreError> {
        let mut text = String::new();
        let is_postgres = matches!(self, Self::Postgres(_));
        statements.iter().try_for_each(|it| it.render(is_postgres, &mut text))?;
        let (deadline, mut pause) = (Instant::now() + TIMEOUT, Duration::ZERO);
        loop {
            match self.attempt(&text, statements.len() > 1).await {
                Err(error) if is_transient(&error) && Instant::now() < deadline => {
                    sleep(pause).await;
                    pause = (pause * 2).clamp(Duration::from_millis(5), Duration::from_millis(500));
                }
                ended => return ended.map(|rows| (rows, !pause.is_zero())).map_err(failed),
            }
        }
    }

    async fn attempt(&self, text: &str, are_many: bool) -> sqlx::Result<Vec<Vec<Row>>> {
        match self {
            // Each statement must see what was committed while the one before it waited for a lock.
            Self::Postgres(pool) if are_many => {
                let text = ["SET TRANSACTION ISOLATION LEVEL READ COMMITTED;", text].concat();
                let results = raw_sql(AssertSqlSafe(text)).fetch_many(pool);
                Ok(grouped(results, Either::Right).await?.into_iter().skip(1).collect())
            }
            Self::Postgres(pool) => {
                grouped(raw_sql(AssertSqlSafe(text)).fetch_many(pool), Either::Right).await
            }
            Self::Sqlite(pool) if are_many => {
                let mut tx = pool.begin_with(Sqlite::BEGIN).await?;
                let results = raw_sql(AssertSqlSafe(text)).fetch_many(&mut *tx);
                let rows = grouped(results, Either::Left).await?;
                tx.commit().await.map(|()| rows)
            }
            Self::Sqlite(pool) => {
                grouped(raw_sql(AssertSqlSafe(text)).fetch_many(pool), Either::Left).await
            }
        }
    }
}

/// The rows of each statement, from a stream in which a count ends each.
async fn grouped<Count, R>(
    mut results: impl Stream<Item = sqlx::Result<Either<Count, R>>> + Unpin,
    wrap: fn(R) -> Either<SqliteRow, PgRow>,
) -> sqlx::Result<Vec<Vec<Row>>> {
    let (mut all, mut rows) = (Vec::new(), Vec::new());
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(_) => all.push(std::mem::take(&mut rows)),
            Either::Right(row) => rows.push(Row(wrap(row))),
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

pub(crate) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn failed(cause: impl Into<BoxError>) -> StoreError {
    StoreError::Failed(cause.into())
}
