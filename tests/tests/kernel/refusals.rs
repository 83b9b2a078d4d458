//! A refused prompt is handed back. The kernel never guesses which of the user's words a provider disliked.

use crate::support::*;

fn refusal() -> Turn {
    Turn::new().error(ErrorKind::InvalidRequest, "no")
}

#[tokio::test]
async fn unrelated_refusals_hand_each_prompt_back_and_leave_no_marker() {
    let (model, agent) = scripted([refusal(), refusal(), "Done.".into()]);
    let (agent, session) = (agent.build().unwrap(), Session::new());

    for prompt in ["Never delete anything.", "Tidy up."] {
        let result = agent.run(&session, prompt).await;
        assert!(result.stop.is_failure());
        assert_eq!((result.undelivered, session.messages()), (vec![prompt.into()], vec![]));
    }
    agent.run(&session, "Hello").await.answer().unwrap();

    assert_eq!(model.last_request().unwrap().messages, ["Hello".into()]);
    assert!(!session.export().await.unwrap().contains("suspected"));
}

#[tokio::test]
async fn all_that_the_user_said_since_the_last_reply_is_handed_back_and_nothing_before() {
    let down = Turn::new().error(ErrorKind::Auth, "no");
    let agent = scripted(["Hi.".into(), down, refusal()]).1.build().unwrap();
    let session = Session::new();
    agent.run(&session, "Hello").await.answer().unwrap();
    assert_eq!(agent.run(&session, "First").await.undelivered, []);

    let run = agent.run(&session, "Second");
    run.handle().steer("Third").unwrap();

    assert_eq!(run.await.undelivered, ["First".into(), "Second".into(), "Third".into()]);
    assert_eq!(agent.run(&session, Input::resume()).await.answer(), Ok("Hi.".into()));
    assert_eq!(said(&assert_goes_on(&session).await), ["Hello", "Once more"]);
}

#[tokio::test]
async fn a_tools_media_gives_way_once_and_a_further_refusal_ends_the_run() {
    let shot = tool("shot", |_, _| ToolOutput::new("A cat.").with_media(image("image/png", 9)));
    let (model, agent) = scripted([calls(&["shot"]), refusal(), refusal()]);

    let (session, result) = go(agent.tool(shot)).await;

    assert_eq!(
        (result.stop.is_failure(), result.undelivered, model.request_count()),
        (true, vec![], 3)
    );
    assert!(results(&session.messages())[0].starts_with("A cat.\n[cleared: image/png"));
    assert_eq!(said(&session.messages())[0], "Go");
}

#[tokio::test]
async fn an_approval_that_comes_after_its_call_was_closed_is_a_failure() {
    let agent = scripted([calls(&["pay"]), "Not paying, then.".into()]).1;
    let agent = agent.tool(needing(Permission::Ask, filler("pay", 1))).build().unwrap();
    let session = Session::new();
    let call = agent.run(&session, "Pay").await.pending[0].call.id;
    agent.run(&session, "Never mind").await.answer().unwrap();
    let records = session.record_count();

    for late in [
        Input::resume().approve(call),
        Input::resume().deny(call, "no"),
        Input::resume().deliver(call, "x"),
    ] {
        let result = agent.run(&session, late).await;

        assert_eq!(result.answer(), Err(RunStop::NotPending));
        assert_eq!((result.reply, result.unused_answers), (None, vec![call]));
    }
    assert_eq!(session.record_count(), records);
}
