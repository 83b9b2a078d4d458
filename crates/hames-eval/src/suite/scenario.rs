use std::time::Duration;

use hames_kernel::{Agent, Input, RunStop, Session};
use tokio::time::Instant;

use super::ScenarioReport;
use crate::{
    check::{Checker, Checks, Finding},
    guard::caught,
    recorded_run::RecordedRun,
};

/// One run to make, and what to expect of it.
#[derive(Debug)]
#[must_use]
pub struct Scenario {
    name: String,
    agent: Agent,
    input: Input,
    session: Session,
    stop: RunStop,
    checks: Checks,
}

impl Scenario {
    /// A run of `agent` in a new session, which is expected to complete.
    pub fn new(name: impl Into<String>, agent: Agent, input: impl Into<Input>) -> Self {
        let (name, input, session) = (name.into(), input.into(), Session::new());
        Self { name, agent, input, session, stop: RunStop::Completed, checks: Checks::default() }
    }

    /// Goes on from this session, such as a [fork](Session::fork) of one that went wrong.
    pub fn session(mut self, session: Session) -> Self {
        self.session = session;
        self
    }

    /// Expects the run to end this way.
    pub fn ends(mut self, stop: RunStop) -> Self {
        self.stop = stop;
        self
    }

    /// Adds a checker for this scenario alone.
    pub fn check(mut self, checker: impl Checker) -> Self {
        self.checks = self.checks.with(checker);
        self
    }

    pub(super) async fn run(self, shared: &Checks, limit: Duration) -> ScenarioReport {
        let Self { name, agent, input, session, stop, checks } = self;
        let started = Instant::now();
        let captured = RecordedRun::capture_within(&agent, &session, input, limit).await;
        let mut report = ScenarioReport::new(name, started.elapsed(), captured.as_ref().ok());
        let fault = |message: String| Finding::named("Scenario", message);
        match &captured {
            Err(error) => report.findings.push(fault(format!("cannot read the journal: {error}"))),
            Ok(run) => {
                let ended = &run.result.stop;
                if *ended == RunStop::Aborted && started.elapsed() >= limit {
                    report.findings.push(fault(format!("the run did not end within {limit:?}")));
                } else if *ended != stop {
                    report.findings.push(fault(format!("expected `{stop}`, but got `{ended}`")));
                }
                for checker in shared.0.iter().chain(&checks.0) {
                    let panicked = |panic| vec![Finding::new(&**checker, panic)];
                    report.findings.extend(caught(|| checker.check(run)).unwrap_or_else(panicked));
                }
            }
        }
        // A script that was not played to its end says so when it is dropped.
        report.findings.extend(caught(|| drop(agent)).err().map(fault));
        report
    }
}
