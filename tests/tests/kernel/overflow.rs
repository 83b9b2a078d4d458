//! A request that is too large, or that holds media or text which the provider refuses, never blocks the session.

use hames_eval::prompt_tokens;

use crate::support::*;

fn overflow() -> Turn {
    Turn::new().error(ErrorKind::ContextOverflow, "too long")
}

fn is_overflow(result: &RunResult) -> bool {
    matches!(result.stop, RunStop::Overflow { .. })
}

async fn worked(results: usize) -> Session {
    go(scripted(rounds("a", results)).1.tool(filler("a", 4_000))).await.0
}

#[tokio::test]
async fn each_overflow_clears_deeper_recent_results_included() {
    let session = worked(16).await;
    let (model, agent) = scripted([overflow(), overflow(), "Done.".into()]);

    let result = agent.build().unwrap().run(&session, "More").await;

    assert_eq!((result.answer(), result.turns), (Ok("Done.".into()), 1));
    let whole =
        |request: &Request| results(&request.messages).iter().filter(|it| !is_cleared(it)).count();
    assert_eq!(model.requests().iter().map(whole).collect::<Vec<_>>(), [16, 7, 1]);
}

#[tokio::test]
async fn a_provider_that_keeps_refusing_is_tried_four_times() {
    let seen = Log::<u8>::new();
    let log = seen.clone();
    let one_at_a_time = policy(move |view| {
        log.push(view.overflows);
        let results = view.candidates().into_iter().filter(|it| it.tool.is_some());
        results.take(view.overflows.min(1).into()).map(|it| it.clearing).collect()
    });
    let session = worked(8).await;
    let agent = scripted([(); 4].map(|()| overflow())).1.compaction(one_at_a_time);

    let result = agent.build().unwrap().run(&session, "More").await;

    assert!(is_overflow(&result));
    assert_eq!(seen.take(), [0, 1, 0, 2, 0, 3, 0]);
    assert_goes_on(&session).await;
}

#[tokio::test]
async fn a_second_overflow_also_sheds_bytes() {
    let padded = |request: &Request| {
        request.messages.iter().flat_map(Message::parts).any(|it| matches!(it, Part::Media(_)))
    };
    let script =
        Script::from_fn(move |request| if padded(request) { overflow() } else { "Done.".into() });
    // So much text that clearing it meets any target for tokens, and only bytes can cost the image.
    let (session, _) = go(limited(500_000, rounds("a", 16)).1.tool(filler("a", 40_000))).await;
    let first = limited(500_000, ["Seen."]).1.build().unwrap();
    first.run(&session, with_media("Look", image("image/png", 3_000_000))).await.answer().unwrap();
    let (model, agent) = limited(500_000, script);
    let agent = agent.compaction(MicroCompactPolicy { keep_recent: 0, ..Default::default() });

    agent.build().unwrap().run(&session, "More").await.answer().unwrap();

    assert_eq!(model.request_count(), 3);
}

#[tokio::test]
async fn a_window_smaller_than_the_model_claims_is_survived() {
    for dialect in Dialect::ALL {
        let server =
            FauxServer::builder(rounds("a", 20)).context_window(8_000).start().await.unwrap();
        let model = server.model_builder(dialect).capabilities(|it| it.context_window = 200_000);

        let (_, result) = go(Agent::builder(model.build().unwrap()).tool(filler("a", 4_000))).await;

        assert_eq!(result.stop, RunStop::Completed, "{dialect}");
        let refusals: Vec<_> = server.rejections().iter().map(|error| error.kind).collect();
        // The others state the window when they refuse.
        let is_silent = matches!(dialect, Dialect::OpenAiResponses | Dialect::Bedrock);
        assert_eq!(
            refusals,
            vec![ErrorKind::ContextOverflow; if is_silent { 3 } else { 1 }],
            "{dialect}"
        );
    }
}

#[tokio::test]
async fn a_pin_larger_than_the_window_is_a_typed_overflow_and_clears_nothing() {
    let pin = tool("pin", |_, _| ToolOutput::new("p".repeat(20_000)).pin());
    let agent = limited(4_000, [calls(&["a"]), calls(&["pin"])]).1.tool(filler("a", 400)).tool(pin);

    let (session, result) = go(agent).await;

    assert!(is_overflow(&result), "{result:?}");
    assert_eq!(results(&assert_goes_on(&session).await), ["x".repeat(400), "p".repeat(20_000)]);
}

#[tokio::test]
async fn what_cannot_be_cut_is_sent_up_to_exactly_the_window_and_past_that_the_prompt_is_handed_back()
 {
    for (bytes, requests) in [(4_380, 1), (4_381, 0)] {
        let (model, agent) = limited(1_000, Script::from(["Done."]).lenient());

        let (_, result) = go(agent.instructions("i".repeat(bytes))).await;

        assert_eq!((model.request_count(), is_overflow(&result)), (requests, requests == 0));
        assert_eq!(result.undelivered.len(), 1 - requests);
    }
}

