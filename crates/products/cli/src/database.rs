//! Opening what exists. The library would create what does not, and hide a typing error.

use std::{ffi::OsStr, path::Path};

use anyhow::{Context, bail};
use hames_kernel::Session;
use hames_store::SqlStore;

pub(crate) async fn open(location: &OsStr) -> anyhow::Result<SqlStore> {
    let text = location.to_string_lossy();
    let file = match text.trim().split_once(':') {
        Some(("sqlite", rest)) => rest.trim_start_matches("//").split('?').next().map(Path::new),
        Some(("postgres" | "postgresql", _)) => None,
        _ => Some(Path::new(location)),
    };
    if file.is_some_and(|file| !file.is_file()) {
        // A mistyped URL may hold a password, so it is not repeated.
        bail!("no such database: give the path of a SQLite file, or a `postgres://` URL");
    }
    Ok(SqlStore::open(location).await?)
}

pub(crate) async fn require(store: &SqlStore, key: &str) -> anyhow::Result<()> {
    let missing = || format!("there is no session {key:?}; `hames sessions list` shows the keys");
    store.info(key).await?.map(drop).with_context(missing)
}

pub(crate) async fn session(location: &OsStr, key: &str) -> anyhow::Result<Session> {
    let store = open(location).await?;
    require(&store, key).await?;
    Session::open(store, key).await.with_context(|| format!("cannot open session {key:?}"))
}
