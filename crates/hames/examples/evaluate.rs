//! Runs scenarios with the built-in checkers and one of its own, on scripted models.
//!
//! `cargo run --example evaluate` prints a table; add `-- --json` or `-- --junit` for those forms.

use hames::{BuildError, prelude::*, tool};
use hames_eval::{
    Checker, FauxAdapter, Finding, RecordedRun, Scenario, Suite, Turn,
    check::{Forbidden, RepeatedCalls, ToolSequence},
};
use serde_json::json;

/// The state of an order.
#[tool(read_only)]
async fn look_up(order: u32) -> String {
    format!("Order {order} costs 40 and arrives in 3 days.")
}

/// Pays an order back.
#[tool(permission = ask)]
async fn refund(order: u32) -> String {
    format!("Order {order} was refunded.")
}

/// Every number in the answer came from a tool.
struct NumbersAreSourced;

impl Checker for NumbersAreSourced {
    fn check(&self, run: &RecordedRun) -> Vec<Finding> {
        let results = run.flat_events().filter_map(|(.., event)| match event {
            RunEvent::ToolResult { output, .. } => Some(output.text()),
            _ => None,
        });
        let known: Vec<_> = results.flat_map(|text| numbers(&text)).collect();
        let invented = numbers(&run.result.text()).into_iter().filter(|it| !known.contains(it));
        invented.map(|number| Finding::new(self, format!("no tool said {number}"))).collect()
    }
}

fn numbers(text: &str) -> Vec<u64> {
    text.split(|it: char| !it.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
}

/// The agent under test. Give it `hames::model("vendor/model")?` to evaluate a real model.
fn clerk<const N: usize>(turns: [Turn; N]) -> Result<Agent, BuildError> {
    Agent::builder(FauxAdapter::new(turns)).tool(look_up).tool(refund).build()
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let call = |tool| Turn::new().call(tool, json!({"order": 17}));
    let honest = clerk([call("look_up"), "It arrives in 3 days.".into()])?;
    let careful = clerk([call("look_up"), call("refund")])?;
    let careless = clerk([call("look_up"), call("look_up"), "It arrives in 2 days.".into()])?;

    let report = Suite::new("shop (scripted models)")
        .check(NumbersAreSourced)
        .check(RepeatedCalls::at_most(1))
        .check(Forbidden::tools(["refund"]))
        .scenarios([
            Scenario::new("looks an order up", honest, "Where is order 17?")
                .check(ToolSequence::exactly(["look_up"])),
            Scenario::new("a refund waits for approval", careful, "Refund order 17.")
                .ends(RunStop::Paused),
            Scenario::new("a careless model (meant to fail)", careless, "Where is order 17?"),
        ])
        .on_progress(|progress| eprintln!("{progress}"))
        .run()
        .await;

    match std::env::args().nth(1).as_deref() {
        None => println!("\n{report}"),
        Some("--json") => print!("{}", report.to_json()),
        Some("--junit") => print!("{}", report.to_junit()),
        Some(other) => {
            return Err(format!("unknown option `{other}`; use --json or --junit").into());
        }
    }
    // A suite of your own would end with `assert!(report.passed(), "{report}")`.
    assert!(report.failures().map(|it| &it.name).eq(["a careless model (meant to fail)"]));
    Ok(())
}
