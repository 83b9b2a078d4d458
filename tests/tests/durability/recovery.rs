//! What becomes of each call after a crash.

use hames::{AfterTool, Hook, HookResult, Input, ModeProfile, PostTool, RunStop, Session};
use hames_eval::FauxAdapter;

use crate::shop::{Shop, builder, calls, plan, results};

/// The session as a crash would leave it, just after the first record that has `word`.
async fn crashed_after(word: &str, shop: &Shop, tools: [&str; 3]) -> Session {
    let whole = Session::new();
    assert_eq!(shop.agent([calls(tools)]).run(&whole, "Go").await.stop, RunStop::Completed);
    let text = whole.export().await.unwrap();
    let at = text.find(word).unwrap();
    Session::import(&text[..at + text[at..].find('\n').unwrap()]).unwrap()
}

async fn resume(session: &Session, input: Input) -> Shop {
    let shop = Shop::new();
    assert_eq!(shop.agent(["Unused.".into()]).run(session, input).await.stop, RunStop::Completed);
    shop
}

#[tokio::test]
async fn a_call_that_may_have_run_is_reported_and_the_others_go_on() {
    let session = crashed_after(r#""tool":"note""#, &Shop::new(), ["look", "note", "save"]).await;
    assert_eq!(session.last_stop(), None);

    assert_eq!(resume(&session, Input::resume()).await.tools_run(), ["save"]);

    let [look, note, save] = results(&session).try_into().unwrap();
    assert_eq!([look, save], ["look done", "save done"]);
    assert!(note.starts_with("Outcome unknown"), "{note}");
}

#[tokio::test]
async fn an_idempotent_call_runs_again_with_the_same_key() {
    let before = Shop::new();
    let session = crashed_after(r#""tool":"save""#, &before, ["look", "save", "note"]).await;

    assert_eq!(resume(&session, Input::resume()).await.effects(), before.effects()[1..]);
    assert_ne!(before.effects()[1].key, before.effects()[2].key);
}

#[tokio::test]
async fn a_new_prompt_closes_what_a_crash_left_open() {
    let session = crashed_after(r#""tool":"save""#, &Shop::new(), ["look", "save", "note"]).await;

    assert_eq!(resume(&session, "Never mind".into()).await.effects(), []);

    let [_, save, note] = results(&session).try_into().unwrap();
    assert!(save.starts_with("Outcome unknown") && note.starts_with("Not run"), "{save} {note}");
}

struct StopAfterNote;

impl Hook for StopAfterNote {
    async fn on_post_tool(&self, seen: PostTool<'_>) -> HookResult<AfterTool> {
        let after = AfterTool::default();
        Ok(if seen.call.name == "note" { after.end_run("noted") } else { after })
    }
}

#[tokio::test]
async fn a_crash_does_not_carry_a_run_past_its_stop() {
    let mode = ModeProfile::new("once").stop_when(|turn| turn.calls.len() == 2);
    let shop = Shop::new();
    let model = FauxAdapter::new(plan([calls(["save", "note"])]));
    let agent = || builder(model.clone(), shop.folder());
    for agent in [agent().hook(StopAfterNote), agent().mode(mode).initial_mode("once")] {
        let (agent, whole) = (agent.build().unwrap(), Session::new());
        let stop = agent.run(&whole, "Go").await.stop;
        assert!(matches!(stop, RunStop::HookStop { .. } | RunStop::ModeStop { .. }));
        let text = whole.export().await.unwrap();
        let crashed = || Session::import(text.trim_end().rsplit_once('\n').unwrap().0).unwrap();

        let (session, requests) = (crashed(), model.request_count());
        assert_eq!(agent.run(&session, Input::resume()).await.stop, stop);
        assert_eq!(model.request_count(), requests);

        // The stop is spent once a run has ended with it, or the user has spoken.
        assert_eq!(agent.run(&session, Input::resume()).await.stop, RunStop::Completed);
        assert_eq!(agent.run(&crashed(), "Go on").await.stop, RunStop::Completed);
    }
}

#[tokio::test]
async fn a_request_that_a_crash_cut_off_makes_the_usage_unknown() {
    for (word, is_lost) in [(r#""requested""#, true), (r#""replied""#, false)] {
        let (shop, tools) = (Shop::new(), ["look", "save", "note"]);
        let session = crashed_after(word, &shop, tools).await;
        assert_eq!(session.usage().unknown, is_lost);

        shop.agent([calls(tools)]).run(&session, Input::resume()).await.answer().unwrap();

        assert_eq!(session.usage().unknown, is_lost);
    }
}
