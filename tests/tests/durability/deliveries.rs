//! A late result reaches the journal only through `on_post_tool`, and is never lost in silence.

use hames::{
    AfterTool, Agent, Child, Hook, HookResult, Input, PostTool, RunStop, Session, ToolOutput,
    sub_agent_tool,
};
use hames_eval::{FauxAdapter, Turn};
use serde_json::json;

use crate::shop::{Shop, builder, calls, pending, plan};

struct Redact;

impl Hook for Redact {
    async fn on_post_tool(&self, seen: PostTool<'_>) -> HookResult<AfterTool> {
        let text = seen.output.text().replace("hunter2", "***");
        Ok(AfterTool::default().replace(ToolOutput::new(text)))
    }
}

/// An agent that waits for a parcel, and one whose child does. Only the one that waits has the hook.
fn shippers(shop: &Shop) -> [Agent; 2] {
    let shipper = builder(FauxAdapter::new(plan([calls(["ship"])])), shop.folder());
    let shipper = shipper.hook(Redact).build().unwrap();
    let child = sub_agent_tool(Child::new("shipper", shipper.clone()), "Ships.");
    let delegates = plan([Turn::new().call("shipper", json!({"task": "Ship it."}))]);
    [shipper, Agent::builder(FauxAdapter::new(delegates)).tool(child).build().unwrap()]
}

async fn paused(agent: &Agent) -> Session {
    let session = Session::new();
    assert_eq!(agent.run(&session, "Go").await.stop, RunStop::Paused);
    session
}

#[tokio::test]
async fn a_delivered_result_is_stored_only_as_the_hooks_left_it() {
    let shop = Shop::new();
    for agent in shippers(&shop) {
        for input in [Input::resume(), Input::new("It came")] {
            let session = paused(&agent).await;
            let [ship] = pending(&session);

            let input = input.deliver(ship, "code hunter2").deliver(ship, "again hunter2");
            let result = agent.run(&session, input).await;

            assert_eq!((result.stop, result.unused_answers), (RunStop::Completed, vec![ship]));
            let journal = session.export().await.unwrap();
            assert!(journal.contains("code ***") && !journal.contains("hunter2"), "{journal}");
        }
    }
}

#[tokio::test]
async fn after_a_crash_a_delivered_result_is_saved_or_its_call_is_still_pending() {
    let shop = Shop::new();
    for agent in shippers(&shop) {
        let session = paused(&agent).await;
        let ([ship], before) = (pending(&session), session.record_count() as usize);
        agent.run(&session, Input::resume().deliver(ship, "arrived")).await.answer().unwrap();
        let journal = session.export().await.unwrap();
        let lines: Vec<_> = journal.lines().collect();

        for len in before..=lines.len() {
            let saved = lines[..len].join("\n");
            let crashed = Session::import(&saved).unwrap();
            assert_eq!(crashed.pending().is_empty(), saved.contains("arrived"), "{len}");

            agent.run(&crashed, Input::resume().deliver(ship, "arrived")).await.answer().unwrap();
            assert_eq!(crashed.export().await.unwrap().matches("arrived").count(), 1, "{len}");
        }
    }
}

#[tokio::test]
async fn a_result_that_never_reached_its_child_is_reported_as_unused() {
    let shop = Shop::new();
    let [_, agent] = shippers(&shop);
    let session = paused(&agent).await;
    let [ship] = pending(&session);

    let run = agent.run(&session, Input::resume().deliver(ship, "hunter2"));
    run.handle().abort();

    let result = run.await;
    assert_eq!((result.stop, result.unused_answers), (RunStop::Aborted, vec![ship]));
    assert!(!session.export().await.unwrap().contains("hunter2"));
}
