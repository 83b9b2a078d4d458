//! `hames check`: the conformance cases, on a real model.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::ensure;
use hames_eval::matrix::{Matrix, Report, Subject};
use hames_protocol::{Adapter, Capabilities, Dialect, Model, Retry, RetryPolicy, Usage};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    format::{dollars, grouped},
    metered::{Amount, Metered},
};

/// More requests than all the cases make of a model that answers them, and than any one makes.
const MAX_REQUESTS: (u64, u64) = (40, 6);
/// More than any of them uses, apart from the one that is meant to overflow.
const PER_REQUEST: Usage = Usage::new(3_000, 2_048);

/// Run the conformance cases on a real model, with the key in its vendor's variable. This spends tokens.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The model.
    #[arg(value_name = "VENDOR/MODEL")]
    pub model: String,
    /// How to run the cases.
    #[command(flatten)]
    pub options: Options,
}

/// What `hames check` shares with `cargo xtask matrix`.
#[derive(Debug, clap::Args)]
pub struct Options {
    /// Run only these cases.
    cases: Vec<String>,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
    /// Speak this dialect to the real model, in place of its vendor's own.
    #[arg(long, requires = "model")]
    dialect: Option<Dialect>,
    /// The real model's window, if it is not known by its name.
    #[arg(long, requires = "model", value_name = "TOKENS")]
    window: Option<u64>,
    /// The real model takes no images.
    #[arg(long, requires = "model")]
    no_vision: bool,
    /// Do not ask before spending tokens.
    #[arg(long, short, requires = "model")]
    yes: bool,
}

/// States the cost, runs the cases and prints the report. It fails if a case does.
pub async fn run(Args { model, options }: Args) -> anyhow::Result<ExitCode> {
    let Options { window, no_vision, dialect, yes, .. } = options;
    let mut builder = Model::builder(&model).capabilities(move |model| {
        model.context_window = window.unwrap_or(model.context_window);
        model.vision &= !no_vision;
    });
    if let Some(dialect) = dialect {
        builder = builder.dialect(dialect);
    }
    // Retries are outside the meter, so that each is counted before it is sent.
    let unmetered = builder.retry(RetryPolicy::none()).build()?;
    unmetered.prepare().await;
    let (allowance, statement) = allowance(&unmetered.info().capabilities, &options.cases);
    let metered = Metered::new(unmetered, allowance, PER_REQUEST);
    eprintln!("{statement}");
    if !yes {
        eprint!("Go on? [y/N] ");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(
            answer.trim().to_lowercase().starts_with('y'),
            "nothing was spent; `--yes` skips the question"
        );
    }
    let adapter = Retry::new(metered.clone(), RetryPolicy::default());
    let code = options.run_on([Subject::live(model, adapter)]).await;
    eprintln!("Cost: {}.", dollars(metered.cost()));
    code
}

/// What the cases may use, and that in words.
fn allowance(model: &Capabilities, cases: &[String]) -> (Amount, String) {
    let (all, each) = MAX_REQUESTS;
    let requests = if cases.is_empty() { all } else { each * cases.len() as u64 };
    let overflows = model.context_window != Capabilities::UNKNOWN_WINDOW
        && (cases.is_empty() || cases.iter().any(|case| case == "context_overflow"));
    let long = Usage::new(if overflows { model.context_window / 4 * 5 } else { 0 }, 0);
    let count = requests * PER_REQUEST.total_tokens() + long.total_tokens();
    let tokens = grouped(count);
    let cost =
        model.price.map(|price| price.cost(PER_REQUEST) * requests as f64 + price.cost(long));
    let mut text = match cost {
        None => format!("This uses at most {tokens} tokens, at a price that is not known."),
        cost => format!("This uses at most {tokens} tokens, which cost {}.", dollars(cost)),
    };
    if overflows {
        let prompt = grouped(long.input_tokens);
        text +=
            &format!(" That counts a prompt of {prompt} tokens, which should be refused unbilled.");
    }
    (Amount { tokens: count, cost }, text)
}

impl Options {
    /// Runs the chosen cases on `subjects`, with a progress bar on a terminal, and prints the report.
    pub async fn run_on(
        self,
        subjects: impl IntoIterator<Item = Subject>,
    ) -> anyhow::Result<ExitCode> {
        let mut matrix = Matrix::new(subjects);
        if !self.cases.is_empty() {
            matrix = matrix.only(self.cases);
        }
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
        let bar = ProgressBar::new(matrix.cell_count() as u64).with_style(style);
        let report: Report = matrix
            .run_observed(|cell| {
                bar.set_message(cell.case.clone());
                bar.inc(1);
            })
            .await;
        bar.finish_and_clear();
        let text = if self.json { serde_json::to_string(&report)? } else { report.to_string() };
        writeln!(io::stdout(), "{text}")?;
        Ok(if report.is_green() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
