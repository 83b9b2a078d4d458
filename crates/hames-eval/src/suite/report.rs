use std::fmt;

use hames_kernel::RunStop;
use hames_protocol::Usage;
use serde::Serialize;

use crate::{check::Finding, recorded_run::RecordedRun};

/// What a [`Suite`](crate::Suite) found. It displays as a table, followed by the findings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[must_use = "`passed` says whether anything was found"]
#[non_exhaustive]
pub struct SuiteReport {
    /// The suite's name.
    pub name: String,
    /// One for each scenario.
    pub scenarios: Vec<ScenarioReport>,
}

/// How one [`Scenario`](crate::Scenario) went.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScenarioReport {
    /// The scenario's name.
    pub name: String,
    /// What is wrong. It passed if there is nothing.
    pub findings: Vec<Finding>,
    /// Why its last run ended, if it could be recorded.
    pub stop: Option<RunStop>,
    /// The root agent's turns, over all steps.
    pub turns: u32,
    /// The tools that started, children's included.
    pub tool_calls: usize,
    /// The usage of its runs.
    pub usage: Usage,
    /// How long its runs took.
    pub seconds: f64,
    /// Its session's [`transcript`](crate::transcript).
    pub transcript: String,
}

/// How far a suite has come. It displays as one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// How many scenarios have ended.
    pub done: usize,
    /// How many there are.
    pub total: usize,
    /// The one that has just ended.
    pub scenario: &'a ScenarioReport,
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { done, total, scenario } = self;
        write!(f, "[{done}/{total}] {} {}", scenario.verdict(), scenario.name)
    }
}

impl ScenarioReport {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            findings: Vec::new(),
            stop: None,
            turns: 0,
            tool_calls: 0,
            usage: Usage::UNKNOWN,
            seconds: 0.0,
            transcript: String::new(),
        }
    }

    /// Counts one step's run.
    pub(super) fn add(&mut self, run: &RecordedRun) {
        let is_first = self.stop.replace(run.result.stop.clone()).is_none();
        self.usage = if is_first { run.result.usage } else { self.usage + run.result.usage };
        self.turns += run.result.turns;
        self.tool_calls += run.calls().count();
        self.transcript = run.transcript();
    }

    /// Whether nothing was found.
    pub fn passed(&self) -> bool {
        self.findings.is_empty()
    }

    fn verdict(&self) -> &str {
        if self.passed() { "pass" } else { "FAIL" }
    }
}

impl SuiteReport {
    /// Whether every scenario passed.
    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// The scenarios with findings.
    pub fn failures(&self) -> impl Iterator<Item = &ScenarioReport> {
        self.scenarios.iter().filter(|scenario| !scenario.passed())
    }

    /// All of it, as indented JSON.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    /// JUnit XML, for a CI system: a test case for each scenario, with the transcript of one that failed.
    pub fn to_junit(&self) -> String {
        let (suite, tests, failures) =
            (xml(&self.name), self.scenarios.len(), self.failures().count());
        let mut out = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
             <testsuite name=\"{suite}\" tests=\"{tests}\" failures=\"{failures}\">\n"
        );
        for ScenarioReport { name, findings, seconds, transcript, .. } in &self.scenarios {
            let name = xml(name);
            out += &format!(
                "    <testcase classname=\"{suite}\" name=\"{name}\" time=\"{seconds:.3}\""
            );
            let Some(first) = findings.first() else {
                out += "/>\n";
                continue;
            };
            let all: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
            out += &format!(
                ">\n      <failure type=\"{}\" message=\"{}\">{}</failure>\n      \
                 <system-out>{}</system-out>\n    </testcase>\n",
                xml(&first.checker),
                xml(&first.message),
                xml(&all),
                xml(transcript),
            );
        }
        out + "  </testsuite>\n</testsuites>\n"
    }
}

impl fmt::Display for SuiteReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.scenarios.iter().map(|scenario| scenario.name.chars().count());
        let width = names.fold("scenario".len(), usize::max).min(80);
        writeln!(f, "{:width$}  result  turns  calls   tokens  seconds", "scenario")?;
        for it @ ScenarioReport { name, turns, tool_calls, usage, seconds, .. } in &self.scenarios {
            let tokens =
                format!("{}{}", usage.total_tokens(), if usage.unknown { "+" } else { "" });
            let verdict = it.verdict();
            writeln!(
                f,
                "{name:width$}  {verdict:6}  {turns:5}  {tool_calls:5}  {tokens:>7}  {seconds:7.2}"
            )?;
        }
        for scenario in self.failures() {
            writeln!(f, "\n{}", scenario.name)?;
            scenario.findings.iter().try_for_each(|finding| writeln!(f, "  {finding}"))?;
        }
        let (total, failed) = (self.scenarios.len(), self.failures().count());
        write!(f, "\n{}: {} passed, {failed} failed", self.name, total - failed)
    }
}

/// Escapes text for an element or an attribute. XML 1.0 has no way to write most control characters.
fn xml(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '"' => out += "&quot;",
            '\t' | '\n' | '\r' => out.push(character),
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => out.push(char::REPLACEMENT_CHARACTER),
            _ => out.push(character),
        }
    }
    out
}
