use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ffi::OsString,
    fs::Metadata,
    io,
    ops::Bound,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::{
    earlier::Earlier,
    watcher::{self, Watcher},
    workspace::{RULE_FILES, Workspace},
};

const MAX_FILES: usize = 100_000;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
/// A file's times come from a clock that may be this far behind.
const CLOCK_LAG: Duration = Duration::from_millis(20);

/// Finds what a command changed in a [`Workspace`]: update it before the command, and again after.
///
/// It covers the first 100,000 files and links of a [walk](Workspace::walk), and holds in memory those of up to 1 MiB,
/// to 256 MiB in all. After the first update, it lists and reads only what has changed.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// By absolute path.
    files: BTreeMap<OsString, File>,
    bytes_held: u64,
    /// When the last update began, if it saw every file.
    complete_at: Option<SystemTime>,
    watcher: Watcher,
    /// The files of git's rules that may not be watched: the user's, and those at or above the root.
    outer_rules: Vec<Option<Stamp>>,
    has_hard_links: bool,
}

#[derive(Debug)]
struct File {
    metadata: Metadata,
    /// Its content, or a link's target.
    bytes: Option<Vec<u8>>,
}

/// Differs after any change to a file.
type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

fn read(workspace: &Workspace, path: &Path, metadata: &Metadata) -> Option<Vec<u8>> {
    match metadata.is_symlink() {
        true => Some(workspace.read_link(path).ok()?.into_os_string().into_vec()),
        false => workspace.read(path).ok()?,
    }
}

impl Snapshot {
    /// Returns each file that was made, changed or removed since the last update. The first update returns none.
    pub fn update(&mut self, workspace: &Workspace) -> io::Result<Vec<(PathBuf, Earlier)>> {
        let (root, started) = (workspace.root(), SystemTime::now() - CLOCK_LAG);
        let mut tops = self.changes(workspace);
        // After an error here, the next update lists everything.
        let complete_at = self.complete_at.take();
        let mut found = self.list(workspace, &tops)?;
        // A write makes an event for only one of a file's names.
        let is_linked = |(_, file): &(PathBuf, Metadata)| file.nlink() > 1;
        if !tops.contains(root) && found.iter().any(is_linked) {
            tops = [root.into()].into();
            found = self.list(workspace, &tops)?;
        }
        self.has_hard_links = found.iter().any(is_linked);

        let mut old: HashMap<_, _> =
            tops.iter().flat_map(|top| watcher::take_under(&mut self.files, top)).collect();
        self.bytes_held -= old.values().map(File::bytes_held).sum::<u64>();
        let room = MAX_FILES - self.files.len();
        self.complete_at = (found.len() <= room).then_some(started);
        let kept = old.values().filter(|file| file.bytes.is_some());
        let inodes: HashSet<_> = kept.map(|file| file.metadata.ino()).collect();
        // A file that was only ignored until now, or was moved from where it was ignored, is not new.
        let is_new = |file: &Metadata, since| {
            inodes.contains(&file.ino()) || file.created().is_ok_and(|made| made >= since)
        };
        let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let mut changed = BTreeMap::new();
        for (path, metadata) in found.into_iter().take(room) {
            let mut file = match old.remove(path.as_os_str()) {
                Some(file) if stamp(&file.metadata) == stamp(&metadata) => file,
                before => {
                    let was_absent = complete_at.is_some_and(|since| is_new(&metadata, since));
                    // A file that was moved here over a link may be that link's target, of which there is no copy.
                    let before = before.filter(|it| {
                        was_absent || !it.metadata.is_symlink() || metadata.is_symlink()
                    });
                    let earlier =
                        before.map(File::earlier).or(was_absent.then_some(Earlier::Absent));
                    changed.extend(earlier.map(|earlier| (name(&path), earlier)));
                    let bytes_free = MAX_TOTAL_BYTES.saturating_sub(self.bytes_held);
                    let fits = metadata.len() <= MAX_FILE_BYTES.min(bytes_free);
                    let bytes = fits.then(|| read(workspace, &name(&path), &metadata)).flatten();
                    File { metadata, bytes }
                }
            };
            file.bytes.take_if(|bytes| self.bytes_held + bytes.len() as u64 > MAX_TOTAL_BYTES);
            self.bytes_held += file.bytes_held();
            self.files.insert(path.into(), file);
        }
        for (path, file) in old {
            let path = name(path.as_ref());
            let link = path.ancestors().filter(|it| root.join(it).is_symlink()).last();
            // One that is still there has become ignored.
            if workspace.has_entry(&path) && link.is_some() == file.metadata.is_symlink() {
                continue;
            }
            // A link in its folder's place is in its way, even if git ignores that.
            if let Some(link) = link {
                changed.entry(link.to_owned()).or_insert(Earlier::Absent);
            }
            changed.insert(path, file.earlier());
        }
        Ok(changed.into_iter().collect())
    }

