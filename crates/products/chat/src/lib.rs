//! A conversational assistant: one page, AG-UI over SSE, and runs that outlive their connections.
//!
//! A run's events are translated to AG-UI and numbered in the database before anyone sees them. The page, the terminal
//! and AG-UI clients only read that log, on any replica, so none of them can miss an event or hold a run up.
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

mod agui;
mod assistant;
mod auth;
mod chat;
mod error;
mod log;
mod notes;
mod routes;
mod scripted;
mod terminal;
mod translate;

pub use auth::{Auth, Server};
pub use chat::Chat;
pub use hames_skills::SkillFolder;
pub use scripted::scripted;
pub use terminal::follow;

/// The product's tables. Later releases must open them, so steps are only ever added.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE chat_threads (
        id         TEXT NOT NULL PRIMARY KEY,
        title      TEXT NOT NULL,
        events     BIGINT NOT NULL, -- how many it has
        version    BIGINT NOT NULL, -- counts its writes
        runner     TEXT,            -- who alone may add events, during a run
        inbox      TEXT NOT NULL,   -- commands for the runner, as JSON Lines
        updated_ms BIGINT NOT NULL
    );
    CREATE INDEX chat_threads_recent ON chat_threads (updated_ms);
    CREATE INDEX chat_threads_running ON chat_threads (runner) WHERE runner IS NOT NULL;
    CREATE TABLE chat_events (
        thread TEXT NOT NULL REFERENCES chat_threads ON DELETE CASCADE,
        number BIGINT NOT NULL,
        event  TEXT NOT NULL,
        PRIMARY KEY (thread, number)
    );
    CREATE TABLE chat_notes (
        title    TEXT NOT NULL PRIMARY KEY,
        text     TEXT NOT NULL,
        image    TEXT,          -- base64
        folded   TEXT NOT NULL, -- title and text in lower case, to search
        saved_by TEXT NOT NULL, -- the call's idempotency key
        saved_ms BIGINT NOT NULL
    );
"];
