//! Running one driver on one case, and checking that it did the work.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use hames_protocol::Dialect;

use super::{
    cases::Case,
    contract::{Ending, Job, Report},
};

pub(super) struct Mock {
    process: Child,
    pub(super) url: String,
}

impl Mock {
    pub(super) fn start(program: &Path) -> Result<Self> {
        let mut process =
            Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().context("the mock has no output")?);
        let url = output.lines().next().context("the mock did not start")??;
        Ok(Self { process, url })
    }

    /// The request bytes that the mock has received since the last call.
    fn received(&self) -> Result<usize> {
        let mut connection = TcpStream::connect(self.url.trim_start_matches("http://"))?;
        connection.write_all(b"GET /received HTTP/1.0\r\n\r\n")?;
        let answer = std::io::read_to_string(connection)?;
        Ok(answer.lines().last().unwrap_or_default().parse()?)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // `wait` closes the mock's stdin, which makes it exit.
        _ = self.process.wait();
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) cpu_ms: f64,
    pub(super) peak_mib: f64,
}

pub(super) struct Driver {
    pub(super) name: &'static str,
    pub(super) program: PathBuf,
}

impl Driver {
    pub(super) fn measure(
        &self,
        mock: &Mock,
        case: &Case,
        dialect: Dialect,
        built: &Path,
    ) -> Result<Sample> {
        let job = Job {
            dialect: dialect.to_string(),
            base_url: format!("{}/{}", mock.url, case.workload),
            model: "bench".into(),
            prompt: "Go on.".into(),
            sessions: Some(case.sessions),
            max_turns: Some(case.workload.rounds as u32 + 1),
            // Nothing is compacted, so every driver sends the same history.
            context_window: Some(1_000_000_000),
            ..Job::default()
        };
        let job_file = built.join("job.json");
        std::fs::write(&job_file, serde_json::to_string(&job)?)?;
        mock.received()?;
        let mut command = Command::new(built.join("bench-time"));
        command
            .args([&self.program, &job_file])
            .env_clear()
            .env("THREADS", case.threads.to_string());
        let ended = command.output()?;
        let [output, errors] =
            [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(ended.status.success(), "{} failed: {errors}", self.name);

        let report = serde_json::from_str(output.lines().last().unwrap_or_default())?;
        check(case, &report, mock.received()?)
            .with_context(|| format!("{} on {}, {dialect}", self.name, case.name))?;
        let used = errors.lines().last().and_then(|line| line.split_once(' '));
        let (micros, bytes) = used.context("the driver was not timed")?;
        Ok(Sample {
            cpu_ms: micros.parse::<f64>()? / 1e3,
            peak_mib: bytes.parse::<f64>()? / f64::from(1 << 20),
        })
    }
}

fn check(case: &Case, report: &Report, received: usize) -> Result<()> {
    let Case { workload, sessions, .. } = *case;
    ensure!(report.runs.len() == sessions, "it reported {} runs", report.runs.len());
    let turns = workload.rounds + 1;
    let expected = (turns * workload.deltas, turns * workload.text_bytes());
    for run in &report.runs {
        ensure!(
            run.outcome == Ending::Completed,
            "a run ended with {:?}: {:?}",
            run.outcome,
            run.error
        );
        let streamed = (run.text_deltas, run.text_bytes);
        ensure!(
            streamed == expected,
            "it streamed {streamed:?} deltas and bytes, not {expected:?}"
        );
    }
    let calls: usize = report.runs.iter().map(|run| run.executed.len()).sum();
    ensure!(calls == sessions * workload.rounds, "it made {calls} calls");
    let history =
        sessions * (workload.result_bytes + workload.input_bytes) * workload.rounds * turns / 2;
    ensure!(received >= history, "it sent {received} bytes, but the history alone is {history}");
    Ok(())
}
