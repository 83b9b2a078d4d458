//! The user's own folders: nothing in them comes from a project.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use hames_store::SqlStore;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

/// Where skills are, in a project and in the home folder.
pub(crate) const SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];

/// The data folder's folders for the copies that undo restores, and for the files that it replaced.
pub(crate) const COPIES: &str = "undo";
pub(crate) const UNDONE: &str = "undone";
const KEEP_COPIES: Duration = Duration::from_hours(30 * 24);

/// How long a session stays locked after its process has been killed.
pub(crate) const LEASE: Duration = Duration::from_secs(6);

/// Where the user's settings and the program's state are. Clones share the database.
#[derive(Clone, Debug)]
pub struct Home {
    pub(crate) user: PathBuf,
    pub(crate) config: PathBuf,
    pub(crate) data: PathBuf,
    store: Arc<OnceCell<SqlStore>>,
}

impl Home {
    /// The folders that `HOME` and the XDG variables name.
    pub fn of_user() -> Result<Self> {
        let base = etcetera::choose_base_strategy().context("cannot find the home folder")?;
        Ok(Self::new(base.home_dir(), &base.config_dir(), &base.data_dir()))
    }

    /// The folders named `hames-code` in `config` and `data`, for the user whose home folder is `user`.
    pub fn new(user: &Path, config: &Path, data: &Path) -> Self {
        let [config, data] = [config, data].map(|folder| folder.join("hames-code"));
        Self { user: user.into(), config, data, store: Arc::default() }
    }

    /// Where the user's own skills may be.
    pub(crate) fn skills(&self) -> [PathBuf; 3] {
        let [shared, claude] = SKILL_FOLDERS.map(|folder| self.user.join(folder));
        [self.config.join("skills"), shared, claude]
    }

    /// Opened at first use, so that the prompt does not wait for the disk.
    pub(crate) async fn store(&self) -> Result<&SqlStore> {
        let open = async || -> Result<_> {
            self.prune();
            let database = self.make("")?.join("sessions.db");
            Ok(SqlStore::open(database).await?.with_lease(LEASE))
        };
        let store = self.store.get_or_try_init(open).await;
        store.with_context(|| format!("cannot keep sessions in {}", self.data.display()))
    }

    /// Writes the file `name` in a folder of the data folder, whole or not at all.
    pub(crate) fn save(
        &self,
        folder: &str,
        name: impl AsRef<Path>,
        bytes: &[u8],
    ) -> io::Result<()> {
        let folder = self.make(folder)?;
        folder.join(&name).parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = tempfile::NamedTempFile::new_in(&folder)?;
        fs::write(&file, bytes)?;
        Ok(file.persist(folder.join(name)).map(drop)?)
    }

    pub(crate) fn load(&self, folder: &str, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.data.join(folder).join(name))
    }

    /// Removes the copies that were last saved too long ago. What cannot be removed is tried again at the next start.
    fn prune(&self) {
        let listed = [COPIES, UNDONE].map(|folder| fs::read_dir(self.data.join(folder)));
        for entry in listed.into_iter().flatten().flatten().flatten() {
            let saved = entry.metadata().and_then(|it| it.modified());
            if saved.is_ok_and(|saved| saved.elapsed().is_ok_and(|age| age > KEEP_COPIES)) {
                _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }

    /// Sessions hold the user's code, so only the user may enter.
    fn make(&self, folder: &str) -> io::Result<PathBuf> {
        let folder = self.data.join(folder);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map(|()| folder)
    }
}

/// A name for these bytes: half of their SHA-256, in hexadecimal.
pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("{:.32x}", Sha256::digest(bytes))
}
