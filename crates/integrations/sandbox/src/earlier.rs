use std::{io, path::Path};

use crate::workspace::Workspace;

/// What a file was before it changed.
#[derive(Debug, PartialEq, Eq)]
pub enum Earlier {
    /// There was no such file.
    Absent,
    /// It was kept.
    File {
        /// Its content.
        bytes: Vec<u8>,
        /// Its permission bits.
        mode: u32,
    },
    /// It was too large to keep.
    TooLarge,
}

impl Earlier {
    /// The file that is at `path` now. A folder, a link, and a file that a link leads to count as absent, as they do in
    /// a [`Snapshot`](crate::Snapshot).
    pub fn of(workspace: &Workspace, path: &Path) -> io::Result<Self> {
        let bytes = if workspace.has_file(path) { workspace.read(path)? } else { None };
        let file = bytes.zip(workspace.mode(path));
        Ok(file.map_or(Self::Absent, |(bytes, mode)| Self::File { bytes, mode }))
    }

    /// Its content, if it was kept.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::File { bytes, .. } => Some(bytes),
            Self::Absent | Self::TooLarge => None,
        }
    }

    /// Makes `path` what it was, even if it is now read-only. A link on the way to it is removed, as is a folder in its
    /// place that holds only folders. So restore the files that were absent first.
    pub fn restore(&self, workspace: &Workspace, path: &Path) -> io::Result<()> {
        match self {
            Self::TooLarge => Err(io::Error::other("it was too large to keep a copy of")),
            Self::Absent if !workspace.has_file(path) => Ok(()),
            Self::Absent => workspace.unlink(path),
            Self::File { bytes, mode } => {
                workspace.make_way(path)?;
                workspace.replace(path, bytes, Some(*mode))
            }
        }
    }
}
