use std::{fmt, time::Duration};

use hames_kernel::{Agent, Input, RunResult, RunStop, Session};
use tokio::time::Instant;

use super::ScenarioReport;
use crate::{
    check::{Checker, Checks, Finding},
    guard::caught,
    recorded_run::RecordedRun,
};

/// One or more runs of an agent in one session, and what to expect of each.
#[derive(Debug)]
#[must_use]
pub struct Scenario {
    name: String,
    agent: Agent,
    session: Session,
    input: Input,
    expected: Expected,
    later: Vec<(NextInput, Expected)>,
}

#[derive(Debug)]
struct Expected {
    stop: RunStop,
    checks: Checks,
}

impl Default for Expected {
    fn default() -> Self {
        Self { stop: RunStop::Completed, checks: Checks::default() }
    }
}

/// Makes a step's input from the result of the step before.
struct NextInput(Box<dyn FnOnce(&RunResult) -> Input + Send>);

impl fmt::Debug for NextInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NextInput")
    }
}

impl Scenario {
    /// A run of `agent` in a new session, which is expected to complete.
    pub fn new(name: impl Into<String>, agent: Agent, input: impl Into<Input>) -> Self {
        let (session, expected, later) = (Session::new(), Expected::default(), Vec::new());
        Self { name: name.into(), agent, session, input: input.into(), expected, later }
    }

    /// Goes on from this session, such as a [fork](Session::fork) of one that went wrong.
    pub fn session(mut self, session: Session) -> Self {
        self.session = session;
        self
    }

    /// Adds a step: another run in the same session, which is expected to complete.
    ///
    /// It is left out if an earlier step did not end as expected.
    pub fn then(self, input: impl Into<Input>) -> Self {
        let input = input.into();
        self.then_with(|_| input)
    }

    /// Like [`then`](Self::then), for an input that depends on the result of the step before, such as an approval.
    pub fn then_with<I: Into<Input>>(
        mut self,
        input: impl FnOnce(&RunResult) -> I + Send + 'static,
    ) -> Self {
        self.later.push((NextInput(Box::new(|last| input(last).into())), Expected::default()));
        self
    }

    /// Expects the latest step's run to end this way.
    pub fn ends(mut self, stop: RunStop) -> Self {
        self.latest().stop = stop;
        self
    }

    /// Adds a checker for the latest step's run.
    pub fn check(mut self, checker: impl Checker) -> Self {
        let checks = &mut self.latest().checks;
        *checks = std::mem::take(checks).with(checker);
        self
    }

    fn latest(&mut self) -> &mut Expected {
        self.later.last_mut().map_or(&mut self.expected, |(_, expected)| expected)
    }

    pub(super) async fn run(self, shared: &Checks, limit: Duration) -> ScenarioReport {
        let Self { name, agent, session, input, expected, later } = self;
        let (mut report, started) = (ScenarioReport::new(name), Instant::now());
        let (has_steps, mut later) = (!later.is_empty(), later.into_iter());
        let (mut next, mut number) = (Some((Ok(input), expected)), 0);
        while let Some((input, expected)) = next.take() {
            number += 1;
            let left = if limit == Duration::MAX {
                limit
            } else {
                limit.saturating_sub(started.elapsed())
            };
            let mut findings = match capture(&agent, &session, input, left).await {
                Err(message) => vec![fault(message)],
                Ok(run) => {
                    report.add(&run);
                    if run.result.stop == expected.stop {
                        next = later.next().map(|(make, it)| (caught(|| make.0(&run.result)), it));
                    }
                    expected.findings(&run, shared, (started.elapsed() >= limit).then_some(limit))
                }
            };
            for finding in findings.iter_mut().filter(|_| has_steps) {
                finding.message = format!("step {number}: {}", finding.message);
            }
            report.findings.append(&mut findings);
        }
        report.seconds = started.elapsed().as_secs_f64();
        // A script that was not played to its end says so when it is dropped.
        report.findings.extend(caught(|| drop(agent)).err().map(fault));
        report
    }
}

async fn capture(
    agent: &Agent,
    session: &Session,
    input: Result<Input, String>,
    limit: Duration,
) -> Result<RecordedRun, String> {
    let run = RecordedRun::capture_within(agent, session, input?, limit).await;
    run.map_err(|error| format!("cannot read the journal: {error}"))
}

impl Expected {
    /// `passed` is the time limit, if the scenario has passed it.
    fn findings(
        &self,
        run: &RecordedRun,
        shared: &Checks,
        passed: Option<Duration>,
    ) -> Vec<Finding> {
        let (stop, ended, mut findings) = (&self.stop, &run.result.stop, Vec::new());
        if let Some(limit) = passed.filter(|_| *ended == RunStop::Aborted) {
            findings.push(fault(format!("the run did not end within {limit:?}")));
        } else if ended != stop {
            findings.push(fault(format!("expected `{stop}`, but got `{ended}`")));
        }
        for checker in shared.0.iter().chain(&self.checks.0) {
            let panicked = |panic| vec![Finding::new(&**checker, panic)];
            findings.extend(caught(|| checker.check(run)).unwrap_or_else(panicked));
        }
        findings
    }
}

fn fault(message: String) -> Finding {
    Finding::named("Scenario", message)
}
