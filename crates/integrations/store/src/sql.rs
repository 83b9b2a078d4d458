//! Statements that are written once for both databases, with their values and their rows.

use std::{borrow::Cow, fmt};

use hames_kernel::{BoxError, seams::ops::StoreError};
use sqlx::{Decode, Either, Postgres, Row as _, Sqlite, Type, postgres::PgRow, sqlite::SqliteRow};

use crate::database::Dialect;

/// How many rows or keys one statement takes, so that it stays within both databases' limits on bound values.
pub(crate) const MAX_ROWS: usize = 1000;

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

    pub(crate) fn render(&self, style: Style) -> Result<Rendered<'_>, StoreError> {
        let words = match style {
            Style::Sqlite => [Sqlite::NOW, "", ""],
            Style::Postgres | Style::PostgresQuoted => {
                [Postgres::NOW, "FOR UPDATE", "FOR UPDATE SKIP LOCKED"]
            }
        };
        let words = ["{now}", "{lock}", "{skip_locked}"].into_iter().zip(words);
        let text = words.fold(self.text.to_owned(), |text, (name, sql)| text.replace(name, sql));
        let (mut pieces, mut out) =
            (text.split('$'), Rendered { style, text: String::new(), bound: Vec::new() });
        out.text.extend(pieces.next());
        for piece in pieces {
            let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
            let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
            let value = number.and_then(|number| self.values.get(number.checked_sub(1)?));
            out.push(
                value.ok_or_else(|| failed(format!("a `$` has no value in `{}`", self.text)))?,
            )?;
            out.text.push_str(rest);
        }
        Ok(out)
    }
}

/// Which database a statement is for, and how its text values reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    Sqlite,
    Postgres,
    /// They are quoted in the statement, and not bound to it.
    PostgresQuoted,
}

/// A statement as it is sent.
pub(crate) struct Rendered<'a> {
    style: Style,
    pub(crate) text: String,
    pub(crate) bound: Vec<&'a str>,
}

impl<'a> Rendered<'a> {
    fn push(&mut self, value: &'a Value<'_>) -> Result<(), StoreError> {
        match value {
            Value::Null => self.text.push_str("NULL"),
            // After a minus sign, a negative number would start a comment.
            Value::Int(number) => self.text.push_str(&format!("({number})")),
            Value::Text(text) if text.contains('\0') => return Err(failed("text may have no NUL")),
            // An escape string reads the same whatever `standard_conforming_strings` says.
            Value::Text(text) if self.style == Style::PostgresQuoted => {
                self.text.extend([" E'", &text.replace('\\', "\\\\").replace('\'', "''"), "'"]);
            }
            Value::Text(text) => {
                self.bound.push(text);
                self.text.push_str(&match self.style {
                    Style::Sqlite => "?".into(),
                    _ => format!("${}", self.bound.len()),
                });
            }
            Value::Tuple(values) => self.push_tuple(values)?,
            Value::Rows(rows) => {
                for (place, row) in rows.iter().enumerate() {
                    self.text.push_str(if place == 0 { "" } else { "," });
                    self.push_tuple(row)?;
                }
            }
        }
        Ok(())
    }

    fn push_tuple(&mut self, values: &'a [Value<'_>]) -> Result<(), StoreError> {
        self.text.push('(');
        for (place, value) in values.iter().enumerate() {
            self.text.push_str(if place == 0 { "" } else { "," });
            self.push(value)?;
        }
        self.text.push_str(if values.is_empty() { "NULL)" } else { ")" });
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
pub struct Row(pub(crate) Either<SqliteRow, PgRow>);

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

pub(crate) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn failed(cause: impl Into<BoxError>) -> StoreError {
    StoreError::Failed(cause.into())
}
