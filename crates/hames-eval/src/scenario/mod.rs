//! Many runs, checked side by side.

mod report;

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use hames_kernel::{Agent, Input, RunStop, Session};
pub use report::{Progress, ScenarioReport, SuiteReport};
use tokio::time::Instant;

use crate::{Checker, Checks, Finding, RecordedRun};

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

    async fn run(self, shared: &Checks, limit: Duration) -> ScenarioReport {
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

fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        format!("panicked: {}", text.unwrap_or("no message"))
    })
}

/// Runs [`Scenario`]s concurrently and checks each. One that hangs, or whose checker panics, fails alone.
#[must_use]
pub struct Suite {
    name: String,
    scenarios: Vec<Scenario>,
    checks: Checks,
    concurrency: usize,
    timeout: Duration,
    progress: Box<dyn FnMut(Progress<'_>) + Send>,
}

impl Suite {
    /// A suite that applies [`Checks::invariants`] to every scenario.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            scenarios: Vec::new(),
            checks: Checks::invariants(),
            concurrency: 8,
            timeout: Duration::from_secs(600),
            progress: Box::new(|_| ()),
        }
    }

    /// Adds scenarios.
    pub fn scenarios(mut self, scenarios: impl IntoIterator<Item = Scenario>) -> Self {
        self.scenarios.extend(scenarios);
        self
    }

    /// Adds a checker for every scenario.
    pub fn check(mut self, checker: impl Checker) -> Self {
        self.checks = self.checks.with(checker);
        self
    }

    /// How many scenarios run at once. Defaults to 8; 0 counts as 1.
    pub fn concurrency(mut self, scenarios: usize) -> Self {
        self.concurrency = scenarios.max(1);
        self
    }

    /// How long one scenario may run before it is aborted and fails. Defaults to 10 minutes.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Calls `show` as each scenario ends.
    pub fn on_progress(mut self, show: impl FnMut(Progress<'_>) + Send + 'static) -> Self {
        self.progress = Box::new(show);
        self
    }

    /// Runs them all. The report keeps the order in which they were added.
    pub async fn run(self) -> SuiteReport {
        let Self { name, scenarios, checks, concurrency, timeout, mut progress } = self;
        let (total, checks) = (scenarios.len(), &checks);
        let runs = scenarios.into_iter().enumerate();
        let runs = runs.map(|(place, it)| async move { (place, it.run(checks, timeout).await) });
        let mut ended = stream::iter(runs.collect::<Vec<_>>()).buffer_unordered(concurrency);
        let mut reports = Vec::new();
        while let Some((place, report)) = ended.next().await {
            progress(Progress { done: reports.len() + 1, total, scenario: &report });
            reports.push((place, report));
        }
        reports.sort_by_key(|(place, _)| *place);
        SuiteReport { name, scenarios: reports.into_iter().map(|(_, report)| report).collect() }
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Suite({}, {} scenarios)", self.name, self.scenarios.len())
    }
}
