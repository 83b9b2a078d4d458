//! What a call of `write` or `edit` would do. The user is shown this, and the tool then does it.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hames::{Call, RunContext, session::Tagged};
use hames_sandbox::{Text, Workspace};
use serde::{Deserialize, Serialize};

use crate::home::digest;

/// The session's state is journalled whole at each change, so it holds only this many files.
const MAX_SEEN: usize = 200;

/// The input of a tool that changes a file.
#[derive(Deserialize)]
#[serde(tag = "name", content = "input", rename_all = "snake_case")]
pub(crate) enum Request {
    Write { path: String, content: String },
    Edit { path: String, old_string: String, new_string: String },
}

pub(crate) struct Change {
    pub(crate) path: PathBuf,
    /// The file as it is, if it exists.
    pub(crate) old_bytes: Option<Vec<u8>>,
    pub(crate) new_bytes: Vec<u8>,
    pub(crate) old_text: String,
    pub(crate) new_text: String,
}

impl Request {
    pub(crate) fn of(call: &Call) -> Option<Self> {
        Self::deserialize(serde_json::json!({"name": call.name, "input": call.input})).ok()
    }

    pub(crate) fn plan(&self, workspace: &Workspace, run: &RunContext) -> Result<Change> {
        let (Self::Write { path, .. } | Self::Edit { path, .. }) = self;
        self.plan_at(path, workspace, run).with_context(|| format!("cannot change `{path}`"))
    }

    fn plan_at(&self, path: &str, workspace: &Workspace, run: &RunContext) -> Result<Change> {
        let path = workspace.resolve(path)?;
        workspace.check_writable(&path)?;
        let old_bytes = workspace.read(&path)?;
        if let Some(bytes) = &old_bytes {
            let is_stale = run.state::<Seen>()?.is_stale(&path, bytes);
            ensure!(!is_stale, "it has changed since you read it; read it again");
        }
        let old = old_bytes.as_deref().map(Text::decode).transpose()?;
        let new = match self {
            Self::Write { content, .. } => old.clone().unwrap_or_default().rewritten(content)?,
            Self::Edit { old_string, new_string, .. } => {
                old.as_ref().context("there is no such file")?.edited(old_string, new_string)?
            }
        };
        let (old_text, new_bytes) = (old.unwrap_or_default().content().into(), new.encode()?);
        let is_same = old_bytes.as_ref() == Some(&new_bytes);
        ensure!(!is_same, "it holds that already, and keeps its own line endings and encoding");
        Ok(Change { path, old_bytes, new_bytes, old_text, new_text: new.content().into() })
    }
}

impl Change {
    pub(crate) fn diff(&self) -> String {
        let [old, new] = [&self.old_text, &self.new_text].map(|it| it.replace("\r\n", "\n"));
        let diff =
            similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
        diff.unified_diff().to_string()
    }
}

/// A digest of each file as the model last saw it, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Seen(VecDeque<(PathBuf, String)>);

impl Tagged for Seen {
    const TAG: &'static str = "code.seen";
}

impl Seen {
    /// Notes that the model knows the file to hold `bytes`. What a sub-agent reads, the model does not see.
    pub(crate) fn note(run: &RunContext, path: &Path, bytes: &[u8]) -> Result<()> {
        let entry = (path.to_owned(), digest(bytes));
        if run.path().is_empty() && !run.state::<Self>()?.0.contains(&entry) {
            run.update_state(|Self(seen)| {
                seen.retain(|(other, _)| other != path);
                seen.push_back(entry);
                seen.drain(..seen.len().saturating_sub(MAX_SEEN));
            })?;
        }
        Ok(())
    }

    fn is_stale(&self, path: &Path, bytes: &[u8]) -> bool {
        self.0.iter().any(|(other, seen)| other == path && *seen != digest(bytes))
    }
}
