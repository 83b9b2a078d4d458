//! Checks over a [`RecordedRun`]. Each says what is wrong and where; none gives a score.
//!
//! [`Checks::invariants`] holds the six that every run must pass. [`Forbidden`], [`RepeatedCalls`] and
//! [`ToolSequence`] say what you expect of yours.

mod behaviour;
mod context;
mod grammar;
mod pairing;
mod usage;

use std::{fmt, sync::Arc};

pub use behaviour::{Forbidden, RepeatedCalls, ToolSequence};
pub use context::{ClearedOnce, IdentityKept, StablePrefix};
pub use grammar::EventGrammar;
pub use pairing::Pairing;
use serde::Serialize;
pub use usage::UsageCloses;

use crate::recorded_run::RecordedRun;

/// Looks for one kind of fault in a run.
pub trait Checker: Send + Sync + 'static {
    /// All that is wrong: nothing, for a good run.
    fn check(&self, run: &RecordedRun) -> Vec<Finding>;

    /// What reports call it. Defaults to the name of its type.
    fn name(&self) -> &str {
        let path = std::any::type_name::<Self>();
        let path = path.split('<').next().unwrap_or(path);
        path.rsplit("::").next().unwrap_or(path)
    }
}

impl RecordedRun {
    /// Checks the run, for use in a test.
    ///
    /// # Panics
    ///
    /// If `checker` finds anything, with the findings and the transcript.
    #[track_caller]
    pub fn assert(&self, checker: &impl Checker) {
        let findings: Vec<_> = checker.check(self).iter().map(ToString::to_string).collect();
        assert!(findings.is_empty(), "{}\n\n{}", findings.join("\n"), self.transcript());
    }
}

/// One thing that is wrong with a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the checker that found it.
    pub checker: String,
    /// What is wrong.
    pub message: String,
    /// Where to look, unless it is about the run as a whole.
    pub place: Option<Place>,
}

impl Finding {
    /// A finding of `checker`'s.
    pub fn new(checker: &(impl Checker + ?Sized), message: impl Into<String>) -> Self {
        Self::named(checker.name(), message)
    }

    pub(crate) fn named(checker: &str, message: impl Into<String>) -> Self {
        Self { checker: checker.into(), message: message.into(), place: None }
    }

    /// Says where to look.
    #[must_use]
    pub fn at(mut self, place: Place) -> Self {
        self.place = Some(place);
        self
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.checker, self.message)?;
        match self.place {
            Some(Place::Event(index)) => write!(f, " (event {index})"),
            Some(Place::Request(index)) => write!(f, " (request {index})"),
            Some(Place::Record(seq)) => write!(f, " (record {seq})"),
            None => Ok(()),
        }
    }
}

/// A place in a [`RecordedRun`], counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// In its events.
    Event(usize),
    /// In its requests.
    Request(usize),
    /// In its journal.
    Record(u64),
}

/// Several checkers as one. The default has none.
#[derive(Clone, Default)]
#[must_use]
pub struct Checks(pub(crate) Vec<Arc<dyn Checker>>);

impl Checks {
    /// What must hold of any run, whatever its model and tools do.
    pub fn invariants() -> Self {
        Self::default()
            .with(EventGrammar)
            .with(Pairing)
            .with(IdentityKept)
            .with(ClearedOnce)
            .with(UsageCloses)
            .with(StablePrefix::default())
    }

    /// Adds a checker.
    pub fn with(mut self, checker: impl Checker) -> Self {
        self.0.push(Arc::new(checker));
        self
    }
}

impl Checker for Checks {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        self.0.iter().flat_map(|checker| checker.check(run)).collect()
    }
}

impl fmt::Debug for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|checker| checker.name())).finish()
    }
}