    /// The files and folders to list again.
    fn changes(&mut self, workspace: &Workspace) -> BTreeSet<PathBuf> {
        let root = workspace.root();
        let changed = self.watcher.changes(root);
        let rules = root.ancestors().flat_map(|folder| RULE_FILES.map(|name| folder.join(name)));
        let rules = rules.chain(ignore::gitignore::gitconfig_excludes_path());
        let rules: Vec<_> = rules.map(|file| file.metadata().ok().as_ref().map(stamp)).collect();
        let has_new_rules = std::mem::replace(&mut self.outer_rules, rules) != self.outer_rules;
        // A write through a memory map makes no event until the process lets go of the file.
        let lacks_events = self.has_hard_links || workspace.has_process();
        if self.complete_at.is_none() || has_new_rules || lacks_events {
            return [root.into()].into();
        }
        // Rules apply to their whole folder.
        let with_effects = |path: PathBuf| {
            let within = path.ancestors().take_while(|it| *it != root);
            let rules =
                within.filter(|it| it.ends_with(".gitignore") || it.ends_with(".git")).last();
            rules.and_then(Path::parent).unwrap_or(&path).to_owned()
        };
        watcher::topmost(changed.into_iter().map(with_effects).collect())
    }

    /// The files at or under `tops`, up to one more than can be kept.
    fn list(
        &mut self,
        workspace: &Workspace,
        tops: &BTreeSet<PathBuf>,
    ) -> io::Result<Vec<(PathBuf, Metadata)>> {
        if tops.is_empty() {
            return Ok(Vec::new());
        }
        // The walk starts at the root, to gather the rules on its way.
        let tops = tops.clone();
        let is_wanted = move |path: &Path| {
            let mut before = tops.range::<Path, _>((Bound::Unbounded, Bound::Included(path)));
            let mut after = tops.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
            before.next_back().is_some_and(|top| path.starts_with(top))
                || after.next().is_some_and(|top| top.starts_with(path))
        };
        let entries = workspace.walk_where(Path::new(""), is_wanted)?.build().flatten();
        let files = entries.filter_map(|entry| {
            let kind = entry.file_type()?;
            if kind.is_dir() {
                let rules = Some(entry.path().join(".git/info")).filter(|it| it.is_dir());
                self.watcher.watch(entry.path());
                rules.inspect(|folder| _ = self.watcher.watch(folder));
            }
            let metadata =
                (kind.is_file() || kind.is_symlink()).then(|| entry.metadata().ok())??;
            Some((entry.into_path(), metadata))
        });
        Ok(files.take(MAX_FILES + 1).collect())
    }
}

impl File {
    fn bytes_held(&self) -> u64 {
        self.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64)
    }

    fn earlier(self) -> Earlier {
        match self.bytes {
            None => Earlier::TooLarge,
            Some(bytes) if self.metadata.is_symlink() => {
                Earlier::Link(OsString::from_vec(bytes).into())
            }
            Some(bytes) => Earlier::File { bytes, mode: self.metadata.mode() & 0o777 },
        }
    }
}
