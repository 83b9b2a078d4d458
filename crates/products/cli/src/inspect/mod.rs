//! `hames inspect`: a session's journal, for a person to read.

mod charts;
mod figures;
mod html;
mod text;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, ensure};
use hames_eval::timeline;
use hames_kernel::{Session, journal::JournalError};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::database::Opening;

/// Print a session as a timeline of its turns, calls, approvals, compactions, usage and cost.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file that holds an exported journal. With KEY, the path of a SQLite file or a `postgres://` URL.
    #[arg(value_name = "FILE|DATABASE")]
    source: PathBuf,
    /// The session's key in that database.
    key: Option<String>,
    /// Write one self-contained page instead, and print its path.
    #[arg(long, value_name = "FILE", require_equals = true)]
    html: Option<Option<PathBuf>>,
    #[command(flatten)]
    opening: Opening,
}

/// What a key may not bring into a file's name.
const NOT_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Prints the timeline, or writes its page.
pub async fn run(Args { source, key, html, opening }: Args) -> anyhow::Result<ExitCode> {
    let (session, title, beside) = match key {
        Some(key) => {
            let page = format!("{}.html", utf8_percent_encode(&key, NOT_IN_NAME));
            (opening.session(source.as_os_str(), &key).await?, key, page.into())
        }
        None => {
            let title = source.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (load(&source)?, title, source.with_added_extension("html"))
        }
    };
    let steps = timeline(&session.records().await?);
    let output = match html {
        None => text::render(&steps),
        Some(page) => {
            let page = page.unwrap_or(beside);
            ensure!(
                !page.canonicalize().is_ok_and(|page| source.canonicalize().ok() == Some(page)),
                "the page would overwrite the session; give `--html` another file"
            );
            std::fs::write(&page, html::render(&title, &steps))
                .with_context(|| format!("cannot write {}", page.display()))?;
            format!("{}\n", page.display())
        }
    };
    io::stdout().write_all(output.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn load(path: &Path) -> anyhow::Result<Session> {
    // What may hold a password is not repeated.
    let may_be_login = path.to_string_lossy().contains([':', '=', '@']);
    ensure!(
        path.exists() || !may_be_login,
        "no such file; for a database, give a session's key too"
    );
    let cannot = || format!("cannot read {}", path.display());
    let bytes = std::fs::read(path).with_context(cannot)?;
    ensure!(!bytes.starts_with(b"SQLite format"), "that is a database; give a session's key too");
    import(&encoding_rs::UTF_8.decode(&bytes).0).with_context(cannot)
}

/// A journal that a crash cut short is what one most wants to inspect, so its whole records are shown.
fn import(text: &str) -> anyhow::Result<Session> {
    ensure!(!text.trim().is_empty(), "it is empty; write `Session::export` to it");
    Ok(match Session::import(text) {
        Err(torn @ JournalError::Torn { whole: whole @ 1.., .. }) => {
            eprintln!("warning: {torn}; showing those");
            Session::import(&text[..whole])?
        }
        imported => imported?,
    })
}
