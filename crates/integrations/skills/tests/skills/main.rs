//! Skills and `AGENTS.md` files, as they are in the wild.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod agents_md;
mod folders;

use std::path::Path;

fn write(root: &Path, path: &str, bytes: impl AsRef<[u8]>) {
    let path = root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, bytes).unwrap();
}
