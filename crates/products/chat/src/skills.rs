//! Skills from a folder of `NAME/SKILL.md` files.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use hames::{
    BoxError,
    seams::knowledge::{SkillInfo, SkillLoader},
};
use serde::Deserialize;
use tokio::task::spawn_blocking;

const FILE: &str = "SKILL.md";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A folder with one folder for each skill. It is read before each turn, so an edit needs no restart.
#[derive(Clone, Debug)]
pub struct SkillFolder(PathBuf);

impl SkillFolder {
    /// Checks that every skill in the folder can be read.
    pub async fn open(path: impl Into<PathBuf>) -> Result<Self, BoxError> {
        let folder = Self(path.into());
        folder.list().await?;
        Ok(folder)
    }
}

impl SkillLoader for SkillFolder {
    async fn list(&self) -> Result<Vec<SkillInfo>, BoxError> {
        let root = self.0.clone();
        spawn_blocking(move || list(&root)).await?
    }

    async fn load(&self, name: &str) -> Result<Option<String>, BoxError> {
        let path = self.0.join(name).join(FILE);
        spawn_blocking(move || path.is_file().then(|| Ok(read(&path)?.body)).transpose()).await?
    }
}

#[derive(Deserialize)]
struct Skill {
    description: String,
    #[serde(skip)]
    body: String,
}

fn list(root: &Path) -> Result<Vec<SkillInfo>, BoxError> {
    let fault = |cause| format!("cannot read the skills folder `{}`: {cause}", root.display());
    let mut skills = Vec::new();
    for entry in fs::read_dir(root).map_err(fault)? {
        let entry = entry.map_err(fault)?;
        let path = entry.path().join(FILE);
        if path.is_file() {
            let name = entry.file_name().to_string_lossy().into_owned();
            skills.push(SkillInfo { name, description: read(&path)?.description });
        }
    }
    Ok(skills)
}

fn read(path: &Path) -> Result<Skill, BoxError> {
    parse(path).map_err(|cause| format!("{}: {cause}", path.display()).into())
}

fn parse(path: &Path) -> Result<Skill, BoxError> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(format!("it has more than {MAX_FILE_BYTES} bytes").into());
    }
    let (text, _, false) = encoding_rs::UTF_8.decode(&bytes) else {
        return Err("it is not UTF-8; save it as that".into());
    };
    let lines: Vec<_> = text.trim().lines().collect();
    let mut sections = lines.splitn(3, |line| line.trim_end() == "---");
    let (Some([]), Some(head), Some(body)) = (sections.next(), sections.next(), sections.next())
    else {
        return Err("it must start with a `description:` between two `---` lines".into());
    };
    // The first line break stands for the `---`, so that errors name the file's own lines.
    let head = serde_yaml_ng::from_str(&format!("\n{}", head.join("\n")))?;
    Ok(Skill { body: body.join("\n").trim().into(), ..head })
}
