//! One video's folder, and the loop that takes it from wherever it is to the end.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use hames::{Awaiting, prelude::*, tools::CallId};
use hames_store::SqlStore;
use serde::{Deserialize, Serialize};

use crate::{
    costs::{Cost, Costs},
    film::Film,
    render::{Job, ffmpeg},
};

const DATABASE: &str = "session.db";
const DEFAULT_BRIEF: &str = "Why there are two tides a day";
/// How long a restart waits for a process that was killed.
const LEASE: Duration = Duration::from_secs(2);

/// A folder that holds one video and the session that makes it.
#[derive(Debug)]
pub struct Reel {
    folder: PathBuf,
    session: Session,
}

/// How far a [`Reel`] has come.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    /// What is being worked on.
    pub stage: Stage,
    /// The shots in the script.
    pub shots: usize,
    /// Those that have a card.
    pub cards: usize,
    /// Those that are rendered.
    pub clips: usize,
    /// Why the director last gave up, if it did.
    pub error: Option<String>,
    /// What each agent has spent.
    pub costs: BTreeMap<String, Cost>,
}

/// A step of the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Stage {
    Script,
    Storyboard,
    Render,
    Done,
}

impl Reel {
    /// Opens the reel in `folder`, or starts one there.
    pub async fn create(folder: impl Into<PathBuf>) -> Result<Self> {
        let folder = folder.into();
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let store = SqlStore::open(folder.join(DATABASE)).await?.with_lease(LEASE);
        Ok(Self { session: Session::open(store, "reel").await?, folder })
    }

    /// Opens a reel that exists, even while another process is making it.
    pub async fn open(folder: &Path) -> Result<Self> {
        ensure!(folder.join(DATABASE).exists(), "there is no reel in {}", folder.display());
        Self::create(folder).await
    }

    /// Where the video is, once it is done.
    pub fn video(&self) -> PathBuf {
        self.folder.join("reel.mp4")
    }

    /// Does what is left to do, telling `show` of each step. Without a `brief`, a new reel gets a sample one.
    pub async fn make(
        &self,
        director: &Agent,
        brief: Option<&str>,
        mut show: impl FnMut(&Status),
    ) -> Result<()> {
        // The session's lease covers runs, but not the render between them.
        let lock = File::create(self.folder.join("lock"))?;
        lock.try_lock().ok().context("another process is making this reel")?;
        ffmpeg(&self.folder, &["-version"]).await?;
        let mut show = || self.status().map(|status| show(&status));

        let mut input = self.opening(brief)?;
        while self.status()?.stage != Stage::Done {
            let mut run = director.run(&self.session, input);
            while let Some(event) = run.next().await {
                if matches!(event, RunEvent::TurnEnd { .. } | RunEvent::Child { .. }) {
                    show()?;
                }
            }
            input = match (run.await.stop, self.job()?) {
                (RunStop::ModeStop { mode }, _) if mode == "render" && self.video().exists() => {
                    break;
                }
                (RunStop::Busy, _) => {
                    tokio::time::sleep(LEASE / 8).await;
                    self.opening(brief)?
                }
                (RunStop::Paused, Some((call, job))) => {
                    job.run(&self.video(), &mut show).await?;
                    Input::resume().deliver(call, "The video is rendered.")
                }
                (stop, _) => bail!("the director stopped: {stop}"),
            };
        }
        show()
    }

    /// The brief for a new reel; for one that was begun, no more than "go on".
    fn opening(&self, brief: Option<&str>) -> Result<Input> {
        let Some(begun) = self.session.identity().user_words.into_iter().next() else {
            let brief = brief.unwrap_or(DEFAULT_BRIEF);
            ensure!(!brief.trim().is_empty(), "the brief is blank; say what the video is about");
            return Ok(Input::new(brief));
        };
        let is_same = brief.is_none_or(|brief| brief == begun);
        ensure!(
            is_same,
            "{} holds the reel {begun:?}; choose another folder",
            self.folder.display()
        );
        Ok(Input::resume())
    }

    fn job(&self) -> Result<Option<(CallId, Job)>> {
        for pending in self.session.pending() {
            if let Awaiting::Result { ticket } = pending.awaiting {
                return Ok(Some((pending.call.id, Job::deserialize(&*ticket)?)));
            }
        }
        Ok(None)
    }

    /// How far it has come. Another process's later work shows once the reel is opened again.
    pub fn status(&self) -> Result<Status> {
        let (film, stop) = (self.session.state::<Film>()?, self.session.last_stop());
        let stage = match (&stop, self.session.identity().modes.last().map(String::as_str)) {
            (Some(RunStop::ModeStop { .. }), Some("render")) if self.video().exists() => {
                Stage::Done
            }
            (_, Some("render")) => Stage::Render,
            (_, Some("storyboard")) => Stage::Storyboard,
            _ => Stage::Script,
        };
        let shots = film.shots.len();
        let clips = self.job()?.map_or(0, |(_, job)| job.clips_done(&self.video()));
        let is_planned =
            |stop: &RunStop| matches!(stop, RunStop::Paused | RunStop::ModeStop { .. });
        Ok(Status {
            stage,
            shots,
            cards: film.shots.iter().filter(|(_, card)| card.is_some()).count(),
            clips: if stage == Stage::Done { shots } else { clips },
            error: stop.filter(|stop| !is_planned(stop)).map(|stop| stop.to_string()),
            costs: self.session.state::<Costs>()?.0,
        })
    }
}
