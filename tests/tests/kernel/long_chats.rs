//! However long a conversation gets, the model sees its start and its newest exchange, and can find the rest.

use std::time::Duration;

use hames_eval::prompt_tokens;

use crate::support::*;

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

fn numbering() -> Script {
    let replies = std::sync::atomic::AtomicUsize::new(0);
    Script::from_fn(move |_| {
        format!("Reply {}.", replies.fetch_add(1, std::sync::atomic::Ordering::SeqCst)).into()
    })
}

#[tokio::test]
async fn every_request_has_the_first_prompt_the_previous_reply_and_the_newest_prompt() {
    for (turns, bytes) in [(1_800, 10), (150, 2_000), (30, 20_000), (4, 1_000_000)] {
        let model = FauxAdapter::new(numbering())
            .keep_requests(1)
            .capabilities(|it| it.context_window = 4_096);
        let (agent, session) = (Agent::builder(model.clone()).build().unwrap(), Session::new());

        for turn in 0..turns {
            let prompt = format!("Prompt {turn}: {}", "p".repeat(bytes));
            agent.run(&session, prompt).await.answer().unwrap();

            let sent = texts(&model.last_request().unwrap().messages);
            assert!(
                sent[0].starts_with("Prompt 0: ")
                    && sent.last().unwrap().starts_with(&format!("Prompt {turn}: "))
            );
            assert!(
                turn == 0 || sent.contains(&format!("Reply {}.", turn - 1)),
                "{bytes} at {turn}"
            );
        }
    }
}

#[tokio::test]
async fn a_paste_that_fits_is_sent_whole_and_one_that_does_not_is_cut_and_can_be_read_on() {
    for (bytes, shown) in [(12_000, 12_000), (100_000, 4_000)] {
        let (model, agent) = limited(4_000, ["Done."]);
        let paste = "p".repeat(bytes);

        agent.build().unwrap().run(&Session::new(), &paste).await.answer().unwrap();

        let marker = format!(
            "\n[cut: {shown} of {bytes} bytes shown; read_back id 2 offset {shown} has the rest]"
        );
        let expected = if shown == bytes { paste } else { "p".repeat(shown) + &marker };
        assert_eq!(texts(&model.last_request().unwrap().messages), [expected]);
    }
}

#[tokio::test]
async fn the_users_short_messages_leave_last_of_all() {
    let (session, agent) = (
        Session::new(),
        limited(4_000, Script::from_fn(|_| "r".repeat(400).into())).1.build().unwrap(),
    );

    for turn in 0..60 {
        agent.run(&session, format!("Note {turn}")).await.answer().unwrap();
    }

    assert!(compactions(&session).await.len() > 1);
    assert_eq!(session.identity().user_words.len(), 60);
}

#[tokio::test]
async fn a_result_is_seen_before_it_is_cleared_also_near_the_limit_and_in_dense_text() {
    for tokens_a_byte in [0.25, 1.0] {
        let (log, session) = (Log::<()>::new(), Session::new());
        session
            .edit(|notes| notes.record_decision("d".repeat((3_300.0 / tokens_a_byte) as usize)))
            .await
            .unwrap();
        let script = Script::from_fn(move |request| {
            let tokens = (prompt_tokens(request) as f64 * 4.0 * tokens_a_byte) as u64;
            let last = request.messages.last().unwrap().tool_results().next().map(|it| it.text());
            match last {
                _ if tokens > 6_100 => {
                    return Turn::new().error(ErrorKind::ContextOverflow, "too long");
                }
                Some(result) if result.starts_with("found") => "Done.".into(),
                _ => calls(&["a"]),
            }
            .usage(Usage::new(tokens, 1))
        });
        let runs = log.clone();
        let look = tool("a", move |_, _| {
            runs.push(());
            format!("found {}", "x".repeat(12_000))
        });
        let agent = limited(if tokens_a_byte < 1.0 { 4_000 } else { 6_000 }, script)
            .1
            .tool(look)
            .build()
            .unwrap();

        for _ in 0..5 {
            assert_eq!(
                agent.run(&session, "Look").await.answer(),
                Ok("Done.".into()),
                "{tokens_a_byte}"
            );
            assert_eq!(log.take().len(), 1);
        }
    }
}

