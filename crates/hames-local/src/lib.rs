//! A small language model that runs in the process, on the CPU, with nothing to install.
//!
//! Decoding is constrained: a call can name only a tool that the request offers, and its arguments fit that tool's
//! schema. The `hames` crate has this one behind its feature `local`, as `hames::model("local/...")`.
//!
//! ```no_run
//! # async fn ask() -> Result<(), Box<dyn std::error::Error>> {
//! use hames_protocol::{Adapter, Request};
//!
//! let model = hames_local::model("ibm-granite/granite-4.0-350m")?; // the first time, downloads 712 MB
//! let reply = model.stream(Request::new(["Why is the sky blue?"])).await;
//! println!("{}", reply.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! It runs dense Granite 4.0 models. Serve any other with Ollama or llama.cpp.

mod body;
mod cache;
mod engine;
mod error;
mod files;
mod grammar;
mod hub;
mod loader;
mod network;
mod queue;
mod reply;
mod template;
mod vocabulary;

pub use error::LoadError;
pub use loader::{Loader, model};
