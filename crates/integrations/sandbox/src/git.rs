//! Git runs the programs that a repository's hooks and settings name, for as little as `git status`, and a shell's prompt
//! or an editor runs that unasked. Landlock cannot forbid a name, so these files are found and renamed instead.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The settings that `git init`, `clone` and `branch` write. None names a program or a file to include.
const PLAIN_KEYS: [&str; 17] = [
    "bare",
    "email",
    "fetch",
    "filemode",
    "ignorecase",
    "logallrefupdates",
    "merge",
    "name",
    "objectformat",
    "partialclonefilter",
    "precomposeunicode",
    "promisor",
    "refstorage",
    "remote",
    "repositoryformatversion",
    "symlinks",
    "url",
];

/// Whether git would take `folder` for a repository's own, whatever its name, once it has the entry `added`.
pub(crate) fn is_git_folder(folder: &Path, added: Option<&Path>) -> bool {
    let has = |name: &str| {
        added.is_some_and(|added| added.as_os_str().eq_ignore_ascii_case(name))
            || folder.join(name).symlink_metadata().is_ok()
    };
    folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
        || (has("HEAD") && (has("commondir") || (has("objects") && has("refs"))))
}

/// A git folder whose entries could have git run a program.
pub(crate) struct Armed {
    pub(crate) folder: PathBuf,
    /// Its device and inode, which a move keeps.
    pub(crate) identity: (u64, u64),
    entries: Vec<&'static str>,
}

/// Those under `root`, ignored folders included, but for what is `protected`. No link is followed.
pub(crate) fn find_armed(root: &Path, protected: &[PathBuf]) -> Vec<Armed> {
    let is_open =
        |entry: &walkdir::DirEntry| !protected.iter().any(|it| it.as_os_str() == entry.path());
    let mut folders: Vec<_> = (WalkDir::new(root).into_iter().filter_entry(is_open).flatten())
        .filter_map(|entry| match entry.file_name() {
            name if name.eq_ignore_ascii_case("HEAD") => entry.path().parent().map(Path::to_owned),
            name if name.eq_ignore_ascii_case(".git") && entry.file_type().is_dir() => {
                Some(entry.into_path())
            }
            _ => None,
        })
        .collect();
    folders.sort();
    folders.dedup();
    folders.into_iter().filter(|it| is_git_folder(it, None)).filter_map(Armed::at).collect()
}

impl Armed {
    fn at(folder: PathBuf) -> Option<Self> {
        let is_armed = |name: &&str| {
            let path = folder.join(name);
            path.symlink_metadata().is_ok_and(|found| match *name {
                "hooks" => !(found.is_dir() && has_only_samples(&path)),
                // Hooks and settings are then read from the folder that it names. A linked worktree's names its parent's.
                "commondir" => {
                    text(&path, &found).is_none_or(|text| text != "../..\n")
                        || !folder.ancestors().nth(2).is_some_and(|it| is_git_folder(it, None))
                }
                _ => text(&path, &found).is_none_or(|text| !text.lines().all(is_plain_setting)),
            })
        };
        let entries = ["config", "config.worktree", "hooks", "commondir"];
        let entries: Vec<_> = entries.into_iter().filter(is_armed).collect();
        let found = folder.metadata().ok().filter(|_| !entries.is_empty())?;
        Some(Self { identity: (found.dev(), found.ino()), folder, entries })
    }

    /// Renames the entries, and says so in a line for each.
    pub(crate) fn disarm(&self) -> String {
        let disarm = |name: &&str| {
            // The command cannot have taken a name that it does not know.
            let suffix = uuid::Uuid::new_v4().as_fields().0;
            let (path, new_name) =
                (self.folder.join(name), format!("{name}.disabled-{suffix:08x}"));
            let done = match fs::rename(&path, self.folder.join(&new_name)) {
                Ok(()) => format!("renamed it {new_name}"),
                Err(fault) => format!("could not rename it: {fault}"),
            };
            format!(
                "\n[{} could have git run a program outside the sandbox, which {done}]\n",
                path.display()
            )
        };
        self.entries.iter().map(disarm).collect()
    }
}

/// `None` unless it is a small, plain file with no other name by which it could be changed later.
fn text(path: &Path, found: &Metadata) -> Option<String> {
    let is_plain = found.is_file() && found.nlink() == 1 && found.len() <= MAX_SETTINGS_BYTES;
    is_plain.then(|| fs::read_to_string(path).ok()).flatten()
}

fn has_only_samples(hooks: &Path) -> bool {
    let is_sample = |entry: fs::DirEntry| entry.path().extension().is_some_and(|it| it == "sample");
    fs::read_dir(hooks).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_sample)))
}

/// A setting may follow a section's header on its line, and an alias or a pager may have any name.
fn is_plain_setting(line: &str) -> bool {
    const SECTIONS: [&str; 5] = ["branch", "core", "extensions", "remote", "user"];
    let is_among =
        |word: &str, words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    match line.trim().strip_prefix('[').map(|header| header.split_once(']')) {
        Some(Some((section, ""))) => {
            is_among(section.split(' ').next().unwrap_or(section), &SECTIONS)
        }
        Some(_) => false,
        None => {
            let key = line.split('=').next().unwrap_or(line).trim();
            key.is_empty() || is_among(key, &PLAIN_KEYS)
        }
    }
}
