//! An image agent with a wallet. The model draws in SVG, sees the rendered PNG, and pays a credit for each.
//!
//! ```
//! use hames::Session;
//! use hames_studio::{Studio, scripted};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), hames::BoxError> {
//! # let folder = tempfile::tempdir()?;
//! let studio = Studio::open(folder.path().join("studio.db")).await?;
//! studio.wallet.top_up(10).await?;
//!
//! studio.agent(scripted())?.run(&Session::new(), "A lighthouse").await.answer()?;
//!
//! assert_eq!(studio.canvas.ids().await?, [1, 2, 3, 4]);
//! assert_eq!(studio.wallet.statement().await?.available, 6);
//! # Ok(())
//! # }
//! ```

mod canvas;
mod render;
mod scripted;
mod tools;
mod wallet;

use std::{path::Path, time::Duration};

pub use canvas::Canvas;
use hames::{Adapter, Agent, BuildError};
pub use scripted::scripted;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
pub use wallet::{Statement, Wallet, WalletError};

const INSTRUCTIONS: &str = "You are an illustrator who draws in SVG. Call `explain` in each reply that draws. \
    Offer variants by calling `draw` several times in one reply. Look at each result, and improve it with `edit`. \
    Every image costs the user a credit, so waste none. Call `accept` on finished work.";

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

    /// The illustrator, on `model`. It serves any number of sessions at once.
    pub fn agent(&self, model: impl Adapter) -> Result<Agent, BuildError> {
        Agent::builder(model)
            .name("studio")
            .instructions(INSTRUCTIONS)
            .tool(tools::explain)
            .tool(tools::draw)
            .tool(tools::edit)
            .tool(tools::accept)
            .dep(self.clone())
            .meter(self.wallet.clone())
            .hook(self.wallet.clone())
            .build()
    }
}
