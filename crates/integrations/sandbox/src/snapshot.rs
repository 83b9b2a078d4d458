use std::{
    collections::{HashMap, HashSet},
    fs::Metadata,
    io,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::workspace::Workspace;

const MAX_FILES: usize = 100_000;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
/// A file's times come from a clock that may be this far behind.
const CLOCK_LAG: Duration = Duration::from_millis(20);

/// Finds what a command changed in a [`Workspace`]: update it before the command, and again after.
///
/// It covers the first 100,000 files of a [walk](Workspace::walk), and holds in memory those of up to 1 MiB, to
/// 256 MiB in all. A file is read again only when it has changed.
#[derive(Debug, Default)]
pub struct Snapshot {
    files: HashMap<PathBuf, File>,
    /// When the last update began, if it saw every file.
    complete_at: Option<SystemTime>,
}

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

#[derive(Debug)]
struct File {
    metadata: Metadata,
    bytes: Option<Vec<u8>>,
}

impl Snapshot {
    /// Returns each file that was made, changed or removed since the last update. The first update returns none.
    pub fn update(&mut self, workspace: &Workspace) -> io::Result<Vec<(PathBuf, Earlier)>> {
        let mut entries = workspace.walk("")?.build().flatten();
        let (started, mut old) = (SystemTime::now() - CLOCK_LAG, std::mem::take(&mut self.files));
        let kept = old.values().filter(|file| file.bytes.is_some());
        let inodes: HashSet<_> = kept.map(|file| file.metadata.ino()).collect();
        // A file that was only ignored until now, or was moved from where it was ignored, is not new.
        let is_new = |file: &Metadata, since| {
            inodes.contains(&file.ino()) || file.created().is_ok_and(|made| made >= since)
        };
        let stamp = |file: &Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        let (mut changed, mut room) = (Vec::new(), MAX_TOTAL_BYTES);
        for entry in entries.by_ref().take(MAX_FILES) {
            let Some(path) = workspace.file_of(&entry) else { continue };
            let Ok(metadata) = entry.metadata() else { continue };
            let file = match old.remove(path) {
                Some(file) if stamp(&file.metadata) == stamp(&metadata) => file,
                before => {
                    let was_absent = self.complete_at.is_some_and(|since| is_new(&metadata, since));
                    let earlier =
                        before.map(File::earlier).or(was_absent.then_some(Earlier::Absent));
                    changed.extend(earlier.map(|earlier| (path.to_owned(), earlier)));
                    let fits = metadata.len() <= MAX_FILE_BYTES.min(room);
                    File { metadata, bytes: fits.then(|| workspace.read(path).ok()?).flatten() }
                }
            };
            room = room.saturating_sub(file.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64));
            self.files.insert(path.to_owned(), file);
        }
        self.complete_at = entries.next().is_none().then_some(started);
        let gone = old.into_iter().filter(|(path, _)| !workspace.root().join(path).exists());
        changed.extend(gone.map(|(path, file)| (path, file.earlier())));
        changed.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(changed)
    }
}

impl File {
    fn earlier(self) -> Earlier {
        let mode = self.metadata.mode() & 0o777;
        self.bytes.map_or(Earlier::TooLarge, |bytes| Earlier::File { bytes, mode })
    }
}
