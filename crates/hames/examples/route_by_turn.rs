//! A strong model makes the plan and steps in after a failure. A cheap one takes the other turns.

use std::sync::Arc;

use hames::{Adapter, PreLlm, TurnPlan, prelude::*};
use hames_eval::{FauxAdapter, Turn};

struct Escalate(Arc<dyn Adapter>);

impl Hook for Escalate {
    async fn on_pre_llm(&self, next: PreLlm<'_>) -> HookResult<TurnPlan> {
        let messages = next.run.messages();
        let mut results = messages.last().into_iter().flat_map(Message::tool_results);
        Ok(match next.turn == 1 || results.any(|result| result.is_error) {
            true => TurnPlan::default().model(self.0.clone()),
            false => TurnPlan::default(),
        })
    }
}

/// Builds a target.
#[tool]
async fn build(target: String) -> Result<(), String> {
    if target == "docs" { Err("a link is broken".into()) } else { Ok(()) }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let builds = |target| Turn::new().call("build", serde_json::json!({"target": target}));
    let strong = FauxAdapter::new([builds("library"), builds("links")]).named("strong");
    let cheap = FauxAdapter::new([builds("docs"), "All built.".into()]).named("cheap");
    let escalate = Escalate(Arc::new(strong));
    let agent = Agent::builder(cheap).tool(build).hook(escalate).build()?;

    let session = Session::new();
    agent.run(&session, "Build everything.").await.answer()?;

    let asked = session.records().await?.into_iter().filter_map(|record| match record.entry {
        hames::journal::Entry::Requested { model, .. } => Some(model.to_string()),
        _ => None,
    });
    let asked: Vec<_> = asked.collect();
    println!("{}", asked.join(", "));
    assert_eq!(asked, ["strong", "cheap", "strong", "cheap"]);
    Ok(())
}
