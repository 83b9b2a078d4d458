//! `hames sessions`: what a database holds.

use std::{
    ffi::OsString,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;
use hames_kernel::{Session, SessionStatus};
use hames_store::{MAX_KEY_BYTES, SessionInfo, SqlStore};
use serde::Serialize;

use crate::{
    database::{self, Opening},
    format::{clock, dollars, excerpt},
};

const PAGE: usize = 200;

/// List, export or delete the sessions in a database.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print each session's status, last change, cost and key.
    List {
        /// The path of a SQLite file, or a `postgres://` URL.
        database: OsString,
        /// How to open it.
        #[command(flatten)]
        opening: Opening,
        /// Only the sessions whose keys start with this.
        #[arg(value_name = "KEY")]
        prefix: Option<String>,
        /// Only the sessions with this status, such as `awaiting_approval`.
        #[arg(long)]
        status: Option<SessionStatus>,
        /// Print a line of JSON for each.
        #[arg(long)]
        json: bool,
    },
    /// Print a session's whole journal, as JSON Lines.
    Export {
        /// The path of a SQLite file, or a `postgres://` URL.
        database: OsString,
        /// How to open it.
        #[command(flatten)]
        opening: Opening,
        /// The session's key.
        key: String,
    },
    /// Remove a session for good. One that is running is refused.
    Delete {
        /// The path of a SQLite file, or a `postgres://` URL.
        database: OsString,
        /// How to open it.
        #[command(flatten)]
        opening: Opening,
        /// The session's key.
        key: String,
    },
}

/// Carries out `command`.
pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::List { database, opening, prefix, status, json } => {
            let store = opening.store(&database).await?;
            return list(&store, prefix.as_deref().unwrap_or_default(), status, json).await;
        }
        Command::Export { database, opening, key } => {
            let journal = opening.session(&database, &key).await?.export().await?;
            io::stdout().write_all(journal.as_bytes())?;
        }
        Command::Delete { database, opening, key } => {
            let store = opening.store(&database).await?;
            database::require(&store, &key).await?;
            store.delete(&key).await.with_context(|| format!("cannot delete session {key:?}"))?;
            eprintln!("deleted {key:?}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A session that does not open is still listed, and makes the command fail at the end.
async fn list(
    store: &SqlStore,
    prefix: &str,
    status: Option<SessionStatus>,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let (mut out, mut code, mut last) = (io::stdout(), ExitCode::SUCCESS, None::<String>);
    if !json {
        writeln!(out, "{}", columns(["STATUS", "UPDATED (UTC)", "RECORDS", "COST", "KEY"]))?;
    }
    loop {
        let page = match status {
            Some(status) => store.list_by_status(status, prefix, last.as_deref(), PAGE).await?,
            None => store.list(prefix, last.as_deref(), PAGE).await?,
        };
        for info in &page {
            let opened = Session::open(store.clone(), info.session.clone()).await;
            if let Err(error) = &opened {
                eprintln!("cannot open session {:?}: {error}", info.session.key);
                code = ExitCode::FAILURE;
            }
            let row = Row::new(info, opened.ok().and_then(|session| session.cost()));
            writeln!(out, "{}", if json { serde_json::to_string(&row)? } else { row.line() })?;
        }
        let Some(info) = page.get(PAGE - 1) else { return Ok(code) };
        last = Some(info.session.key.clone());
    }
}

#[derive(Serialize)]
struct Row<'a> {
    key: &'a str,
    status: SessionStatus,
    updated: String,
    records: u64,
    /// In US dollars.
    cost: Option<f64>,
}

impl<'a> Row<'a> {
    fn new(info: &'a SessionInfo, cost: Option<f64>) -> Self {
        let (date, time) = clock(info.updated);
        let SessionInfo { ref session, status, records, .. } = *info;
        Self { key: &session.key, status, updated: format!("{date}T{time}Z"), records, cost }
    }

    fn line(&self) -> String {
        let (status, records) = (self.status.to_string(), self.records.to_string());
        let key = excerpt(self.key, MAX_KEY_BYTES);
        columns([&status, &self.updated, &records, &dollars(self.cost), &key])
    }
}

fn columns([status, updated, records, cost, key]: [&str; 5]) -> String {
    format!("{status:18} {updated:20} {records:>8} {cost:>10}  {key}")
}
