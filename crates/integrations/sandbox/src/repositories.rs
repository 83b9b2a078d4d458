//! Where a workspace may have git folders. The host keeps this between commands, and lists only what has changed.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use crate::{
    git,
    plan::Listing,
    watcher::{self, Interest, Watcher},
};

#[derive(Debug)]
pub(crate) struct Repositories {
    watcher: Watcher,
    /// Each folder, by the entry that [marks](git::marked_by) it.
    folders: BTreeMap<OsString, PathBuf>,
}

impl Repositories {
    pub(crate) fn new() -> Self {
        Self { watcher: Watcher::new(Interest::Names), folders: BTreeMap::new() }
    }

    /// Adds what is under `root` now to `listing`.
    pub(crate) fn list(&mut self, root: &Path, listing: &mut Listing) {
        let mut paths = Vec::from_iter(self.watcher.changes(root));
        paths.iter().for_each(|path| _ = watcher::take_under(&mut self.folders, path));
        while let Some(path) = paths.pop() {
            if self.visit(&path, &mut paths).is_err_and(|it| it.kind() != ErrorKind::NotFound) {
                self.watcher.retry(&path);
            }
        }
        listing.folders.extend(self.folders.values().cloned());
        listing.unlisted.extend(self.watcher.unwatched().iter().cloned());
    }

    /// Adds the entries of `path` that need a visit to `paths`.
    fn visit(&mut self, path: &Path, paths: &mut Vec<PathBuf>) -> io::Result<()> {
        let is_folder = path.symlink_metadata()?.is_dir();
        self.folders.extend(git::marked_by(path, is_folder).map(|it| (path.into(), it.into())));
        if is_folder && self.watcher.watch(path) {
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                let may_be_folder = entry.file_type().ok().is_none_or(|kind| kind.is_dir());
                if may_be_folder || git::is_head(&entry.file_name()) {
                    paths.push(entry.path());
                }
            }
        }
        Ok(())
    }
}
