use std::fmt;

use serde::Serialize;

/// What a [`Matrix`](super::Matrix) found. It displays as a table that ends with `N passed, N failed`.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Report {
    /// How many cells passed.
    pub passed: usize,
    /// How many failed.
    pub failed: usize,
    /// How many did not apply.
    pub skipped: usize,
    /// Row by row.
    pub cells: Vec<Cell>,
    #[serde(skip)]
    columns: usize,
}

/// One case on one adapter.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    /// The case's name.
    pub case: String,
    /// The subject's name.
    pub adapter: String,
    /// How it went.
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// How a case went.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    /// The adapter did as it must.
    Passed,
    /// It did not.
    Failed {
        /// What it did instead.
        reason: String,
    },
    /// The case does not apply.
    Skipped {
        /// Why not.
        reason: String,
    },
}

impl Report {
    pub(crate) fn new(cells: Vec<Cell>, columns: usize) -> Self {
        let count = |label| cells.iter().filter(|cell| cell.outcome.label() == label).count();
        Self { passed: count("ok"), failed: count("FAIL"), skipped: count("skip"), cells, columns }
    }

    /// Whether some case passed and none failed.
    pub fn is_green(&self) -> bool {
        self.failed == 0 && self.passed > 0
    }

    /// For a test.
    ///
    /// # Panics
    ///
    /// With the table, unless the report [is green](Report::is_green).
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.is_green(), "the matrix is not green\n{self}");
    }
}

impl Outcome {
    fn label(&self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Failed { .. } => "FAIL",
            Self::Skipped { .. } => "skip",
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.cells.iter().map(|cell| cell.case.len()).max().unwrap_or(0);
        let mut line = |name: &str, row: &[Cell], text: fn(&Cell) -> &str| {
            let cells =
                row.iter().map(|cell| format!("  {:1$}", text(cell), cell.adapter.len().max(4)));
            writeln!(f, "{}", format!("{name:first$}{}", cells.collect::<String>()).trim_end())
        };
        for (index, row) in self.cells.chunks(self.columns.max(1)).enumerate() {
            if index == 0 {
                line("", row, |cell| &cell.adapter)?;
            }
            line(&row[0].case, row, |cell| cell.outcome.label())?;
        }
        writeln!(f)?;

        let mut skips: Vec<(&str, &str, Vec<&str>)> = Vec::new();
        for Cell { case, adapter, outcome } in &self.cells {
            let Outcome::Skipped { reason } = outcome else { continue };
            match skips.iter_mut().find(|skip| (skip.0, skip.1) == (adapter, reason)) {
                Some((.., cases)) => cases.push(case),
                None => skips.push((adapter, reason, vec![case])),
            }
        }
        for (adapter, reason, cases) in skips {
            writeln!(f, "skip on {adapter} ({reason}): {}", cases.join(", "))?;
        }
        for Cell { case, adapter, outcome } in &self.cells {
            if let Outcome::Failed { reason } = outcome {
                writeln!(f, "FAIL {case} on {adapter}: {reason}")?;
            }
        }
        write!(f, "{} passed, {} failed", self.passed, self.failed)
    }
}
