//! What the host and the launcher say to each other.
//!
//! The launcher's arguments are the command, and [`PLAN_VARIABLE`] holds the [`Plan`]. Its standard error is a socket:
//! it writes [`Report`]s there as lines of JSON, and kills everything when the host's end closes. A byte from the host
//! starts the count of CPU time afresh.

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
pub(crate) const ENV_PREFIX: &str = "HAMES_SANDBOX_ENV_";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) unconfined: bool,
    /// By paths without links. A folder sorts before what is in it.
    pub(crate) grants: BTreeMap<PathBuf, Access>,
    /// Each other name for a granted path, such as `/bin` for `/usr/bin`.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    pub(crate) protected: BTreeSet<PathBuf>,
    /// The folders in which the command may not leave git anything to run.
    pub(crate) workspaces: BTreeSet<PathBuf>,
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
    Started,
    NotStarted(String),
    Ended(Ending),
}
