//! Finding the skills in folders.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use crate::{
    file::{FileProblem, read_text},
    front_matter::Document,
};

pub(crate) const SKILL_FILE: &str = "SKILL.md";
const MAX_DEPTH: usize = 5;
const MAX_FOLDERS: usize = 10_000;
const MAX_NAME_CHARS: usize = 64;

/// One skill, as its `SKILL.md` is now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skill {
    /// Its `name`, or else its folder's.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// What follows the front matter.
    pub instructions: String,
    /// The folder that holds its files.
    pub folder: PathBuf,
    /// Whether it sets `disable-model-invocation`. The model is then never told of it.
    pub user_only: bool,
}

#[derive(Default)]
pub(crate) struct Scan {
    pub(crate) skills: BTreeMap<String, Skill>,
    pub(crate) problems: Vec<FileProblem>,
}

pub(crate) fn is_worth_entering(entry: &DirEntry) -> bool {
    entry.depth() == 0
        || ![".git", "node_modules", "__pycache__", ".venv"]
            .iter()
            .any(|it| entry.file_name() == *it)
}

impl Scan {
    pub(crate) fn of(roots: &[PathBuf], project: Option<&Path>) -> Self {
        let mut scan = Self::default();
        roots.iter().for_each(|root| scan.walk(root, project));
        scan
    }

    /// Links are followed, since installers link skills into each client's folder.
    fn walk(&mut self, root: &Path, project: Option<&Path>) {
        let walk = WalkDir::new(root).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name();
        let (mut entries, mut folders) = (walk.into_iter().filter_entry(is_worth_entering), 0);
        while let Some(entry) = entries.next() {
            match entry {
                Err(error)
                    if error.depth() == 0
                        && error.io_error().is_some_and(|it| it.kind() == ErrorKind::NotFound) => {}
                Err(error) => {
                    self.problems.push(FileProblem::skipped(error.path().unwrap_or(root), &error))
                }
                Ok(entry) if !entry.file_type().is_dir() => {
                    if entry.file_name().eq_ignore_ascii_case(SKILL_FILE) {
                        let fault = format!("it must be named exactly `{SKILL_FILE}`");
                        self.problems.push(FileProblem::skipped(entry.path(), fault));
                    }
                }
                Ok(_) if folders == MAX_FOLDERS => {
                    let fault = format!("only its first {MAX_FOLDERS} folders are searched");
                    return self.problems.push(FileProblem::tolerated(root, fault));
                }
                Ok(entry) => {
                    folders += 1;
                    let path = entry.path().join(SKILL_FILE);
                    if path.symlink_metadata().is_ok() {
                        if let Err(fault) = self.add(entry.path(), &path, project) {
                            self.problems.push(FileProblem::skipped(&path, fault));
                        }
                        // What is within a skill is its own. A stray file at the top must not hide all the skills.
                        if entry.depth() > 0 {
                            entries.skip_current_dir();
                        }
                    }
                }
            }
        }
    }

    fn add(&mut self, folder: &Path, path: &Path, project: Option<&Path>) -> Result<(), String> {
        if let Some(project) = project.filter(|project| path.starts_with(project)) {
            let real = |path: &Path| path.canonicalize().map_err(|fault| fault.to_string());
            let project = real(project)?;
            if !real(folder)?.starts_with(&project) || !real(path)?.starts_with(&project) {
                return Err("it is a link that leads out of the project".into());
            }
        }
        let text = read_text(path).map_err(|fault| fault.to_string())?;
        let document = Document::split(&text)?;
        let description = document.text("description")?.ok_or("it has no `description`")?;
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        let written = document.text("name")?;
        let slip = match &written {
            None => Some("it has no `name`, so its folder's is used".to_owned()),
            Some(name) if name.chars().count() > MAX_NAME_CHARS => {
                Some(format!("its `name` is over {MAX_NAME_CHARS} characters"))
            }
            Some(name) if *name != folder_name => {
                Some(format!("its `name` is `{name}`, which is not its folder's"))
            }
            Some(_) => None,
        };
        let name = written.unwrap_or_else(|| folder_name.into());
        let folder = folder.canonicalize().map_err(|fault| fault.to_string())?;
        match self.skills.get(&name) {
            Some(first) if first.folder == folder => return Ok(()),
            Some(first) => {
                return Err(format!("the name `{name}` is taken by {}", first.folder.display()));
            }
            None => self.problems.extend(slip.map(|slip| FileProblem::tolerated(path, slip))),
        }
        let (instructions, user_only) =
            (document.body.into(), document.is_set("disable-model-invocation"));
        self.skills
            .insert(name.clone(), Skill { name, description, instructions, folder, user_only });
        Ok(())
    }
}