#[tokio::test]
async fn a_prompt_that_is_cut_to_fit_costs_the_session_nothing_else() {
    let (session, agent) = (worked(3).await, scripted(["Read."]).1.build().unwrap());

    agent.run(&session, "p".repeat(200_000)).await.answer().unwrap();

    assert_eq!(results(&assert_goes_on(&session).await), vec!["x".repeat(4_000); 3]);
}

#[tokio::test]
async fn a_prompt_that_only_the_provider_finds_too_long_is_cut_until_it_is_taken() {
    let script =
        Script::from_fn(|it| if prompt_tokens(it) > 1_000 { overflow() } else { "Done.".into() });
    let (agent, session) = (scripted(script).1.build().unwrap(), Session::new());

    assert_eq!(agent.run(&session, "p".repeat(8_000)).await.answer(), Ok("Done.".into()));

    assert!(said(&session.messages())[0].contains("of 8000 bytes shown"));
}

#[tokio::test]
async fn a_skipped_compaction_that_was_needed_is_an_overflow() {
    let agent = limited(2_000, Script::new()).1.hook(on_pre_compact(|_| Ok(BeforeCompact::Skip)));

    assert!(is_overflow(&agent.build().unwrap().run(&worked(3).await, "More").await));
}

fn is_invalid(result: &RunResult) -> bool {
    matches!(&result.stop, RunStop::ModelError { error } if error.kind == ErrorKind::InvalidRequest)
}

#[tokio::test]
async fn a_users_refused_image_is_handed_back() {
    for dialect in Dialect::ALL {
        let server = FauxServer::start(["Seen.", "Done."]).await.unwrap();
        let (agent, session) =
            (Agent::builder(server.model(dialect).unwrap()).build().unwrap(), Session::new());
        let look = |media_type| agent.run(&session, with_media("Look", image(media_type, 9)));

        look("image/png").await.answer().unwrap();
        assert_eq!(
            look("image/bmp").await.undelivered,
            [with_media("Look", image("image/bmp", 9))]
        );
        look("image/jpeg").await.answer().unwrap();

        let sent = server.last_request().unwrap().messages;
        let media = sent.iter().flat_map(Message::parts).filter_map(|part| match part {
            Part::Media(media) => Some(media.media_type()),
            _ => None,
        });
        assert_eq!(media.collect::<Vec<_>>(), ["image/png", "image/jpeg"]);
    }
}

#[tokio::test]
async fn a_tools_refused_image_gives_way_at_once_and_the_model_is_told() {
    let refusal = Turn::new().error(ErrorKind::InvalidRequest, "Could not process image");
    let shot = tool("shot", |_, _| ToolOutput::new("A cat.").with_media(image("image/png", 9)));
    let (model, agent) = scripted([calls(&["shot", "a"]), refusal, "Done.".into()]);

    go(agent.tool(shot).tool(filler("a", 400))).await.1.answer().unwrap();

    let sent = model.last_request().unwrap().messages;
    assert!(results(&sent)[0].starts_with("A cat.\n[cleared: image/png, 12 bytes; "));
    assert_eq!(results(&sent)[1], "x".repeat(400));
    assert!(said(&sent)[1].contains("cleared after this error: Could not process image"));
}

#[tokio::test]
async fn a_refused_image_in_a_pin_or_an_artifact_gives_way_too() {
    let keep = tool("keep", |_, context| {
        context.accept_artifact("logo", with_media("v3", image("image/bmp", 9)));
        ToolOutput::from(image("image/bmp", 9)).pin()
    });
    let server = FauxServer::start(rounds("keep", 1)).await.unwrap();
    let agent =
        Agent::builder(server.model(Dialect::Anthropic).unwrap()).tool(keep).build().unwrap();
    let session = Session::new();

    assert_eq!(agent.run(&session, "Go").await.answer(), Ok("Done.".into()));
    assert_eq!(session.identity().artifacts[0].content, with_media("v3", image("image/bmp", 9)));
}

#[tokio::test]
async fn a_prompt_with_too_many_bytes_or_images_costs_the_session_nothing_else() {
    let cases = [
        (
            1,
            300_000,
            true,
            Some(
                "bytes cannot be cleared, and it takes 100000; if it takes more, set `max_request_bytes`",
            ),
        ),
        (
            3,
            9,
            true,
            Some(
                "about 3 images cannot be cleared, and it takes 2; if it takes more, set `max_images`",
            ),
        ),
        (2, 9, true, None),
        (3, 9, false, None),
    ];
    for (count, bytes, vision, complaint) in cases {
        let model = FauxAdapter::new(Script::from_fn(|_| "Done.".into())).capabilities(|it| {
            (it.max_request_bytes, it.max_images, it.vision) = (100_000, 2, vision);
        });
        let (agent, session) = (Agent::builder(model.clone()).build().unwrap(), worked(3).await);
        let prompt = Message::new(Role::User, vec![Part::Media(image("image/png", bytes)); count]);

        let stop = agent.run(&session, prompt).await.stop.to_string();
        agent.run(&session, "More").await.answer().unwrap();

        assert!(stop.contains(complaint.unwrap_or("completed")), "{stop}");
        assert_eq!(results(&model.last_request().unwrap().messages), vec!["x".repeat(4_000); 3]);
    }
}

