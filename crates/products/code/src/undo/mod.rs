//! Undo. A turn's edits are session state, so a rewind uncovers those of the turn before. The files' old contents are
//! in the data folder.

pub(crate) mod watch;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use hames::{
    Session, Speaker,
    session::{Notes, Tagged},
};
use hames_sandbox::Earlier;
use serde::{Deserialize, Serialize};

use crate::{
    home::{COPIES, UNDONE, digest},
    project::Project,
    text::clipped,
};

/// One prompt and all that the agent does for it.
#[derive(Clone, Debug)]
pub(crate) struct Turn {
    pub(crate) project: Project,
    /// How many records the session had before the prompt.
    pub(crate) start: u64,
}

/// A file before the turn first changed it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Before {
    Absent,
    Kept { digest: String, mode: u32 },
    Link(OsString),
    TooLarge,
}

#[derive(Serialize, Deserialize)]
struct Edit {
    before: Before,
    /// The [`state`] in which the turn left it.
    after: Option<String>,
}

/// The edits of the latest turn that made any. State is journalled whole at each change, so it only names them.
#[derive(Default, Serialize, Deserialize)]
struct Edits {
    turn: u64,
    /// The digest of the last [`Batch`].
    last: Option<String>,
}

/// Files that changed together, kept in the data folder.
#[derive(Serialize, Deserialize)]
struct Batch {
    earlier: Option<String>,
    files: Vec<(PathBuf, Edit)>,
}

impl Edits {
    /// Each file as it was before its first edit, and after its last.
    fn files(&self, project: &Project) -> Result<BTreeMap<PathBuf, Edit>> {
        let (mut files, mut next) = (BTreeMap::<_, Edit>::new(), self.last.clone());
        while let Some(name) = next {
            let batch = project
                .home
                .load(COPIES, &name)
                .context("its copies, which last 30 days, are gone")?;
            let batch: Batch = serde_json::from_slice(&batch)?;
            for (path, Edit { before, after }) in batch.files {
                let after = files.remove(&path).map_or(after, |later| later.after);
                files.insert(path, Edit { before, after });
            }
            next = batch.earlier;
        }
        Ok(files)
    }
}

impl Tagged for Edits {
    const TAG: &'static str = "code.edits";
}

impl Turn {
    /// Keeps a copy of a file's old content.
    pub(crate) fn keep(&self, earlier: Earlier) -> Result<Before> {
        Ok(match earlier {
            Earlier::Absent => Before::Absent,
            Earlier::File { bytes, mode } => {
                Before::Kept { digest: copy(&self.project, &bytes)?, mode }
            }
            Earlier::Link(target) => Before::Link(target.into()),
            Earlier::TooLarge => Before::TooLarge,
        })
    }

    /// Adds files that have just changed to this turn's edits.
    pub(crate) fn record(&self, notes: &Notes, files: Vec<(PathBuf, Before)>) -> Result<()> {
        let edit = |(path, before): (PathBuf, _)| {
            let after = Earlier::of(&self.project.workspace, &path).ok().as_ref().and_then(state);
            (path, Edit { before, after })
        };
        let files = files.into_iter().map(edit).collect();
        notes.update_state(|edits: &mut Edits| {
            let earlier = edits.last.clone().filter(|_| edits.turn == self.start);
            let batch = copy(&self.project, &serde_json::to_vec(&Batch { earlier, files })?)?;
            *edits = Edits { turn: self.start, last: Some(batch) };
            Ok(())
        })?
    }
}

fn copy(project: &Project, bytes: &[u8]) -> Result<String> {
    let digest = digest(bytes);
    project.home.save(COPIES, &digest, bytes).context("cannot keep a copy for undo")?;
    Ok(digest)
}

/// Takes back the last prompt, with its replies and its edits, and says what was done.
pub(crate) async fn undo(project: &Project, session: &Session) -> Result<String> {
    // `edit` fails if another process is running the session, and loads what one has written.
    let edits = session.edit(Notes::state::<Edits>).await??;
    let mut prompts = session.conversation(None, usize::MAX).await?;
    prompts.retain(|said| said.speaker == Speaker::User);
    let Some(prompt) = prompts.pop() else { bail!("there is nothing to undo") };
    let mut report = format!("Undid: {}", clipped(&prompt.message.text(), 200));
    let aside = format!("{UNDONE}/{}", uuid::Uuid::new_v4().simple());
    if prompts.last().is_none_or(|earlier| earlier.id < edits.turn) {
        // A new file or link may be in an old one's way.
        let mut files = Vec::from_iter(edits.files(project)?);
        files.sort_by_key(|(_, edit)| !matches!(edit.before, Before::Absent));
        for (path, edit) in files {
            report += &match restore(project, &path, edit, &aside) {
                Ok(verb) => format!("\n  {verb} {}", path.display()),
                Err(fault) => format!("\n  left {} as it is: {fault:#}", path.display()),
            };
        }
    }
    if let Ok(folder) = project.home.data.join(aside).canonicalize() {
        report += &format!("\nWhat those files held is in {}", folder.display());
    }
    // Last, so that an undo that is cut short can be repeated.
    session.rewind(prompt.id).await?;
    Ok(report)
}

/// Tells a file's or a link's content from any other.
fn state(file: &Earlier) -> Option<String> {
    match file {
        Earlier::Link(target) => Some(format!("link to {}", target.display())),
        _ => file.bytes().map(digest),
    }
}

/// Puts a file back, unless the user has changed it since.
fn restore(project: &Project, path: &Path, edit: Edit, aside: &str) -> Result<&'static str> {
    let earlier = match edit.before {
        Before::TooLarge => bail!("it was too large to keep a copy of"),
        Before::Absent => Earlier::Absent,
        Before::Link(target) => Earlier::Link(target.into()),
        Before::Kept { digest, mode } => {
            let bytes = project.home.load(COPIES, &digest).context("its copy is missing")?;
            Earlier::File { bytes, mode }
        }
    };
    let now = Earlier::of(&project.workspace, path)?;
    ensure!([edit.after, state(&earlier)].contains(&state(&now)), "it has changed since");
    // The user may have written this while a command ran.
    now.bytes().map_or(Ok(()), |bytes| project.home.save(aside, path, bytes))?;
    earlier.restore(&project.workspace, path)?;
    Ok(if earlier == Earlier::Absent { "removed" } else { "restored" })
}
