//! The conformance matrix: what every [`Adapter`](hames_protocol::Adapter) must do, as cases to run on your own.
//!
//! ```
//! use hames_eval::matrix::{Matrix, Subject};
//! use hames_protocol::{Dialect, Model};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let subject = Subject::http("mine", Dialect::Anthropic, |base_url, api_key| {
//!     Ok(Model::builder("anthropic/scripted").base_url(base_url).api_key(api_key).build()?)
//! });
//!
//! Matrix::new([subject]).only(["tokens", "abort"]).run().await.assert_passed();
//! # }
//! ```

mod cases;
mod report;
mod subject;
mod trial;

use std::{fmt, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
pub use report::{Cell, Outcome, Report};
pub use subject::Subject;
pub use trial::{Halt, Rig, Trial};

use crate::guard::within;

const TIME_LIMIT: Duration = Duration::from_secs(120);

type Body = Arc<dyn Fn(Trial) -> BoxFuture<'static, Result<(), Halt>> + Send + Sync>;

/// Cases by adapters.
#[must_use]
pub struct Matrix {
    subjects: Vec<Subject>,
    cases: Vec<(String, Body)>,
}

impl Matrix {
    /// Every built-in case, on each of `subjects`.
    pub fn new(subjects: impl IntoIterator<Item = Subject>) -> Self {
        cases::add_all(Self { subjects: subjects.into_iter().collect(), cases: Vec::new() })
    }

    /// Adds a case. It fails if it returns [`Halt::Fail`], panics, or takes more than two minutes.
    pub fn case<F>(
        mut self,
        name: impl Into<String>,
        body: impl Fn(Trial) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Halt>> + Send + 'static,
    {
        self.cases.push((name.into(), Arc::new(move |trial| body(trial).boxed())));
        self
    }

    /// Keeps only these cases, in this order. A name that no case has becomes a case that fails.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let all = std::mem::take(&mut self.cases);
        for name in names.into_iter().map(Into::into) {
            match all.iter().find(|(known, _)| *known == name) {
                Some(case) => self.cases.push(case.clone()),
                None => {
                    let known: Vec<&str> = all.iter().map(|(name, _)| name.as_str()).collect();
                    let halt = Halt::Fail(format!("no such case; there are {}", known.join(", ")));
                    self = self.case(name, move |_| std::future::ready(Err(halt.clone())));
                }
            }
        }
        self
    }

    /// Runs each case on each subject, one at a time.
    pub async fn run(&self) -> Report {
        self.run_observed(|_| ()).await
    }

    /// How many cells its report will have.
    pub fn cell_count(&self) -> usize {
        self.cases.len() * self.subjects.len()
    }

    /// Like [`run`](Self::run), and shows `observe` each cell as it ends.
    pub async fn run_observed(&self, mut observe: impl FnMut(&Cell)) -> Report {
        let mut cells = Vec::new();
        for (case, body) in &self.cases {
            for subject in &self.subjects {
                let outcome = match subject.skips.iter().find(|(skipped, _)| skipped == case) {
                    Some((_, reason)) => Outcome::Skipped { reason: reason.clone() },
                    None => attempt(body, Trial { subject: subject.clone() }).await,
                };
                let cell = Cell { case: case.clone(), adapter: subject.name.clone(), outcome };
                observe(&cell);
                cells.push(cell);
            }
        }
        Report::new(cells, self.subjects.len())
    }
}

async fn attempt(body: &Body, trial: Trial) -> Outcome {
    match within(TIME_LIMIT, async { Ok(body(trial).await) }).await {
        Ok(Ok(())) => Outcome::Passed,
        Ok(Err(Halt::Skip(reason))) => Outcome::Skipped { reason },
        Ok(Err(Halt::Fail(reason))) | Err(reason) => Outcome::Failed { reason },
    }
}

impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matrix").field("subjects", &self.subjects).finish_non_exhaustive()
    }
}
