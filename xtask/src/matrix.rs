//! `cargo xtask matrix`: every conformance case on every adapter in the workspace.

use std::process::ExitCode;

use hames_cli::check;
use hames_eval::matrix::Subject;
use hames_protocol::Dialect;

/// Runs the conformance cases and prints a table of cases by adapter.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Test a real model instead, as `hames check` does. This spends tokens.
    #[arg(long = "live", value_name = "VENDOR/MODEL")]
    model: Option<String>,
    #[command(flatten)]
    options: check::Options,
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

pub(crate) async fn run(Args { model, options }: Args) -> anyhow::Result<ExitCode> {
    match model {
        Some(model) => check::run(check::Args { model, options }).await,
        None => options.run_on(subjects()).await,
    }
}
