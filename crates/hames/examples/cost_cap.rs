//! A cap on what an agent may spend, over all its runs and their children. For one run, set `Limits::max_cost`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hames::{
    Budget, Usage,
    prelude::*,
    protocol::Price,
    seams::ops::{Admission, Meter, ModelCall},
};
use hames_eval::{FauxAdapter, Script, Turn};

/// Money is in millionths of a dollar.
struct CostCap {
    cap: u64,
    spent: AtomicU64,
}

impl Meter for CostCap {
    /// A reply's cost is known only afterwards, so the replies under way can pass the cap.
    async fn admit(&self, _: ModelCall<'_>) -> Result<Admission, BoxError> {
        Ok(match self.spent.load(Relaxed) {
            spent if spent < self.cap => Admission::Admit,
            spent => Admission::Refuse(format!("${:.2} is spent", spent as f64 / 1e6)),
        })
    }

    async fn record(&self, call: ModelCall<'_>, _: Usage) -> Result<(), BoxError> {
        let dollars = call.cost.ok_or("the model's price is unknown")?;
        self.spent.fetch_add((dollars * 1e6).round() as u64, Relaxed);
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
    let model = FauxAdapter::new(Script::from_fn(move |_| turn.clone()))
        .capabilities(|it| it.price = Some(Price::new(3.0, 15.0)));
    let cap = CostCap { cap: 90_000, spent: AtomicU64::new(0) };
    let agent = Agent::builder(model.clone()).tool(search).meter(cap).build()?;

    let result = agent.run(&Session::new(), "Find the answer.").await;

    println!("{} requests, then {}", model.request_count(), result.stop);
    assert_eq!(result.stop, Budget::Meter("$0.10 is spent".into()).into());
    assert_eq!(model.request_count(), 3);
    Ok(())
}
