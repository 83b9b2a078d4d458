//! Tells which parts of a tree have changed, so that the rest need not be listed again.

#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod inotify;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ffi::OsString,
    fmt,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use inotify::Inotify;

use crate::system;

/// What counts as a change.
#[derive(Clone, Copy, Default)]
pub(crate) enum Interest {
    /// An entry is made, moved or removed.
    Names,
    /// That, or an entry's content or mode changes.
    #[default]
    Content,
}

/// Its owner asks for the [`changes`](Self::changes), lists them, and has each folder [watched](Self::watch) on the
/// way. Whatever cannot be watched counts as changed every time.
#[derive(Default)]
pub(crate) struct Watcher {
    interest: Interest,
    inotify: Option<Inotify>,
    tree: Option<Tree>,
    watches: BTreeMap<OsString, i32>,
    folders: HashMap<i32, PathBuf>,
    unwatched: BTreeSet<PathBuf>,
}

/// What can change with no event: the root is replaced with a folder above it, or something is mounted within.
#[derive(PartialEq)]
struct Tree {
    root: PathBuf,
    identity: (u64, u64),
    mount_points: Vec<PathBuf>,
}

impl Watcher {
    pub(crate) fn new(interest: Interest) -> Self {
        Self { interest, ..Self::default() }
    }

    /// Every change since the last call is at or under one of these paths, where nothing is watched any longer.
    pub(crate) fn changes(&mut self, root: &Path) -> BTreeSet<PathBuf> {
        let tree = Tree::at(root);
        let is_same = tree.is_some() && tree == self.tree;
        let events = self.inotify.as_ref().filter(|_| is_same).and_then(Inotify::events);
        let mut changed = std::mem::take(&mut self.unwatched);
        match events {
            Some(events) => changed.extend(events.into_iter().filter_map(|(watch, name)| {
                Some(self.folders.get(&watch)?.iter().chain(name.as_deref()).collect())
            })),
            None => _ = changed.insert(root.into()),
        }
        if changed.contains(root) {
            *self = Self { tree, ..Self::new(self.interest) };
            return [root.into()].into();
        }
        let changed = topmost(changed);
        for (_, watch) in changed.iter().flat_map(|top| take_under(&mut self.watches, top)) {
            self.folders.remove(&watch);
            self.inotify.iter().for_each(|inotify| inotify.remove(watch));
        }
        changed
    }

    /// Call it before listing `folder`, so that no change falls between the two. Returns whether it is now watched.
    pub(crate) fn watch(&mut self, folder: &Path) -> bool {
        if self.watches.contains_key(folder.as_os_str()) {
            return true;
        }
        self.inotify = self.inotify.take().or_else(Inotify::open);
        let with_room = self.inotify.as_ref().filter(|it| self.watches.len() < it.max_watches);
        let Some(watch) = with_room.and_then(|it| it.add(folder, self.interest)) else {
            self.retry(folder);
            return false;
        };
        self.watches.insert(folder.into(), watch);
        self.folders.insert(watch, folder.into());
        true
    }

    /// Counts a path that could not be listed among the next changes.
    pub(crate) fn retry(&mut self, path: &Path) {
        self.unwatched.insert(path.into());
    }

    pub(crate) fn unwatched(&self) -> &BTreeSet<PathBuf> {
        &self.unwatched
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").field("watches", &self.watches.len()).finish_non_exhaustive()
    }
}

impl Tree {
    fn at(root: &Path) -> Option<Self> {
        let (found, mut mount_points) = (root.metadata().ok()?, system::mount_points().ok()?);
        mount_points.retain(|it| it.starts_with(root));
        Some(Self { root: root.into(), identity: (found.dev(), found.ino()), mount_points })
    }
}

/// The paths that are not under another of them.
pub(crate) fn topmost(paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.dedup_by(|path, earlier| path.starts_with(earlier));
    paths.into_iter().collect()
}

/// Removes the entries at and under `top`. The keys are paths, kept as bytes because those compare faster.
pub(crate) fn take_under<T>(map: &mut BTreeMap<OsString, T>, top: &Path) -> Vec<(OsString, T)> {
    let first = top.join("").into_os_string();
    let mut end = first.clone().into_vec();
    end.pop();
    end.push(b'/' + 1);
    let own = map.remove_entry(top.as_os_str());
    own.into_iter().chain(map.extract_if(first..OsString::from_vec(end), |_, _| true)).collect()
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_past_the_limit_on_watches_counts_as_changed_every_time() {
    let root = tempfile::tempdir().unwrap();
    let (root, mut watcher) = (root.path(), Watcher::default());
    let [first, second] = ["first", "second"].map(|name| root.join(name));
    [&first, &second].into_iter().try_for_each(std::fs::create_dir).unwrap();
    assert_eq!(watcher.changes(root), [root.into()].into());
    assert!(watcher.watch(root));
    watcher.inotify.as_mut().unwrap().max_watches = 2;

    for _ in 0..2 {
        assert!(watcher.watch(&first) && !watcher.watch(&second));
        assert_eq!(watcher.changes(root), [second.clone()].into());
    }
}

#[test]
fn a_file_system_that_others_can_change_is_not_watched() {
    assert!(!Watcher::default().watch(Path::new("/proc")));
}
