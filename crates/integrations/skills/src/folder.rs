//! The loader.

use std::{io, path::PathBuf, sync::Arc};

use hames_kernel::{
    BoxError, ToolOutput,
    seams::knowledge::{SkillInfo, SkillLoader},
};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::{
    bundle,
    file::FileProblem,
    scan::{Scan, Skill},
};

/// The skills in some folders, at any depth up to five. They are read before each turn, so an edit needs no restart.
#[derive(Clone, Debug)]
pub struct SkillFolder {
    roots: Arc<[PathBuf]>,
    project: Option<PathBuf>,
    problems: Arc<Mutex<Vec<FileProblem>>>,
}

impl SkillFolder {
    /// Searches these folders, which need not exist. Of two skills with one name the first wins, so give the
    /// project's folders before the user's.
    pub fn new(folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let roots = folders.into_iter().map(Into::into).collect();
        Self { roots, project: None, problems: Arc::default() }
    }

    /// Skips and reports each skill whose path starts with `project` and leads out of it by a link.
    #[must_use]
    pub fn confine(mut self, project: impl Into<PathBuf>) -> Self {
        self.project = Some(project.into());
        self
    }

    /// Searches one folder, which must exist, and reads it now so that [`problems`](Self::problems) is filled.
    pub async fn open(folder: impl Into<PathBuf>) -> io::Result<Self> {
        let folder = folder.into();
        if let Err(cause) = folder.read_dir() {
            return Err(io::Error::new(
                cause.kind(),
                format!("cannot read the skills folder `{}`: {cause}", folder.display()),
            ));
        }
        let this = Self::new([folder]);
        this.skills().await?;
        Ok(this)
    }

    /// Every skill, by name, including those that only the user may invoke.
    pub async fn skills(&self) -> io::Result<Vec<Skill>> {
        let (roots, project) = (self.roots.clone(), self.project.clone());
        let Scan { skills, problems } =
            spawn_blocking(move || Scan::of(&roots, project.as_deref())).await?;
        let mut known = self.problems.lock();
        if *known != problems {
            problems
                .iter()
                .filter(|it| !known.contains(it))
                .for_each(|problem| tracing::warn!("{problem}"));
            *known = problems;
        }
        Ok(skills.into_values().collect())
    }

    /// What was wrong at the last reading. Each problem is also logged as a warning when it first appears.
    pub fn problems(&self) -> Vec<FileProblem> {
        self.problems.lock().clone()
    }

    async fn for_the_model(&self) -> io::Result<impl Iterator<Item = Skill>> {
        Ok(self.skills().await?.into_iter().filter(|skill| !skill.user_only))
    }
}

impl SkillLoader for SkillFolder {
    async fn list(&self) -> Result<Vec<SkillInfo>, BoxError> {
        Ok(self
            .for_the_model()
            .await?
            .map(|Skill { name, description, .. }| SkillInfo { name, description })
            .collect())
    }

    async fn load(&self, name: &str) -> Result<Option<String>, BoxError> {
        let skill = self.for_the_model().await?.find(|skill| skill.name == name);
        Ok(spawn_blocking(move || skill.map(bundle::with_listing)).await?)
    }

    async fn read_file(&self, name: &str, path: &str) -> Result<Option<ToolOutput>, BoxError> {
        let Some(skill) = self.for_the_model().await?.find(|skill| skill.name == name) else {
            return Ok(None);
        };
        let path = path.to_owned();
        Ok(spawn_blocking(move || bundle::read(&skill.folder, &path)).await??)
    }
}
