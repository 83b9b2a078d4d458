//! A cap on what an agent may spend, over all its runs and their children.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hames::{
    Budget, Usage,
    prelude::*,
    seams::ops::{Admission, Meter, ModelCall},
};
use hames_eval::{FauxAdapter, Script, Turn};

/// Money is in millionths of a dollar, so a price for one token reads as dollars for a million.
struct CostCap {
    input_price: u64,
    output_price: u64,
    cap: u64,
    spent: AtomicU64,
}

impl Meter for CostCap {
    /// A reply's cost is known only afterwards, so the replies under way can pass the cap.
    async fn admit(&self, call: ModelCall<'_>) -> Result<Admission, BoxError> {
        let spent = self.spent.load(Relaxed);
        Ok(match spent + call.prompt_tokens * self.input_price <= self.cap {
            true => Admission::Admit,
            false => Admission::Refuse(format!("${:.2} is spent", spent as f64 / 1e6)),
        })
    }

    async fn record(&self, _: ModelCall<'_>, usage: Usage) -> Result<(), BoxError> {
        let cost = usage.input_tokens * self.input_price + usage.output_tokens * self.output_price;
        self.spent.fetch_add(cost, Relaxed);
        Ok(())
    }
}

/// Searches once more.
#[tool(read_only)]
async fn search() -> &'static str {
    "Nothing yet."
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // It never stops searching, at $0.033 a turn.
    let turn = Turn::new().call("search", serde_json::json!({})).usage(Usage::new(1_000, 2_000));
    let model = FauxAdapter::new(Script::from_fn(move |_| turn.clone()));
    let cap = CostCap { input_price: 3, output_price: 15, cap: 100_000, spent: AtomicU64::new(0) };
    let agent = Agent::builder(model.clone()).tool(search).meter(cap).build()?;

    let result = agent.run(&Session::new(), "Find the answer.").await;

    println!("{} requests, then {}", model.request_count(), result.stop);
    assert_eq!(result.stop, Budget::Meter("$0.10 is spent".into()).into());
    assert_eq!(model.request_count(), 3);
    Ok(())
}
