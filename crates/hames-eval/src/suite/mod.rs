//! Many runs, checked side by side.

mod report;
mod scenario;

use std::{fmt, time::Duration};

use futures_util::{StreamExt, stream};
pub use report::{Progress, ScenarioReport, SuiteReport};
pub use scenario::Scenario;

use crate::check::{Checker, Checks};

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
