use std::fmt;

/// One fault, at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// What goes wrong.
    pub interruption: Interruption,
    /// At which event or write, counted from 0 through all the trial's runs.
    pub at: usize,
}

/// What goes wrong at a [`Point`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interruption {
    /// The run is aborted at an event.
    Abort,
    /// Its consumer drops it at an event.
    Drop,
    /// The process dies at an event, as soon as the task that posted it yields.
    Crash,
    /// The process dies before a write reaches the store.
    CrashBeforeWrite,
    /// The process dies as soon as a write is acknowledged.
    CrashAfterWrite,
    /// One write fails, and the same process goes on.
    FailedWrite,
    /// One write lands but is reported as failed, and the same process goes on.
    LostAcknowledgement,
    /// A write fails, and all that follow it, until another process takes over.
    Outage,
}

impl Interruption {
    const AT_EVENTS: [Self; 3] = [Self::Abort, Self::Drop, Self::Crash];
    const AT_WRITES: [Self; 5] = [
        Self::CrashBeforeWrite,
        Self::CrashAfterWrite,
        Self::FailedWrite,
        Self::LostAcknowledgement,
        Self::Outage,
    ];

    /// Whether it strikes at an event, rather than at a write.
    pub fn is_at_event(self) -> bool {
        Self::AT_EVENTS.contains(&self)
    }
}

impl Point {
    pub(super) fn all(events: usize, writes: usize) -> impl Iterator<Item = Self> {
        let each = |kinds: &'static [Interruption], count: usize| {
            let points = move |&interruption| (0..count).map(move |at| Self { interruption, at });
            kinds.iter().flat_map(points)
        };
        each(&Interruption::AT_EVENTS, events).chain(each(&Interruption::AT_WRITES, writes))
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moment = if self.interruption.is_at_event() { "event" } else { "write" };
        write!(f, "{:?} at {moment} {}", self.interruption, self.at)
    }
}

/// What a [`Sweep`](super::Sweep) found. It displays as its failures, then `N passed, N failed`.
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct Report {
    /// How many faults struck and did no harm.
    pub passed: usize,
    /// How many never struck, because concurrent work took fewer events or writes that time.
    pub unreached: usize,
    /// The others.
    pub failures: Vec<Failure>,
}

/// A trial that broke a guarantee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Its fault; `None` if it had none.
    pub point: Option<Point>,
    /// What went wrong.
    pub reason: String,
}

impl Report {
    /// Whether some fault was survived and no trial failed.
    pub fn is_green(&self) -> bool {
        self.passed > 0 && self.failures.is_empty()
    }

    /// For a test.
    ///
    /// # Panics
    ///
    /// With the failures, unless the report [is green](Report::is_green).
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.is_green(), "the sweep is not green\n{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Failure { point, reason } in &self.failures {
            match point {
                Some(point) => writeln!(f, "FAIL {point}: {reason}")?,
                None => writeln!(f, "FAIL with no fault: {reason}")?,
            }
        }
        if self.unreached > 0 {
            write!(f, "{} not reached, ", self.unreached)?;
        }
        write!(f, "{} passed, {} failed", self.passed, self.failures.len())
    }
}
