//! Git runs the programs that a repository's hooks and settings name, for as little as `git status`, and a shell's prompt
//! or an editor runs that unasked. Landlock cannot forbid a name, so these files are found and renamed instead.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata},
    io::Write,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use crate::plan::Listing;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The settings that `git init`, `clone`, `branch` and `sparse-checkout` write, and some usual preferences. In none of
/// these sections does one of these keys name a program or a file.
const PLAIN_SECTIONS: &str =
    "branch commit core extensions index init pull push remote submodule user";
const PLAIN_KEYS: &str = "active autocrlf autosetupremote bare default defaultbranch email eol fetch ff filemode \
    gpgsign ignorecase logallrefupdates merge mirror name objectformat partialclonefilter precomposeunicode promisor \
    rebase refstorage remote repositoryformatversion sparse sparsecheckout sparsecheckoutcone symlinks tagopt url \
    worktreeconfig";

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

/// The folder that may be git's because there is an entry at `path`.
pub(crate) fn marked_by(path: &Path, is_folder: bool) -> Option<&Path> {
    match path.file_name()? {
        name if is_head(name) => path.parent(),
        name => (is_folder && name.eq_ignore_ascii_case(".git")).then_some(path),
    }
}

pub(crate) fn is_head(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case("HEAD")
}

/// Those of a listing, outermost first, but for what is `protected`. No link is followed.
pub(crate) fn find_armed(listing: Listing, protected: &[PathBuf]) -> Vec<Armed> {
    let Listing { mut folders, unlisted } = listing;
    let is_open = |entry: &DirEntry| !protected.iter().any(|it| it.as_os_str() == entry.path());
    for top in unlisted {
        let walk = WalkDir::new(top).follow_root_links(false).into_iter().filter_entry(is_open);
        for entry in walk.flatten() {
            folders.extend(marked_by(entry.path(), entry.file_type().is_dir()).map(Path::to_owned));
        }
    }
    folders.retain(|folder| !protected.iter().any(|it| folder.starts_with(it)));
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
                _ => text(&path, &found).is_none_or(|text| !plain_lines(&text).eq(text.lines())),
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
            let renamed = self.folder.join(&new_name);
            let done = match fs::rename(&path, &renamed) {
                Ok(())
                    if name.starts_with("config")
                        && keep_plain_lines(&renamed, &path).is_some() =>
                {
                    format!("renamed it {new_name}, and kept its plain settings")
                }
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

/// Without them the repository would lose its remotes and branches' upstreams.
fn keep_plain_lines(from: &Path, to: &Path) -> Option<()> {
    let found = from.symlink_metadata().ok()?;
    let kept: String = plain_lines(&text(from, &found)?).flat_map(|line| [line, "\n"]).collect();
    let mut file =
        File::options().write(true).create_new(true).mode(found.mode() & 0o666).open(to).ok()?;
    file.write_all(kept.as_bytes()).ok()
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

/// The lines that are plain. A setting may follow a section's header on its line, and an alias may have any name.
fn plain_lines(settings: &str) -> impl Iterator<Item = &str> {
    let is_among =
        |word: &str, words: &str| words.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let mut in_plain_section = true;
    settings.lines().filter(move |line| match line.trim().strip_prefix('[') {
        Some(header) => {
            let name = header.split([' ', ']']).next().unwrap_or(header);
            in_plain_section = header.split_once(']').is_some_and(|(_, rest)| rest.is_empty())
                && is_among(name, PLAIN_SECTIONS);
            in_plain_section
        }
        None => {
            let key = line.split(['=', '#', ';']).next().unwrap_or(line).trim();
            in_plain_section && (key.is_empty() || is_among(key, PLAIN_KEYS))
        }
    })
}
