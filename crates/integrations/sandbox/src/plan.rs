//! What the host and the launcher say to each other.
//!
//! The launcher's arguments are the command, and [`PLAN_VARIABLE`] holds the [`Plan`]. Its standard error is a socket:
//! it writes [`Report`]s there as lines of JSON, and kills everything when the host's end closes. The host answers
//! [`Report::List`] with a line that holds a [`Listing`], and may send [`RENEW`] at any time.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use crate::limits::{Ending, Limits};

/// The `argv[0]` by which a program knows that it was started as the launcher.
pub(crate) const LAUNCHER: &str = "hames-sandbox-launcher";
pub(crate) const PLAN_VARIABLE: &str = "HAMES_SANDBOX_PLAN";
/// The launcher has the command's variables under this prefix, so that one such as `LD_PRELOAD` cannot act on it.
/// `PATH` has none, which lets the standard library start the command without a `fork`.
pub(crate) const ENV_PREFIX: &str = "HAMES_SANDBOX_ENV_";
/// Starts the count of CPU time afresh. No JSON holds this byte.
pub(crate) const RENEW: u8 = 0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) unconfined: bool,
    /// By paths without links. A folder sorts before what is in it.
    pub(crate) grants: BTreeMap<PathBuf, Access>,
    /// Each other name for a granted path, such as `/bin` for `/usr/bin`.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    pub(crate) protected: BTreeSet<PathBuf>,
    /// The writable folders in which the command may not leave git anything to run.
    pub(crate) workspaces: BTreeSet<PathBuf>,
    /// The git folders that are read-only wherever the command moves them. The launcher finds these.
    pub(crate) repositories: Vec<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) network: bool,
    #[serde(skip)]
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// Sent before the command starts, and again once all of it has ended.
    List,
    Started,
    NotStarted(String),
    Ended(Ending),
}

/// Where the workspaces may have git folders.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) folders: BTreeSet<PathBuf>,
    /// What the launcher must search itself.
    pub(crate) unlisted: BTreeSet<PathBuf>,
}
