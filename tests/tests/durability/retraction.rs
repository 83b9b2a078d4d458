//! A prompt that the store did not take, and that was handed back, leaves no mark on what follows.

use hames::{
    AfterTool, AgentBuilder, PostTool, compaction::READ_BACK, prelude::*, protocol::StopReason,
};
use hames_eval::{FauxAdapter, Script, Turn, store::MemoryStore};
use serde_json::json;

use crate::{
    shop::{Shop, builder, calls, pending, plan, results},
    stores::{Fate, Fickle},
};

/// `session` in a store, after a prompt to it was handed back.
async fn after_retraction(agent: &Agent, session: Session) -> Session {
    let mut refusals = 0..2;
    let fickle = Fickle::new(&MemoryStore::new(), move |_, text| {
        match text.contains("Unsaved") && refusals.next().is_some() {
            true => Fate::Refused,
            false => Fate::Kept,
        }
    });
    let session = session.save_to(fickle, "s").await.unwrap();
    assert_eq!(agent.run(&session, "Unsaved").await.undelivered, ["Unsaved".into()]);
    session
}

struct Stop(RunStop);

impl Hook for Stop {
    async fn on_post_tool(&self, _: PostTool<'_>) -> HookResult<AfterTool> {
        Ok(AfterTool::default().end_with(self.0.clone()))
    }
}

#[tokio::test]
async fn a_resume_still_ends_as_the_run_before_it_was_to_end() {
    let shop = Shop::new();
    let model = FauxAdapter::new(plan([calls(["note"])]));
    let agent = || builder(model.clone(), shop.folder());
    let once = ModeProfile::new("once").stop_when(|_| true);
    let cases: [(AgentBuilder, bool); 5] = [
        (agent().hook(Stop(RunStop::HookStop { reason: "enough".into() })), true),
        (agent().mode(once).initial_mode("once"), true),
        (agent().hook(Stop(RunStop::Completed)), false),
        (agent(), true),
        (agent(), false),
    ];
    for (agent, crashes) in cases {
        let (agent, whole) = (agent.build().unwrap(), Session::new());
        let first = agent.run(&whole, "Go").await;
        let journal = whole.export().await.unwrap();
        let kept = if crashes { journal.trim_end().rsplit_once('\n').unwrap().0 } else { &journal };
        let session = after_retraction(&agent, Session::import(kept).unwrap()).await;
        let requests = model.request_count();

        let again = agent.run(&session, Input::resume()).await;

        assert_eq!((again.stop, again.reply), (first.stop, first.reply));
        assert_eq!(model.request_count(), requests);
    }
}

#[tokio::test]
async fn a_reply_that_the_provider_paused_is_still_taken_up() {
    let model = FauxAdapter::new([Turn::new().text("Hm.").stop(StopReason::Pause), "Done.".into()]);
    let (agent, session) = (Agent::builder(model).build().unwrap(), Session::new());
    let one_turn = Input::new("Go").limits(Limits { max_turns: 1, ..Limits::default() });
    assert_eq!(agent.run(&session, one_turn).await.stop, RunStop::MaxTurns);

    let session = after_retraction(&agent, session).await;

    assert_eq!(agent.run(&session, Input::resume()).await.answer(), Ok("Done.".into()));
}

#[tokio::test]
async fn a_typed_answer_is_still_there() {
    let model =
        FauxAdapter::new([Turn::new().call(hames::typed::FINAL_ANSWER, json!({"value": 7}))]);
    let (agent, session) = (Agent::builder(model).build().unwrap(), Session::new());
    assert_eq!(agent.run_typed(&session, "Go").await.answer(), Ok(7));

    let session = after_retraction(&agent, session).await;

    assert_eq!(agent.run_typed(&session, Input::resume()).await.answer(), Ok(7));
}

#[tokio::test]
async fn the_ceiling_still_holds_and_the_calls_that_it_closed_stay_closed() {
    let (shop, session) = (Shop::new(), Session::new());
    let model = FauxAdapter::new(plan([calls(["pay"]), calls(["note"])]));
    let agent = builder(model, shop.folder()).mode(ModeProfile::new("till").tools(["pay"]));
    let agent = agent.build().unwrap();
    assert_eq!(agent.run(&session, Input::new("Go").ceiling("till")).await.stop, RunStop::Paused);

    let session = after_retraction(&agent, session).await;

    let [] = pending(&session);
    agent.run(&session, Input::resume()).await.answer().unwrap();
    assert_eq!((results(&session).len(), shop.effects()), (2, vec![]));
}

#[tokio::test]
async fn the_model_cannot_read_it_back() {
    let read_all = (0..20).fold(Turn::new(), |turn, id| turn.call(READ_BACK, json!({ "id": id })));
    let model = FauxAdapter::new(Script::from(["Hello.".into(), read_all, "Done.".into()]));
    let (agent, session) = (Agent::builder(model).build().unwrap(), Session::new());
    agent.run(&session, "Cleared").await.answer().unwrap();
    session.clear_where(|text| text == "Cleared").await.unwrap();
    let session = after_retraction(&agent, session).await;

    agent.run(&session, "Saved").await.answer().unwrap();

    let read = results(&session).concat();
    assert_eq!(["Cleared", "Unsaved", "Saved"].map(|it| read.contains(it)), [true, false, true]);
}
