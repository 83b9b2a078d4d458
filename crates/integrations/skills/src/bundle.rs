//! The files that come with a skill.

use std::{
    io,
    path::{Path, PathBuf},
};

use hames_kernel::ToolOutput;
use hames_protocol::Media;
use walkdir::WalkDir;

use crate::{
    file::{decode, read_bytes},
    scan::{SKILL_FILE, Skill, is_worth_entering},
};

const MAX_LISTED: usize = 100;
const MAX_FILE_BYTES: u64 = 10 << 20;

/// The skill's instructions, and the names of its other files if it has any.
pub(crate) fn with_listing(skill: Skill) -> String {
    let Skill { instructions, folder, .. } = skill;
    let entries = WalkDir::new(&folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_worth_entering)
        .flatten();
    let paths =
        entries.filter_map(|entry| Some(entry.path().strip_prefix(&folder).ok()?.to_owned()));
    let files = paths.filter(|path| path != SKILL_FILE && within(&folder, path).is_some());
    let mut lines: Vec<_> =
        files.take(MAX_LISTED + 1).map(|path| format!("\n- {}", path.display())).collect();
    if lines.is_empty() {
        return instructions;
    }
    if let Some(last) = lines.get_mut(MAX_LISTED) {
        *last = "\n- and more".into();
    }
    format!(
        "{instructions}\n\nThis skill's files are in {}. To read one, load the skill with it as `file`:{}",
        folder.display(),
        lines.concat()
    )
}

/// `None` alike for a file that is missing and one outside the folder, so that nothing is learnt of the latter.
pub(crate) fn read(folder: &Path, path: &str) -> io::Result<Option<ToolOutput>> {
    let Some(path) = within(folder, Path::new(path)) else { return Ok(None) };
    let bytes = read_bytes(&path, MAX_FILE_BYTES)?;
    let media = match Media::image_from_base64(Media::new("", &bytes).base64()) {
        Some(image) => image,
        None if bytes.starts_with(b"%PDF-") => Media::new("application/pdf", bytes),
        None => return Ok(Some(ToolOutput::new(decode(&bytes)?))),
    };
    Ok(Some(media.into()))
}

/// The file that `path` leads to through any `..` and links, if it is inside `folder`, which is canonical.
fn within(folder: &Path, path: &Path) -> Option<PathBuf> {
    folder.join(path).canonicalize().ok().filter(|real| real.starts_with(folder) && real.is_file())
}
