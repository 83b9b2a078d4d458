//! Reading a file, and saying what is wrong with one.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
};

use hames_kernel::Tagged;
use serde::{Deserialize, Serialize};

const MAX_TEXT_BYTES: u64 = 1 << 20;

/// What is wrong with a skill or an `AGENTS.md`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileProblem {
    /// The file or folder.
    pub path: String,
    /// What is wrong.
    pub fault: String,
    /// Whether it was left out. Otherwise it is used all the same.
    pub skipped: bool,
}

impl FileProblem {
    pub(crate) fn skipped(path: &Path, fault: impl ToString) -> Self {
        Self { path: path.display().to_string(), fault: fault.to_string(), skipped: true }
    }

    pub(crate) fn tolerated(path: &Path, fault: impl ToString) -> Self {
        Self { skipped: false, ..Self::skipped(path, fault) }
    }
}

impl Tagged for FileProblem {
    const TAG: &'static str = "skills.file_problem";
}

impl fmt::Display for FileProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{}", self.path, self.fault, if self.skipped { " (skipped)" } else { "" })
    }
}

pub(crate) fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it has more than {limit} bytes")));
    }
    Ok(bytes)
}

/// The same text however it was saved: UTF-8, or UTF-16 with a byte-order mark, and any line ends.
pub(crate) fn decode(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => {
            Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => Err(io::Error::other("it is not UTF-8 text; save it as that")),
    }
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    decode(&read_bytes(path, MAX_TEXT_BYTES)?)
}