/// A provider that refuses any request with the word `poison` in it.
fn squeamish() -> Script {
    Script::from_fn(|request: &Request| {
        let text = [said(&request.messages), results(&request.messages)].concat().concat();
        match text.contains("poison") {
            true => Turn::new().error(ErrorKind::InvalidRequest, "`poison` is not allowed"),
            false => "Done.".into(),
        }
    })
}

#[tokio::test]
async fn a_refused_result_gives_way_at_the_next_prompt() {
    let refusal = Turn::new().error(ErrorKind::InvalidRequest, "not allowed");
    let agent = scripted([calls(&["a"]), refusal]).1.tool(tool("a", |_, _| "poison"));
    let (session, result) = go(agent).await;
    assert!(is_invalid(&result));

    let result = scripted(squeamish()).1.build().unwrap().run(&session, "Go on").await;

    assert_eq!(result.answer(), Ok("Done.".into()));
    assert!(is_cleared(&results(&session.messages())[0]));
    assert_eq!(said(&session.messages()), ["Go", "Go on"]);
}

#[tokio::test]
async fn a_refused_instruction_gives_way_at_the_next_prompt() {
    let agent = || scripted(squeamish()).1;
    let more = on_pre_stop(|_| Ok(BeforeStop::Continue("poison".into())));
    let (session, result) = go(agent().hook(more)).await;
    assert!(is_invalid(&result));

    let result = agent().build().unwrap().run(&session, "Go on").await;

    assert_eq!(result.answer(), Ok("Done.".into()));
    let marker = "[cleared: context, 51 bytes; read_back id 5 has it]";
    assert_eq!(said(&session.messages()), ["Go", marker, "Go on"]);
}

#[tokio::test]
async fn refused_text_that_compaction_must_keep_can_be_cleared_by_hand() {
    let keep = tool("keep", |_, context| {
        context.record_decision("Use poison.");
        context.record_decision("Use tea.");
        context.accept_artifact("label", "poison");
        ToolOutput::new("poison").pin()
    });
    let context = on_pre_llm(|_| Ok(TurnPlan::default().context(Injection::new("a", "poison"))));
    let turns = [calls(&["keep"]).text("poison"), "Fine.".into()];
    let (session, _) = go(scripted(turns).1.tool(keep).hook(context)).await;
    let agent = scripted(squeamish()).1.build().unwrap();
    assert!(is_invalid(&agent.run(&session, "poison").await));
    let identity = session.identity();

    for count in [4, 0] {
        assert_eq!(session.clear_where(|text| text.contains("poison")).await.unwrap(), count);
    }

    assert_eq!(session.identity(), identity);
    let run = hames_eval::RecordedRun::capture(&agent, &session, "Go on").await.unwrap();
    run.assert(&hames_eval::Checks::invariants());
    assert_eq!(run.result.stop, RunStop::Completed);
    assert!(said(&assert_goes_on(&session).await).concat().contains("Use tea."));
}

#[tokio::test]
async fn nothing_is_cleared_by_hand_while_a_call_is_open() {
    let agent = scripted([calls(&["a"])]).1.tool(needing(Permission::Ask, filler("a", 1)));
    let (session, _) = go(agent).await;

    let refused = session.clear_where(|_| true).await;

    assert!(matches!(refused, Err(hames::session::SessionError::OpenCalls)));
    assert_eq!(said(&session.messages()), ["Go"]);
}

#[tokio::test]
async fn a_calls_arguments_and_a_prompt_can_be_cleared_by_hand() {
    let call = |text: &str| Turn::new().call("a", json!({ "text": text }));
    let agent = scripted([call("poison").text("Hm."), call("tea"), "Done.".into()]).1;
    let (agent, session) = (agent.tool(filler("a", 1)).build().unwrap(), Session::new());
    agent.run(&session, "Any poison?").await.answer().unwrap();

    assert_eq!(session.clear_where(|text| text.contains("poison")).await.unwrap(), 2);
    let records = session.record_count();
    assert_eq!(session.clear_where(|text| text.contains("cleared")).await.unwrap(), 0);
    assert_eq!(session.record_count(), records);

    let sent = assert_goes_on(&session).await;
    let inputs: Vec<_> =
        sent.iter().flat_map(Message::tool_calls).map(|it| &*it.arguments).collect();
    let marker = r#"{"cleared":"[cleared: input, 17 bytes; read_back id 5 has it]"}"#;
    assert_eq!(inputs, [marker, r#"{"text":"tea"}"#]);
    assert_eq!(sent[0].text(), "[cleared: user's message, 27 bytes; read_back id 2 has it]");
    assert_eq!(sent[1].text(), "Hm.");
    assert_eq!(session.clear_where(|text| text == "Hm.").await.unwrap(), 1);
}
