//! `grep` and `glob`, on ripgrep's own crates.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Lossy};
use hames::prelude::*;
use hames_sandbox::Workspace;
use ignore::{WalkState, gitignore::GitignoreBuilder};
use parking_lot::Mutex;

use crate::{project::Project, text::clipped};

const MAX_RESULTS: usize = 200;
const MAX_LINE_BYTES: usize = 250;
/// The search of a file stops at a line that is longer than this.
const MAX_BUFFER_BYTES: usize = 64 << 20;

/// The first results by path and line, whichever thread finds them first, and how many there are in all.
#[derive(Default)]
struct Found {
    first: BTreeMap<(PathBuf, usize), String>,
    total: usize,
}

/// Searches the text of files. Ignored and binary files are skipped.
#[tool(read_only)]
pub(crate) fn grep(
    /// A regular expression. Start it with (?i) to ignore case.
    pattern: &str,
    /// A file or folder to search in.
    path: Option<String>,
    /// Only files that match this, such as *.py
    glob: Option<String>,
    project: Dep<Project>,
    context: &ToolContext,
) -> Result<String> {
    let workspace = &*project.workspace;
    let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern)?;
    let mut builder = SearcherBuilder::new();
    builder.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_BUFFER_BYTES));
    builder.line_terminator(grep_matcher::LineTerminator::crlf());
    search(workspace, path, glob, context, || {
        let (mut searcher, matcher) = (builder.build(), matcher.clone());
        move |path: &Path| {
            let (mut lines, mut count) = (Vec::new(), 0);
            let sink = Lossy(|number, line: &str| {
                count += 1;
                if count <= MAX_RESULTS {
                    let line = clipped(line.trim_end(), MAX_LINE_BYTES);
                    lines.push(format!("{}:{number}:{line}", path.display()));
                }
                Ok(true)
            });
            // As with ripgrep, a file that cannot be read does not fail the search.
            _ = workspace.open_file(path).map(|file| searcher.search_file(&matcher, &file, sink));
            (lines, count)
        }
    })
}

/// Lists the files whose paths match a pattern. Ignored files are skipped.
#[tool(read_only)]
pub(crate) fn glob(
    /// Such as *.py or src/**/*.rs
    pattern: String,
    /// A folder to search in.
    path: Option<String>,
    project: Dep<Project>,
    context: &ToolContext,
) -> Result<String> {
    let list = || |path: &Path| (vec![path.display().to_string()], 1);
    search(&project.workspace, path, Some(pattern), context, list)
}

/// Visits files on several threads. A visitor gives a file's first results, and the number of all of them.
fn search<V: FnMut(&Path) -> (Vec<String>, usize) + Send>(
    workspace: &Workspace,
    path: Option<String>,
    glob: Option<String>,
    context: &ToolContext,
    visitor: impl Fn() -> V,
) -> Result<String> {
    let (start, cancel) = (workspace.resolve(path.unwrap_or_default())?, context.cancellation());
    // The pattern filters the walk's files. Given to the walk itself, it would bring back ignored ones.
    let is_wanted = &filter(glob.as_deref(), workspace.root(), &start)?;
    let found = &Mutex::new(Found::default());
    workspace.walk(&start)?.build_parallel().run(|| {
        let mut visit = visitor();
        Box::new(move |entry| {
            let path = entry.as_ref().ok().and_then(|entry| workspace.file_of(entry));
            if let Some(path) = path.filter(|path| is_wanted(path))
                && let (lines, count @ 1..) = visit(path)
            {
                found.lock().add(path, lines, count);
            }
            if cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
        })
    });
    anyhow::ensure!(!cancel.is_cancelled(), "the search was cancelled");
    Ok(found.lock().report())
}

/// A pattern may be written from the root, from the start of the search, or as an absolute path. `!` negates it.
fn filter(glob: Option<&str>, root: &Path, start: &Path) -> Result<impl Fn(&Path) -> bool> {
    let glob = glob.filter(|it| !it.is_empty()).unwrap_or("!");
    let (is_negated, glob) = glob.strip_prefix('!').map_or((false, glob), |rest| (true, rest));
    let from = |base: &str| glob.strip_prefix(base).filter(|rest| rest.starts_with('/'));
    let glob = from(&root.to_string_lossy()).or(from(".")).unwrap_or(glob);
    // As a line of a `.gitignore`, it would be a comment.
    let line = if glob.starts_with('#') { &format!("\\{glob}") } else { glob };
    let pattern = GitignoreBuilder::new(".").add_line(None, line)?.build()?;
    Ok(move |path: &Path| {
        let mut names = [path, path.strip_prefix(start).unwrap_or(path)].into_iter();
        match is_negated {
            true => names.all(|it| pattern.matched_path_or_any_parents(it, false).is_none()),
            false => names.any(|it| pattern.matched(it, false).is_ignore()),
        }
    })
}

impl Found {
    fn add(&mut self, path: &Path, lines: Vec<String>, count: usize) {
        self.total += count;
        self.first.extend(
            lines.into_iter().enumerate().map(|(place, line)| ((path.into(), place), line)),
        );
        while self.first.len() > MAX_RESULTS {
            self.first.pop_last();
        }
    }

    fn report(&self) -> String {
        let lines = self.first.values().map(String::as_str).collect::<Vec<_>>().join("\n");
        match self.total {
            0 => "Nothing matches.".into(),
            1..=MAX_RESULTS => lines,
            total => format!(
                "{lines}\n[These are the first {MAX_RESULTS} of {total}. Narrow the search.]"
            ),
        }
    }
}
