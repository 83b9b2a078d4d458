//! A small coding agent for a terminal, scripts and editors. `docs/code.md` is its manual.
#![cfg(unix)]

mod acp;
mod agent;
mod chat;
mod cli;
mod commands;
mod describe;
mod home;
mod mode;
mod printer;
mod project;
mod servers;
mod signals;
mod surface;
mod terminal;
mod text;
mod tools;
mod undo;

pub use agent::agent;
pub use cli::{Options, run};
pub use home::Home;
pub use mode::Mode;
pub use project::Project;
