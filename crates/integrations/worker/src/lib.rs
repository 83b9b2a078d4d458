//! Runs a fleet of agents: inputs are queued in the store, and whichever worker is free takes a session forward.
//!
//! A [`Client`] sends [`Command`]s and follows [`Event`]s, from any process. A [`Worker`] has one operation,
//! [`advance`](Worker::advance), which is safe to repeat. An [`Engine`] decides when to call it, and sees only keys.
//!
//! ```
//! use hames_eval::{FauxAdapter, Script};
//! use hames_kernel::Agent;
//! use hames_store::SqlStore;
//! use hames_worker::{Client, Command, Embedded, Worker};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("sessions.db");
//! let agent = Agent::builder(FauxAdapter::new(Script::new().then("Hello, Ada."))).build()?;
//! let client = Client::new(SqlStore::open(path).await?);
//! tokio::spawn(Worker::new(client.clone(), agent).run(Embedded));
//!
//! let sent = client.send("ada", Command::prompt("I am Ada.").id("message-1")).await?;
//! assert_eq!(client.wait(&sent).await?.text(), "Hello, Ada.");
//! # Ok(())
//! # }
//! ```

mod batcher;
mod client;
mod command;
mod embedded;
mod error;
mod event;
mod factory;
mod follow;
mod hub;
mod plan;
mod run;
mod step;
#[cfg(feature = "temporal")]
mod temporal;
mod tenure;
mod worker;

pub use client::{Client, Sent};
pub use command::{Action, Command, MAX_ID_BYTES};
pub use embedded::Embedded;
pub use error::Error;
pub use event::Event;
pub use factory::{Factory, Job};
#[cfg(feature = "temporal")]
pub use temporal::Temporal;
pub use worker::{Advanced, Engine, Worker, terminated};
