use std::{
    io,
    path::{Path, PathBuf},
};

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
    /// It was a symbolic link with this target.
    Link(PathBuf),
    /// It was too large to keep.
    TooLarge,
}

impl Earlier {
    /// The file or link that is at `path` now. A folder, and what is reached through a link, count as absent, as they do
    /// in a [`Snapshot`](crate::Snapshot).
    pub fn of(workspace: &Workspace, path: &Path) -> io::Result<Self> {
        if !workspace.has_entry(path) {
            return Ok(Self::Absent);
        }
        if let Ok(target) = workspace.read_link(path) {
            return Ok(Self::Link(target));
        }
        let file = workspace.read(path)?.zip(workspace.mode(path));
        Ok(file.map_or(Self::Absent, |(bytes, mode)| Self::File { bytes, mode }))
    }

    /// Its content, if it was kept.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::File { bytes, .. } => Some(bytes),
            Self::Absent | Self::Link(_) | Self::TooLarge => None,
        }
    }

    /// Makes `path` what it was, even if it is now read-only, or a folder that holds only folders. It fails if a link or
    /// a file is in the way, so restore those that were absent first.
    pub fn restore(&self, workspace: &Workspace, path: &Path) -> io::Result<()> {
        match self {
            Self::TooLarge => Err(io::Error::other("it was too large to keep a copy of")),
            Self::Absent => workspace.unlink(path),
            Self::Link(target) => {
                workspace.make_way(path)?;
                workspace.unlink(path)?;
                workspace.link(path, target)
            }
            Self::File { bytes, mode } => {
                workspace.make_way(path)?;
                workspace.replace(path, bytes, Some(*mode))
            }
        }
    }
}
