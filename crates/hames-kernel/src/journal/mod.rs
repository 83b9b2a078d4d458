//! A session's journal: typed, versioned records that are only ever appended.
//!
//! One journal holds a session and all its children. Everything else that is known of a session is a fold over it.

mod calls;
mod closing;
mod entry;
mod fold;
mod log;
mod record;
mod thread;

pub(crate) use calls::{CallState, Slot, denied};
pub use entry::{Answer, Entry, ModelUsage, Prepared, Source, Spawn};
pub(crate) use log::{Backing, Book, Journal};
pub use record::{FORMAT, JournalError, Record};
pub(crate) use thread::Thread;
