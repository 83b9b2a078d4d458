//! What a fleet of workers keeps beside the journals: queued inputs, numbered events, and who is due when.
//!
//! `hames-worker` is built on this, and is what an application uses. Inputs and events are text here.

mod events;
mod inputs;
mod notices;
mod schedule;

use std::sync::Arc;

pub use events::{AMENDED, Chunk};
pub use inputs::{Inbox, NewInput, Queued};
pub use notices::{Notice, Progress};
pub use schedule::{Claim, Filter, Next, Release};

use crate::store::SqlStore;

/// The queue of one store. Clones are one sender: none hears the [notices](Self::listen) of another.
#[derive(Clone, Debug)]
pub struct Queue {
    store: SqlStore,
    sender: Arc<str>,
}

impl Queue {
    /// The queue in the database of `store`.
    pub fn new(store: SqlStore) -> Self {
        Self { store, sender: uuid::Uuid::new_v4().simple().to_string().into() }
    }

    /// Its store.
    pub fn store(&self) -> &SqlStore {
        &self.store
    }
}
