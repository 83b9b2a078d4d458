//! A hook that has a model summarise the older part of a conversation, in place of clearing it.
//!
//! `cargo run --example condense`

use std::sync::Arc;

use hames::{
    Adapter,
    hooks::{BeforeCompact, PreCompact},
    prelude::*,
};
use hames_eval::{FauxAdapter, Script};

struct Summarise(Arc<dyn Adapter>);

impl Hook for Summarise {
    async fn on_pre_compact(&self, plan: PreCompact<'_>) -> HookResult<BeforeCompact> {
        let Some(last) = plan.clearings.iter().map(|it| it.id).max() else {
            return Ok(BeforeCompact::Proceed);
        };
        let older = plan.run.messages_by_id().into_iter().filter(|(id, _)| *id <= last);
        let older: Vec<_> =
            older.map(|(_, it)| format!("{:?}: {}", it.role(), it.text())).collect();
        let summary =
            self.0.ask(format!("Summarise this conversation:\n{}", older.join("\n"))).await?;
        // If nothing in the range may leave the view, the plan goes ahead as it is.
        _ = plan.run.condense(..=last, summary);
        Ok(BeforeCompact::Proceed)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    // Scripted models. Real ones are `hames::model("anthropic/claude-sonnet-5-6")?`.
    let summariser = FauxAdapter::new(Script::from_fn(|_| "They planned a week in Norway.".into()));
    let model = FauxAdapter::new(Script::from_fn(|_| "A fine plan. ".repeat(40).into()));
    let model = model.capabilities(|it| it.context_window = 2_000);
    let agent = Agent::builder(model).hook(Summarise(Arc::new(summariser))).build()?;

    let session = Session::new();
    for day in 1..=12 {
        agent.run(&session, format!("What shall we do on day {day}?")).await.answer()?;
    }

    let summary = session.messages().into_iter().find(|it| it.text().starts_with("<summary>"));
    println!("{}", summary.ok_or("nothing was condensed")?.text());
    println!(
        "The model sees {} messages; the user still sees {}.",
        session.messages().len(),
        session.conversation(None, 100).await?.len()
    );
    Ok(())
}
