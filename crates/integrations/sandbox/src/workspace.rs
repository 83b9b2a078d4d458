use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::fchown,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};
use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;

use crate::{git::is_git_folder, repositories::Repositories};

/// The largest file that is read whole.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Where a folder says what git ignores.
pub(crate) const RULE_FILES: [&str; 2] = [".gitignore", ".git/info/exclude"];

/// A folder, for file tools that run in your own process. Every access goes through a handle on the folder, so no path
/// or link leads out of it, even one that a sandboxed command makes meanwhile.
///
/// Its errors read well after the name of the file, as in "cannot read `a`: it is a folder".
#[derive(Debug)]
pub struct Workspace {
    protected: Vec<PathBuf>,
    folder: Dir,
    pub(crate) shared: Arc<Shared>,
}

/// What a workspace shares with the sandboxes that run in it.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) root: PathBuf,
    pub(crate) repositories: Mutex<Repositories>,
    /// Each process that may write in the workspace holds a clone.
    pub(crate) running: Arc<()>,
}

impl Workspace {
    /// Opens `folder`. Every `.git` or bare repository in it is protected, since whoever writes there can make git run a program.
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        let root = folder.as_ref().canonicalize()?;
        let folder = Dir::open_ambient_dir(&root, cap_std::ambient_authority())?;
        let (protected, repositories) = (vec![root.join(".git")], Mutex::new(Repositories::new()));
        let shared = Arc::new(Shared { root, repositories, running: Arc::default() });
        Ok(Self { protected, folder, shared })
    }

    /// Keeps a file or folder from being changed or walked. One that is not in the workspace is ignored. A command can
    /// make one that is absent, so make it first.
    #[must_use]
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.extend(self.resolve(path).map(|path| self.root().join(path)));
        self
    }

    /// The folder's absolute path, without links.
    pub fn root(&self) -> &Path {
        &self.shared.root
    }

    /// This process's `PATH` without the workspace's folders, for a program that runs unconfined. An activated `.venv`
    /// may hold a project's or a command's own `bash`.
    pub fn outside_path(&self) -> OsString {
        let path = env::var_os("PATH").unwrap_or_default();
        let is_outside = |it: PathBuf| it.is_absolute() && !it.starts_with(self.root());
        let folders = env::split_paths(&path)
            .filter(|it| is_outside(it.clone()) && it.canonicalize().is_ok_and(is_outside));
        env::join_paths(folders.chain(["/usr/bin", "/bin"].map(PathBuf::from))).unwrap_or_default()
    }

    /// The one name, relative to the root, of the file that `path` leads to. The file need not exist. Give the other
    /// methods this name.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let real = without_links(&self.root().join(path))?;
        let outside =
            |_| refusal(format!("it is outside the workspace, {}", self.root().display()));
        real.strip_prefix(self.root()).map(Path::to_owned).map_err(outside)
    }

    /// Fails for a file that is protected or read-only.
    pub fn check_writable(&self, path: &Path) -> io::Result<()> {
        self.check_unprotected(&self.resolve(path)?)?;
        match self.mode(path) {
            Some(mode) if mode & 0o222 == 0 => Err(refusal("it is read-only")),
            _ => Ok(()),
        }
    }

    /// No link may lead to the folder of `path`.
    fn check_unprotected(&self, path: &Path) -> io::Result<()> {
        let real = self.root().join(path);
        // A write may not change a git folder, whatever its name, nor complete one.
        let is_gits = |entry: &Path| {
            entry.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
                || entry
                    .parent()
                    .is_some_and(|it| is_git_folder(it, entry.file_name().map(Path::new)))
        };
        if real.ancestors().take_while(|entry| *entry != self.root()).any(is_gits)
            || self.protected.iter().any(|protected| real.starts_with(protected))
        {
            return Err(refusal("it is protected"));
        }
        Ok(())
    }

    /// Opens a file that a [walk](Self::walk) has shown to be a plain one.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        self.folder.open(path).map(cap_std::fs::File::into_std)
    }

    /// The bytes of a plain file of up to 16 MiB, or `None` if there is nothing at `path`.
    pub fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        match self.folder.metadata(Path::new(".").join(path)) {
            Err(fault) if fault.kind() == ErrorKind::NotFound => return Ok(None),
            Err(fault) => return Err(fault),
            Ok(found) if found.is_dir() => return Err(refusal("it is a folder")),
            // Opening a pipe would wait for ever.
            Ok(found) if !found.is_file() => return Err(refusal("it is not a plain file")),
            Ok(found) if found.len() > MAX_FILE_BYTES => return Err(refusal("it is over 16 MiB")),
            Ok(_) => {}
        }
        let mut bytes = Vec::new();
        self.open_file(path)?.read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// A file's permission bits, if it exists.
    pub fn mode(&self, path: &Path) -> Option<u32> {
        self.folder.metadata(path).ok().map(|found| found.permissions().mode() & 0o777)
    }

    /// Makes or replaces a file in one step, so that a crash leaves the old one or the new. Its folders are made too.
    /// Without a `mode`, a file keeps the one that it has.
    pub fn write(&self, path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
        self.check_writable(path)?;
        self.replace(path, bytes, mode)
    }

    pub(crate) fn replace(&self, path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
        self.folder.create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        let mode = mode.or_else(|| self.mode(path));
        let draft = path.with_file_name(format!(".{}.tmp", uuid::Uuid::new_v4().simple()));
        let written = self.folder.create(&draft).and_then(|mut file| {
            // Only root can keep any owner. Others keep the group if they are in it.
            if let Ok(old) = self.folder.symlink_metadata(path) {
                _ = fchown(&file, None, Some(old.gid()));
                _ = fchown(&file, Some(old.uid()), None);
            }
            mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))?;
            file.write_all(bytes)?;
            file.sync_all()?;
            self.folder.rename(&draft, &self.folder, path)
        });
        written.inspect_err(|_| _ = self.folder.remove_file(&draft))
    }

    /// Whether `path` is a plain file or a link, with no link on the way to it.
    pub(crate) fn has_entry(&self, path: &Path) -> bool {
        let kind = self.folder.symlink_metadata(path).map(|it| it.file_type());
        kind.is_ok_and(|kind| kind.is_file() || kind.is_symlink()) && self.is_direct(path)
    }

    fn is_direct(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| self.resolve(folder).is_ok_and(|it| it == folder))
    }

    /// Where the link at `path` points, which may be anywhere.
    pub(crate) fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.folder.read_link_contents(path)
    }

    pub(crate) fn link(&self, path: &Path, target: &Path) -> io::Result<()> {
        self.folder.create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        self.folder.symlink_contents(target, path)
    }

    /// Removes a file or link of any mode, if it is there.
    pub(crate) fn unlink(&self, path: &Path) -> io::Result<()> {
        if self.has_entry(path) {
            self.check_unprotected(path)?;
            self.folder.remove_file(path)?;
        }
        Ok(())
    }

    /// Checks that `path` may be replaced, and removes a folder there that holds only folders.
    pub(crate) fn make_way(&self, path: &Path) -> io::Result<()> {
        if !self.is_direct(path) {
            return Err(refusal("a link or a file is in its way"));
        }
        self.check_unprotected(path)?;
        let is_folder = self.folder.symlink_metadata(path).is_ok_and(|it| it.is_dir());
        if is_folder { self.remove_folders(path) } else { Ok(()) }
    }

    fn remove_folders(&self, folder: &Path) -> io::Result<()> {
        for entry in self.folder.read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                self.remove_folders(&folder.join(entry.file_name()))?;
            }
        }
        self.folder.remove_dir(folder)
    }

    /// What is under `path`, hidden files included, but for what is protected or ignored by git. No link is followed.
    pub fn walk(&self, path: impl AsRef<Path>) -> io::Result<WalkBuilder> {
        self.walk_where(path.as_ref(), |_| true)
    }

    /// A [walk](Self::walk) that also leaves out each file or folder that `is_wanted` refuses.
    pub(crate) fn walk_where(
        &self,
        path: &Path,
        is_wanted: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> io::Result<WalkBuilder> {
        let start = self.root().join(self.resolve(path)?).canonicalize()?;
        if !start.ancestors().all(has_plain_rules) {
            return Err(refusal("a `.gitignore` at or above it is not a plain file"));
        }
        // In a repository, the rules above its top do not apply. Outside one, none above the start do.
        let in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
        let (mut walk, protected) = (WalkBuilder::new(&start), self.protected.clone());
        walk.require_git(in_repository).parents(in_repository).ignore(false).hidden(false);
        walk.current_dir(self.root()).filter_entry(move |entry| {
            let is_entry = |path: &PathBuf| path.as_os_str() == entry.path().as_os_str();
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            entry.file_name() != ".git"
                && !protected.iter().any(is_entry)
                && is_wanted(entry.path())
                && (!is_folder || has_plain_rules(entry.path()))
        });
        Ok(walk)
    }

    /// The name of an entry of a [walk](Self::walk), if it is a plain file.
    pub fn file_of<'a>(&self, entry: &'a DirEntry) -> Option<&'a Path> {
        entry.file_type().filter(|kind| kind.is_file())?;
        entry.path().strip_prefix(self.root()).ok()
    }

    pub(crate) fn has_process(&self) -> bool {
        Arc::strong_count(&self.shared.running) > 1
    }

    pub(crate) fn protected(&self) -> &[PathBuf] {
        &self.protected
    }
}

/// The walk would wait for ever on a file of rules that is a pipe, and never finish reading a device.
fn has_plain_rules(folder: &Path) -> bool {
    let is_plain =
        |name| folder.join(name).metadata().ok().is_none_or(|it| it.is_file() || it.is_dir());
    RULE_FILES.into_iter().all(is_plain)
}

/// Like `canonicalize`, for a path whose last parts may not exist yet.
fn without_links(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(_), _) if path.is_symlink() => Err(refusal("it is a link that leads nowhere")),
        (Err(fault), Some((parent, name))) if fault.kind() == ErrorKind::NotFound => {
            Ok(without_links(parent)?.join(name))
        }
        (real, _) => real,
    }
}

fn refusal(reason: impl Into<String>) -> io::Error {
    io::Error::other(reason.into())
}
