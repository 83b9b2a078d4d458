//! Workers are real processes: this test binary again, taking jobs on its standard input.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use hames::{Agent, Input, Model, RunEvent, RunResult, RunStop, Session, tools::CallId};
use hames_store::SqlStore;
use serde::{Deserialize, Serialize};

use crate::shop::builder;

const VARIABLE: &str = "HAMES_TEST_WORKER";
/// The test that calls [`serve_if_asked`].
const ENTRY: &str = "processes::a_pause_outlives_its_process_on_sqlite";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) store: String,
    pub(crate) lease: Duration,
    pub(crate) server: String,
    pub(crate) folder: PathBuf,
}

impl Setup {
    pub(crate) fn agent(&self) -> Agent {
        let model = Model::builder("anthropic/scripted").env(|_| None);
        let model = model.base_url(&self.server).api_key("faux-api-key").build().unwrap();
        builder(model, &self.folder).build().unwrap()
    }
}

/// Starts the session if it is empty, and otherwise resumes it with these answers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) key: String,
    pub(crate) approve: Vec<CallId>,
    pub(crate) deliver: Vec<CallId>,
    /// Try again for as long as the session is busy.
    pub(crate) patient: bool,
}

pub(crate) struct Worker {
    process: Child,
    said: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    pub(crate) fn start(setup: &Setup) -> Self {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([ENTRY, "--exact", "--nocapture"])
            .env(VARIABLE, serde_json::to_string(setup).unwrap())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { said: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    pub(crate) fn give(&mut self, job: &Job) {
        let line = serde_json::to_string(job).unwrap() + "\n";
        self.process.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    pub(crate) fn event(&mut self) -> RunEvent {
        let mut lines = self.said.by_ref().map(Result::unwrap);
        let event = lines.find_map(|line| Some(line.split_once("EVENT ")?.1.to_owned()));
        serde_json::from_str(&event.expect("the worker died")).unwrap()
    }

    pub(crate) fn result(&mut self) -> RunResult {
        loop {
            if let RunEvent::RunEnd { result } = self.event() {
                return *result;
            }
        }
    }

    /// Does one job and exits.
    pub(crate) fn once(setup: &Setup, job: &Job) -> RunResult {
        let mut worker = Self::start(setup);
        worker.give(job);
        let result = worker.result();
        assert!(worker.process.wait().unwrap().success());
        result
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

/// `kill -9`.
impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// In a worker, does its jobs and exits.
pub(crate) async fn serve_if_asked() {
    let Ok(setup) = std::env::var(VARIABLE) else { return };
    let setup: Setup = serde_json::from_str(&setup).unwrap();
    let store = SqlStore::open(&setup.store).await.unwrap().with_lease(setup.lease);
    let agent = setup.agent();
    for line in std::io::stdin().lines() {
        let job: Job = serde_json::from_str(&line.unwrap()).unwrap();
        for tries_left in (0..if job.patient { 3000 } else { 1 }).rev() {
            let session = Session::open(store.clone(), &job.key).await.unwrap();
            if attempt(&agent, &session, &job, tries_left == 0).await {
                break;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    std::process::exit(0);
}

/// False if the session was busy, and there is another try.
async fn attempt(agent: &Agent, session: &Session, job: &Job, is_last: bool) -> bool {
    let input = if session.messages().is_empty() { Input::new("Go") } else { Input::resume() };
    let input = job.approve.iter().fold(input, |input, call| input.approve(*call));
    let input = job.deliver.iter().fold(input, |input, call| input.deliver(*call, "arrived"));
    let mut run = agent.run(session, input);
    while let Some(event) = run.next().await {
        if !is_last && matches!(&event, RunEvent::RunEnd { result } if result.stop == RunStop::Busy)
        {
            return false;
        }
        println!("EVENT {}", serde_json::to_string(&event).unwrap());
    }
    true
}
