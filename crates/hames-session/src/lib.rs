//! What an agent stores: an append-only journal, and the conversation that is replayed from it.
//!
//! A [`Session`] is a list of [`Record`]s, each holding one [`Entry`]. Replaying them, a pure function, gives the open
//! calls and the model's [`View`]. A [`SessionStore`] keeps the records. Products use `Session` and [`Notes`]; an agent
//! loop, such as `hames-kernel`, uses [`Writer`].
//!
//! # Locks
//!
//! This crate and the kernel have six, in four ranks. A thread that holds one takes only later ones:
//!
//! 1. the run lock, for a whole run or edit;
//! 2. the store lock, for one write or one renewal of the lease;
//! 3. the journal in memory, which is reentrant;
//! 4. the kernel's state of one run, its budget of a tree of runs, and its permit of one call. These never nest.

mod entry;
mod identity;
mod journal;
mod notes;
mod record;
mod replay;
mod session;
mod store;
mod view;
mod writer;

pub use entry::{Entry, Spawn};
pub use hames_protocol::run::{Answer, Artifact, ModelUsage, Prepared};
pub use identity::SessionIdentity;
pub use journal::{Claim, SessionError};
pub use notes::Notes;
pub use record::{FORMAT, JournalError, Record};
pub use replay::{CallState, OpenCall, Status};
pub use session::Session;
pub use store::{SessionRef, SessionStore, StoreError, Write};
pub use view::{Candidate, Keep, READ_BACK, View};
pub use writer::{Excerpt, Writer};