#[tokio::test]
async fn a_reply_with_more_calls_than_the_window_holds_blocks_nothing() {
    let log = Log::new();
    let (model, agent) = limited(4_000, [calls(&["a"; 1_200]), "Done.".into(), "Again.".into()]);
    let (agent, session) =
        (agent.tool(read_only(logged("a", &log))).build().unwrap(), Session::new());

    assert_eq!(agent.run(&session, "Go").await.answer(), Ok("Done.".into()));
    assert_eq!(agent.run(&session, "More").await.answer(), Ok("Again.".into()));

    assert!(texts(&model.requests()[1].messages)[1].contains("Calls in all: a x1200"));
    assert_eq!(log.take().len(), 1_200);
}

#[tokio::test]
async fn a_query_finds_what_left_the_view_by_its_rarest_words() {
    let script =
        Script::from_fn(|request| match request.messages.last().unwrap().text().as_str() {
            "What is the name of my cat?" => {
                Turn::new().call(READ_BACK, json!({"query": "the NAME of my cat"}))
            }
            _ => "The name of the game is patience.".into(),
        });
    let (agent, session) = (limited(1_000, script).1.build().unwrap(), Session::new());
    for turn in 0..120 {
        let prompt = if turn == 5 {
            "My cat is called Björk.".into()
        } else {
            format!("Tell me of my day {turn}.")
        };
        agent.run(&session, prompt).await.answer().unwrap();
    }
    assert!(!texts(&session.messages()).concat().contains("Björk"));

    agent.run(&session, "What is the name of my cat?").await.answer().unwrap();

    let found = results(&session.messages()).pop().unwrap();
    assert!(
        found.lines().next().unwrap().ends_with("offset 0] My cat is called Björk."),
        "{found}"
    );
}

#[tokio::test(start_paused = true)]
async fn text_that_was_watched_before_an_abort_a_crash_or_a_failure_comes_before_the_next_prompt() {
    for ending in ["abort", "crash", "failure"] {
        let started = Turn::new().text("Step 1: unplug it.");
        let turn = if ending == "failure" {
            started.error(ErrorKind::Transport, "cut")
        } else {
            started.stall()
        };
        let mut session = Session::new();
        let run = scripted([turn]).1.build().unwrap().run(&session, "Help");
        let (handle, run) = (run.handle(), run.detach());
        tokio::time::sleep(Duration::from_secs(2)).await;
        if ending == "crash" {
            session = Session::import(&session.export().await.unwrap()).unwrap();
        }
        handle.abort();
        assert_ne!(run.await.unwrap().stop, RunStop::Completed);
        let resumed = session.fork(session.record_count()).await.unwrap();

        let sent = assert_goes_on(&session).await;

        assert_eq!(
            sent,
            [
                "Help".into(),
                Message::assistant("Step 1: unplug it.\n[interrupted]"),
                "Once more".into()
            ]
        );
        // With nothing new from the user, the request is only sent again.
        let (model, agent) = scripted(["Done."]);
        agent.build().unwrap().run(&resumed, Input::resume()).await.answer().unwrap();
        assert_eq!(model.last_request().unwrap().messages, ["Help".into()]);
    }
}

#[tokio::test]
async fn a_condensed_range_is_one_edit_that_spares_the_identity_and_keeps_the_originals() {
    let (session, agent) = (Session::new(), scripted(numbering()).1.build().unwrap());
    for prompt in ["One", "Two", "Three", "Four"] {
        agent.run(&session, prompt).await.answer().unwrap();
        session
            .edit(|notes| (prompt == "Two").then(|| notes.record_decision("Tea.")))
            .await
            .unwrap();
    }
    let records = session.record_count();

    session.edit(|notes| notes.condense(.., "They counted.")).await.unwrap().unwrap();

    let mut seen = texts(&session.messages());
    assert!(seen.remove(3).starts_with("<ledger>"));
    let kept = [
        "One",
        "<decision>\nTea.\n</decision>",
        "<summary>\nThey counted.\n</summary>",
        "Reply 2.",
        "Four",
        "Reply 3.",
    ];
    assert_eq!((seen, session.record_count()), (kept.map(String::from).to_vec(), records + 1));
    assert_eq!(session.conversation(None, 99).await.unwrap().len(), 8);
    assert!(session.edit(|notes| notes.condense(..3, "Again.")).await.unwrap().is_err());
    assert_goes_on(&session).await;
}
