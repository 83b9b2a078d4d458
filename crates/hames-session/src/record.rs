use std::time::SystemTime;

use hames_protocol::run::{ChildId, to_unix_ms};
use serde::{Deserialize, Serialize};

use crate::entry::Entry;

/// The version of the journal format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// One line of a journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// The [`FORMAT`] that it was written in.
    pub v: u32,
    /// Its number, from 0.
    pub seq: u64,
    /// When it was made, in milliseconds since 1970.
    pub at_ms: u64,
    /// The child that it belongs to; `None` for the root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<ChildId>,
    /// What happened.
    pub entry: Entry,
}

impl Record {
    pub(crate) fn new(seq: u64, child: Option<ChildId>, entry: Entry) -> Self {
        Self { v: FORMAT, seq, at_ms: to_unix_ms(SystemTime::now()), child, entry }
    }

    pub(crate) fn encode(&self) -> Result<String, JournalError> {
        serde_json::to_string(self).map_err(|error| JournalError::damaged(self.seq, error))
    }

    /// Reads the record that should have number `seq`.
    pub(crate) fn decode(seq: u64, line: &str) -> Result<Self, JournalError> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }

        let record = serde_json::from_str::<Self>(line);
        let version = match &record {
            Ok(record) => record.v,
            Err(_) => serde_json::from_str::<Version>(line).map_or(FORMAT, |line| line.v),
        };
        // A later release may add kinds of entry, stop or part within a format.
        let has_newer_kind =
            record.as_ref().is_err_and(|error| error.to_string().starts_with("unknown variant"));
        if version > FORMAT || has_newer_kind {
            return Err(JournalError::Newer { seq, version });
        }
        match record.map_err(|error| JournalError::damaged(seq, error))? {
            Self { v: 0, .. } => Err(JournalError::damaged(seq, "there is no format 0")),
            record if record.seq == seq => Ok(record),
            record => {
                Err(JournalError::damaged(seq, format!("record {} is in its place", record.seq)))
            }
        }
    }
}

/// Why a journal could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum JournalError {
    /// Record `seq` is in a later format, or holds a kind of entry that this release does not know.
    #[error(
        "record {seq} (journal format {version}) was written by a later release; upgrade Hames"
    )]
    Newer { seq: u64, version: u32 },
    /// Record `seq` is unreadable, out of place, or does not follow from those before it.
    #[error("record {seq} of the journal is damaged: {fault}")]
    Damaged { seq: u64, fault: String },
    /// The text ends in the middle of record `seq`. Its first `whole` bytes can be imported.
    #[error("the journal ends in the middle of record {seq}; its first {whole} bytes are whole")]
    Torn { seq: u64, whole: usize },
}

impl JournalError {
    pub(crate) fn damaged(seq: u64, fault: impl ToString) -> Self {
        Self::Damaged { seq, fault: fault.to_string() }
    }
}
