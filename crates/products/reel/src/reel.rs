//! One video's folder, and the worker that takes its session from wherever it is to the end.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use hames::{Awaiting, prelude::*, tools::CallId};
use hames_store::SqlStore;
use hames_worker::{Action, Client, Command, Embedded, Engine, Event, Worker};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    costs::{Cost, Costs},
    film::Film,
    render::{Job, ffmpeg},
};

const DATABASE: &str = "session.db";
const KEY: &str = "reel";
const DEFAULT_BRIEF: &str = "Why there are two tides a day";
/// How long a restart waits for a process that was killed.
const LEASE: Duration = Duration::from_secs(2);

/// A folder that holds one video and the session that makes it.
#[derive(Debug)]
pub struct Reel {
    folder: PathBuf,
    client: Client,
    /// The session as it was opened, or as the worker's latest run has it.
    session: Arc<Mutex<Session>>,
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
        let session = Mutex::new(Session::open(store.clone(), KEY).await?).into();
        Ok(Self { folder, client: Client::new(store), session })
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
        show: impl FnMut(&Status),
    ) -> Result<()> {
        self.make_on(Embedded, director, brief, show).await
    }

    /// Like [`make`](Self::make), on another engine.
    pub async fn make_on(
        &self,
        engine: impl Engine,
        director: &Agent,
        brief: Option<&str>,
        mut show: impl FnMut(&Status),
    ) -> Result<()> {
        // The session's lease covers runs, but not the render between them.
        let lock = File::create(self.folder.join("lock"))?;
        lock.try_lock().ok().context("another process is making this reel")?;
        ffmpeg(&self.folder, &["-version"]).await?;
        let mut show = || self.status().map(|status| show(&status));

        let cursor = self.client.cursor(KEY).await?;
        if !self.begin(brief).await? {
            return show();
        }
        let (director, latest) = (director.clone(), self.session.clone());
        let factory = move |job: hames_worker::Job| {
            *latest.lock() = job.session;
            std::future::ready(Ok((director.clone(), job.input)))
        };
        // Whoever starts the program again decides how often to try.
        let worker = Worker::new(self.client.clone(), factory)
            .max_attempts(u32::MAX)
            .backoff(Duration::ZERO);
        tokio::select! {
            made = self.follow(cursor, &mut show) => made,
            Err(error) = worker.run_until(engine, std::future::pending()) => Err(error.into()),
        }
    }

    /// Sends the brief for a new reel; for one that was begun, no more than "go on". False if the reel is done.
    async fn begin(&self, brief: Option<&str>) -> Result<bool> {
        let queued = self.client.queued(KEY).await?;
        let unread = queued.iter().find_map(|command| match &command.action {
            Action::Prompt(brief) => Some(brief.text()),
            _ => None,
        });
        let command = match self.session.lock().identity().user_words.into_iter().next().or(unread)
        {
            Some(begun) => {
                let is_same = brief.is_none_or(|brief| brief == begun);
                ensure!(
                    is_same,
                    "{} holds the reel {begun:?}; choose another folder",
                    self.folder.display()
                );
                Command::resume()
            }
            None => {
                let brief = brief.unwrap_or(DEFAULT_BRIEF);
                ensure!(
                    !brief.trim().is_empty(),
                    "the brief is blank; say what the video is about"
                );
                Command::prompt(brief)
            }
        };
        let is_done = self.status()?.stage == Stage::Done;
        if queued.is_empty() && !is_done {
            self.client.send(KEY, command).await?;
        }
        Ok(!is_done)
    }

    /// Shows the director's progress, and renders the video when it is asked to.
    async fn follow(&self, cursor: u64, mut show: impl FnMut() -> Result<()>) -> Result<()> {
        let mut events = self.client.follow(KEY, cursor);
        while let Some((_, event)) = events.try_next().await? {
            match event {
                Event::Run(RunEvent::TurnEnd { .. } | RunEvent::Child { .. }) => show()?,
                Event::Run(RunEvent::RunEnd { result }) => match (result.stop, self.job()?) {
                    (RunStop::ModeStop { mode }, _)
                        if mode == "render" && self.video().exists() =>
                    {
                        break;
                    }
                    (RunStop::Paused, Some((call, job))) => {
                        job.run(&self.video(), &mut show).await?;
                        self.client.deliver(KEY, call, "The video is rendered.").await?;
                    }
                    (stop, _) => bail!("the director stopped: {stop}"),
                },
                Event::Retrying { error, .. } => bail!("the director cannot go on: {error}"),
                _ => {}
            }
        }
        show()
    }

    fn job(&self) -> Result<Option<(CallId, Job)>> {
        for pending in self.session.lock().pending() {
            if let Awaiting::Result { ticket } = pending.awaiting {
                return Ok(Some((pending.call.id, Job::deserialize(&*ticket)?)));
            }
        }
        Ok(None)
    }

    /// How far it has come. Another process's later work shows once the reel is opened again.
    pub fn status(&self) -> Result<Status> {
        let session = self.session.lock().clone();
        let (film, stop) = (session.state::<Film>()?, session.last_stop());
        let stage = match (&stop, session.identity().modes.last().map(String::as_str)) {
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
            costs: session.state::<Costs>()?.0,
        })
    }
}
