//! A project's instructions for agents.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use hames_kernel::{
    BoxError, RunContext,
    seams::knowledge::{ContextProvider, Injection},
};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::file::{FileProblem, read_text};

const FILE: &str = "AGENTS.md";
/// The most bytes of one file that the model is given.
const MAX_SHOWN: usize = 32 << 10;

/// Gives the model each `AGENTS.md` from the root of a repository down to a working folder, the nearest last.
///
/// The files are read before each turn. One that cannot be used is a [`FileProblem`] notice, once in each run.
#[derive(Clone, Debug)]
#[must_use]
pub struct AgentsMd {
    folder: PathBuf,
    user_file: Option<PathBuf>,
    is_confined: bool,
}

#[derive(Default)]
struct Reported(Mutex<HashSet<FileProblem>>);

#[derive(Default)]
struct Found {
    context: Vec<Injection>,
    problems: Vec<FileProblem>,
}

impl AgentsMd {
    /// The root is the nearest folder at or above `folder` that has a `.git`, or else `folder` itself.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), user_file: None, is_confined: false }
    }

    /// Gives the user's own file first, if it exists.
    pub fn user_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.user_file = Some(path.into());
        self
    }

    /// Skips the working folder's own file if it links out of that folder, even to elsewhere in the repository. Use it
    /// if the agent can make links there, and may not read the rest.
    pub fn confine(mut self) -> Self {
        self.is_confined = true;
        self
    }

    fn read(&self) -> Found {
        let mut found = Found::default();
        if let Some(path) = &self.user_file {
            found.add(path, "the user's own", None);
        }
        let folder = match self.folder.canonicalize() {
            Ok(folder) => folder,
            Err(fault) => {
                found.problems.push(FileProblem::skipped(&self.folder, fault));
                return found;
            }
        };
        let root = folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(&folder);
        let folders: Vec<_> = folder.ancestors().take_while(|it| it.starts_with(root)).collect();
        for path in folders.iter().rev().map(|folder| folder.join(FILE)) {
            found.add(
                &path,
                &path.strip_prefix(root).unwrap_or(&path).to_string_lossy(),
                Some(if self.is_confined && path.starts_with(&folder) { &folder } else { root }),
            );
        }
        found
    }
}

impl Found {
    fn add(&mut self, path: &Path, label: &str, root: Option<&Path>) {
        if path.symlink_metadata().is_err() {
            return;
        }
        // A cloned repository must not be able to send the user's other files to the provider.
        let text = path.canonicalize().and_then(|real| {
            match root.is_none_or(|root| real.starts_with(root)) {
                true => read_text(&real),
                false => Err(io::Error::other("it links to a file outside the project")),
            }
        });
        let text = match &text {
            Ok(text) if text.trim().is_empty() => return,
            Ok(text) => text.trim(),
            Err(fault) => return self.problems.push(FileProblem::skipped(path, fault)),
        };
        let mut shown = text[..text.floor_char_boundary(MAX_SHOWN)].to_owned();
        if shown.len() < text.len() {
            let fault = format!("only {} of its {} bytes are shown", shown.len(), text.len());
            shown += &format!("\n[cut: {fault}]");
            self.problems.push(FileProblem::tolerated(path, fault));
        }
        let text = format!(
            "Instructions for agents ({label}). Where such files disagree, the deepest folder's holds.\n\n{shown}"
        );
        self.context.push(Injection::new(format!("agents_md:{label}"), text));
    }
}

impl ContextProvider for AgentsMd {
    async fn provide(&self, run: &RunContext) -> Result<Vec<Injection>, BoxError> {
        let (this, reported) = (self.clone(), run.local::<Reported>());
        let Found { context, problems } = spawn_blocking(move || this.read()).await?;
        for problem in problems {
            if reported.0.lock().insert(problem.clone()) {
                run.emit(problem).await?;
            }
        }
        Ok(context)
    }
}
