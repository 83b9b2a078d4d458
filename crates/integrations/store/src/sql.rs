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
        let text = String::with_capacity(2 * self.text.len());
        let (mut rest, mut out) = (self.text, Rendered { style, text, bound: Vec::new() });
        while let Some(at) = memchr::memchr2(b'$', b'{', rest.as_bytes()) {
            out.text.push_str(&rest[..at]);
            rest = &rest[at..];
            let (text, after) = if let Some(digits) = rest.strip_prefix('$') {
                let after = digits.trim_start_matches(|it: char| it.is_ascii_digit());
                let number = digits[..digits.len() - after.len()].parse::<usize>().ok();
                let value = number.and_then(|number| self.values.get(number.checked_sub(1)?));
                out.push(
                    value
                        .ok_or_else(|| failed(format!("a `$` has no value in `{}`", self.text)))?,
                )?;
                ("", after)
            } else {
                let word =
                    words.clone().find_map(|(name, sql)| Some((sql, rest.strip_prefix(name)?)));
                word.unwrap_or_else(|| rest.split_at(1))
            };
            out.text.push_str(text);
            rest = after;
        }
        out.text.push_str(rest);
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
    pub(crate) style: Style,
    pub(crate) text: String,
    pub(crate) bound: Vec<Bound<'a>>,
}

/// A value that is sent beside its statement.
#[derive(Clone, Copy)]
pub(crate) enum Bound<'a> {
    Int(Option<i64>),
    Text(&'a str),
}

impl<'a> Rendered<'a> {
    fn push(&mut self, value: &'a Value<'_>) -> Result<(), StoreError> {
        match value {
            // SQLite keeps a statement prepared for as long as its text is the same.
            Value::Null if self.style == Style::Sqlite => self.bind(Bound::Int(None)),
            Value::Int(number) if self.style == Style::Sqlite => {
                self.bind(Bound::Int(Some(*number)))
            }
            Value::Null => self.text.push_str("NULL"),
            // After a minus sign, a negative number would start a comment.
            Value::Int(number) => self.text.push_str(&format!("({number})")),
            Value::Text(text) if text.contains('\0') => return Err(failed("text may have no NUL")),
            // An escape string reads the same whatever `standard_conforming_strings` says.
            Value::Text(text) if self.style == Style::PostgresQuoted => {
                self.text.extend([" E'", &text.replace('\\', "\\\\").replace('\'', "''"), "'"]);
            }
            Value::Text(text) => self.bind(Bound::Text(text)),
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

    fn bind(&mut self, value: Bound<'a>) {
        self.bound.push(value);
        match self.style {
            // For a bare `?`, it would plan the statement again whenever the value changes.
            Style::Sqlite => self.text.push_str("(+?)"),
            _ => self.text.push_str(&format!("${}", self.bound.len())),
        }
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
