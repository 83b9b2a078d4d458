//! A conversational assistant: one page, AG-UI over SSE, and runs that outlive their connections.
//!
//! The API and the runs are `hames-serve`'s. This crate adds the agent, its notes, the page and who may use them.
//!
//! ```no_run
//! use hames_chat::{Chat, Auth, SkillFolder, scripted};
//! use hames_store::SqlStore;
//!
//! # async fn serve() -> Result<(), hames::BoxError> {
//! let store = SqlStore::open("chat.db").await?;
//! let chat = Chat::open(store, scripted(), SkillFolder::open("skills").await?).await?;
//! let server = Auth::new("127.0.0.1:3000".parse()?, None)?.bind(chat).await?;
//! server.serve(std::future::pending()).await
//! # }
//! ```

mod assistant;
mod auth;
mod chat;
mod notes;
mod page;
mod scripted;
mod tables;
mod terminal;

pub use auth::{Auth, Server};
pub use chat::Chat;
pub use hames_skills::SkillFolder;
pub use scripted::scripted;
pub use terminal::follow;
