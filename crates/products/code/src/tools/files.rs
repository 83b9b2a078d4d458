//! `read`, `write` and `edit`.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use hames::{Media, prelude::*};
use hames_sandbox::{Earlier, Text};
use serde::{Deserialize, Serialize};

use super::{
    MAX_RESULT_BYTES,
    change::{Request, Seen},
};
use crate::{project::Project, text::clipped, undo::Turn};

const MAX_LINE_BYTES: usize = 2000;

/// The `details` of a result of `write` or `edit`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Applied {
    pub(crate) diff: String,
}

/// Reads a text file, with line numbers, or an image.
#[tool(read_only)]
pub(crate) fn read(
    path: &str,
    /// The first line, from 1.
    offset: Option<usize>,
    /// The most lines.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    project: Dep<Project>,
    context: &ToolContext,
) -> Result<ToolOutput> {
    let path = project.workspace.resolve(path)?;
    let bytes = project.workspace.read(&path)?.context("there is no such file")?;
    let text = match Text::decode(&bytes) {
        Ok(text) => text,
        Err(fault) => return Media::image(&bytes).map(Into::into).ok_or(fault.into()),
    };
    Seen::note(context, &path, &bytes)?;
    Ok(numbered(text.content(), offset.unwrap_or(1).max(1), limit.unwrap_or(usize::MAX))?.into())
}

/// Creates a file, or replaces all of one.
#[tool]
pub(crate) fn write(
    path: String,
    content: String,
    turn: Dep<Turn>,
    context: &ToolContext,
) -> Result<ToolOutput> {
    apply(&Request::Write { path, content }, &turn, context)
}

/// Replaces one piece of text in a file.
#[tool]
pub(crate) fn edit(
    path: String,
    /// The exact text to replace. It must be in the file only once.
    old_string: String,
    new_string: String,
    turn: Dep<Turn>,
    context: &ToolContext,
) -> Result<ToolOutput> {
    apply(&Request::Edit { path, old_string, new_string }, &turn, context)
}

fn apply(request: &Request, turn: &Turn, context: &ToolContext) -> Result<ToolOutput> {
    let workspace = &turn.project.workspace;
    let change = request.plan(workspace, context)?;
    let (path, diff) = (change.path.display(), clipped(&change.diff(), MAX_RESULT_BYTES));
    let verb = if change.old_bytes.is_some() { "Changed" } else { "Created" };
    let old = change.old_bytes.zip(workspace.mode(&change.path));
    let earlier = old.map_or(Earlier::Absent, |(bytes, mode)| Earlier::File { bytes, mode });
    // The copy for undo is made first, so that no change is without one.
    let before = turn.keep(earlier)?;
    workspace.write(&change.path, &change.new_bytes, None)?;
    turn.record(context, vec![(change.path.clone(), before)])?;
    Seen::note(context, &change.path, &change.new_bytes)?;
    let details = serde_json::to_value(Applied { diff })?;
    Ok(ToolOutput::new(format!("{verb} {path}.")).with_details(details))
}

fn numbered(text: &str, first: usize, limit: usize) -> Result<String> {
    let total = text.lines().count();
    if total == 0 {
        return Ok("The file is empty.".into());
    }
    ensure!(first <= total, "it has only {total} lines");
    let mut shown = String::new();
    for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
        if number - first == limit || shown.len() > MAX_RESULT_BYTES {
            write!(shown, "[The file has {total} lines. For more, read from offset {number}.]")?;
            break;
        }
        writeln!(shown, "{number}\t{}", clipped(line, MAX_LINE_BYTES))?;
    }
    Ok(shown)
}
