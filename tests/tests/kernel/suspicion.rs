//! What is cleared because a provider refused a request stays cleared only if the model then replies.

use hames_eval::{Checks, RecordedRun};

use crate::support::*;

/// An agent whose every request fails, whatever is in it.
fn refusing(kind: ErrorKind) -> Agent {
    scripted(Script::from_fn(move |_| Turn::new().error(kind, "bad setting"))).1.build().unwrap()
}

fn first_prompt() -> Message {
    with_media(&"First. ".repeat(100), image("image/png", 900))
}

/// Runs an agent that works, checks the whole journal, and returns the run.
async fn mended(session: &Session, input: impl Into<Input>) -> RecordedRun {
    let agent = scripted(["Done."]).1.build().unwrap();
    let run = RecordedRun::capture(&agent, session, input).await.unwrap();
    run.assert(&Checks::invariants());
    assert_eq!(run.result.stop, RunStop::Completed);
    run
}

#[tokio::test]
async fn a_bad_setting_costs_the_session_nothing() {
    for kind in [ErrorKind::InvalidRequest, ErrorKind::ContextOverflow] {
        let (session, _) = go(scripted(rounds("a", 8)).1.tool(filler("a", 400))).await;
        let mut whole = session.messages();

        for prompt in [first_prompt(), "Second".into(), "Third".into()] {
            whole.push(prompt.clone());
            assert!(refusing(kind).run(&session, prompt).await.stop.is_failure());
            assert_eq!(session.messages(), whole, "{kind:?}");
        }

        assert_ne!(compactions(&session).await.len(), 0);
        let run = mended(&session, Input::resume()).await;
        assert_eq!(run.requests[0].messages.to_vec(), whole);
        assert_eq!(offered(&run.requests[0]), NOTHING);
        assert_goes_on(&session).await;
    }
}

#[tokio::test]
async fn a_tools_image_comes_back_and_the_note_goes_if_the_retry_fails_for_any_reason() {
    let output = ToolOutput::new("A cat.").with_media(image("image/png", 9));
    for kind in [ErrorKind::InvalidRequest, ErrorKind::Auth] {
        let [refusal, retry] =
            [ErrorKind::InvalidRequest, kind].map(|it| Turn::new().error(it, "no"));
        let (model, agent) = scripted([calls(&["shot"]), refusal, retry]);
        let output = output.clone();
        let note = on_post_compact(|it| {
            it.run.record_decision("Use tea.");
            Ok(())
        });

        let (session, _) =
            go(agent.tool(tool("shot", move |_, _| output.clone())).hook(note)).await;

        let mut whole = model.requests()[1].messages.to_vec();
        whole.push("<decision>\nUse tea.\n</decision>".into());
        assert_eq!(session.messages(), whole);
    }
}

/// A session whose second prompt was refused, before and after the first had given way.
async fn refused_twice() -> Session {
    let (agent, session) = (refusing(ErrorKind::InvalidRequest), Session::new());
    for prompt in [first_prompt(), "Second".into()] {
        assert!(agent.run(&session, prompt).await.stop.is_failure());
    }
    session
}

#[tokio::test]
async fn a_crash_during_the_retry_costs_nothing_and_undoes_no_clearing_by_hand() {
    let journal = refused_twice().await.export().await.unwrap();
    let lines: Vec<_> = journal.lines().collect();
    let second = lines.iter().position(|line| line.contains("Second")).unwrap();

    for len in second + 1..=lines.len() {
        let crashed = || Session::import(&lines[..len].join("\n")).unwrap();
        let run = mended(&crashed(), Input::resume()).await;
        assert_eq!(run.requests[0].messages.to_vec(), [first_prompt(), "Second".into()]);

        let session = crashed();
        assert_eq!(session.clear_where(|text| text.contains("First")).await.unwrap(), 1);
        assert!(is_cleared(
            &mended(&session, Input::resume()).await.requests[0].messages[0].text()
        ));
    }
}

#[tokio::test]
async fn what_was_put_back_is_owed_again_and_is_in_the_timeline() {
    let mut run = mended(&refused_twice().await, Input::resume()).await;
    assert!(hames_eval::transcript(&run.journal).contains("restored"));

    run.requests[0].messages = vec!["Second".into()].into();

    let findings = hames_eval::Checker::check(&hames_eval::check::IdentityKept, &run);
    assert!(format!("{findings:?}").contains("lost the user's words"), "{findings:?}");
}

#[tokio::test]
async fn a_decision_that_is_cleared_by_hand_after_a_crash_is_not_owed() {
    let session = Session::new();
    session.edit(|notes| notes.record_decision("Use poison.")).await.unwrap();
    _ = refusing(ErrorKind::Auth).run(&session, "Go").await;
    let journal = session.export().await.unwrap();
    let crashed = Session::import(journal.trim_end().rsplit_once('\n').unwrap().0).unwrap();

    assert_eq!(crashed.clear_where(|text| text.contains("poison")).await.unwrap(), 1);

    assert!(is_cleared(&mended(&crashed, Input::resume()).await.requests[0].messages[0].text()));
}
