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

mod agent;
mod canvas;
mod render;
mod scripted;
mod studio;
mod tools;
mod wallet;

pub use canvas::Canvas;
pub use scripted::scripted;
pub use studio::Studio;
pub use wallet::{Statement, Wallet, WalletError};
