//! The system's files, which every process may read, its mounts, and the user's toolchains and credentials.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use walkdir::WalkDir;

pub(crate) const FOLDERS: [&str; 9] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/nix/store"];

/// A toolchain's variable, its usual folder in the user's home, and the parts of that which hold no credentials.
pub(crate) const TOOLCHAINS: [(&str, &str, &[&str]); 7] = [
    ("CARGO_HOME", ".cargo", &["bin", "registry", "git"]),
    ("RUSTUP_HOME", ".rustup", &[""]),
    ("PYENV_ROOT", ".pyenv", &[""]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""]),
    ("NVM_DIR", ".nvm", &["versions"]),
    ("RBENV_ROOT", ".rbenv", &[""]),
    ("GOMODCACHE", "go/pkg/mod", &[""]),
];

/// What in `/etc` other users cannot read, such as `shadow`, if this is root. Root owns those files, so it could read
/// them even with no capabilities.
pub(crate) static SECRETS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    if rustix::process::geteuid().is_root() {
        private_entries(Path::new("/etc"))
    } else {
        Vec::new()
    }
});

/// Whether a variable looks as if it holds a credential.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    // Git fails if `GIT_CONFIG_COUNT` outlasts its `GIT_CONFIG_KEY_0`.
    const WORDS: [&str; 7] =
        ["KEY", "TOKEN", "SECRET", "PASS", "_PWD", "CREDENTIAL", "GIT_CONFIG_COUNT"];
    let (name, value) = (name.to_uppercase(), value.to_uppercase());
    let has_login = |url: &str| url.split('/').next().is_some_and(|host| host.contains('@'));
    let has_password = value.split("://").skip(1).any(has_login)
        || ["PASSWORD=", "PWD="].iter().any(|it| value.contains(it));
    WORDS.iter().any(|word| name.contains(word)) || (has_password && !name.ends_with("_PROXY"))
}

pub(crate) fn mount_points() -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mounts")?;
    let lines = table.split(|byte| *byte == b'\n');
    Ok(lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(1)).map(unescape).collect())
}

/// The table writes a space, tab, line break or backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

fn private_entries(folder: &Path) -> Vec<PathBuf> {
    let (mut secrets, mut entries) =
        (Vec::new(), WalkDir::new(folder).sort_by_file_name().into_iter());
    while let Some(entry) = entries.next() {
        let Some(entry) = entry.ok().filter(|it| !it.path_is_symlink()) else { continue };
        if entry.metadata().is_ok_and(|it| it.permissions().mode() & 0o004 == 0) {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            secrets.push(entry.into_path());
        }
    }
    secrets
}

#[test]
fn private_entries_are_found_at_any_depth_and_a_private_folder_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for (name, mode) in [("", 0o755), ("keys", 0o700), ("open", 0o755)] {
        fs::create_dir_all(at(name)).unwrap();
        fs::set_permissions(at(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    for (name, mode) in [("keys/key", 0o600), ("open/public", 0o644), ("open/shadow", 0o640)] {
        fs::write(at(name), "").unwrap();
        fs::set_permissions(at(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    assert_eq!(private_entries(folder.path()), [at("keys"), at("open/shadow")]);
}
