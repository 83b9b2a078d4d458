use std::{path::Path, time::Duration};

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};

use crate::{canvas::Canvas, wallet::Wallet};

/// A wallet and a canvas in one SQLite file, so that an image and its payment are one transaction.
#[derive(Clone, Debug)]
pub struct Studio {
    /// What images are paid from.
    pub wallet: Wallet,
    /// The images.
    pub canvas: Canvas,
}

impl Studio {
    /// Opens the file, or makes it with an empty wallet.
    pub async fn open(path: impl AsRef<Path>) -> sqlx::Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .busy_timeout(Duration::from_secs(30));
        // SQLite has one writer. With one connection, calls queue here instead of polling for its lock.
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await?;
        sqlx::raw_sql(include_str!("schema.sql")).execute(&pool).await?;
        Ok(Self { wallet: Wallet(pool.clone()), canvas: Canvas(pool) })
    }
}
