//! `cargo xtask matrix`: every conformance case on every adapter in the workspace.

use std::process::ExitCode;

use hames_eval::matrix::{Matrix, Subject};
use hames_protocol::{Dialect, Model};

/// Runs the conformance cases and prints a table of cases by adapter.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only these cases.
    cases: Vec<String>,
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
    /// Test a real model instead, with the key and base URL in its vendor's variables. This spends tokens.
    #[arg(long, value_name = "VENDOR/MODEL")]
    live: Option<String>,
    /// Speak this dialect to the real model, in place of its vendor's own.
    #[arg(long, requires = "live")]
    dialect: Option<Dialect>,
    /// The real model's window, if it is not known by its name.
    #[arg(long, requires = "live", value_name = "TOKENS")]
    window: Option<u64>,
    /// The real model takes no images.
    #[arg(long, requires = "live")]
    no_vision: bool,
}

/// One line for each adapter.
fn subjects() -> Vec<Subject> {
    const VERBATIM: &str = "hands any history to its script unchanged";
    vec![
        Subject::dialect(Dialect::Anthropic),
        Subject::dialect(Dialect::OpenAiChat),
        Subject::dialect(Dialect::OpenAiResponses),
        Subject::dialect(Dialect::Gemini),
        Subject::dialect(Dialect::Bedrock),
        Subject::scripted("faux", |model| model)
            .skip("tool_call_without_result", VERBATIM)
            .skip("result_without_call", VERBATIM)
            .skip("cross_provider_handoff", VERBATIM)
            .skip("image_limits", VERBATIM),
    ]
}

fn live(name: &str, args: &Args) -> anyhow::Result<Subject> {
    let (window, no_vision) = (args.window, args.no_vision);
    let mut builder = Model::builder(name).capabilities(move |model| {
        model.context_window = window.unwrap_or(model.context_window);
        model.vision &= !no_vision;
    });
    if let Some(dialect) = args.dialect {
        builder = builder.dialect(dialect);
    }
    Ok(Subject::live(name, builder.build()?))
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut matrix = Matrix::new(match &args.live {
        Some(name) => vec![live(name, &args)?],
        None => subjects(),
    });
    if !args.cases.is_empty() {
        matrix = matrix.only(args.cases);
    }
    let report = matrix.run().await;
    if args.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        println!("{report}");
    }
    Ok(if report.is_green() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
