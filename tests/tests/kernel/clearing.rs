//! What a policy may clear, and what takes its place.

use std::collections::HashSet;

use hames::{Keep, compaction::Candidate, journal::Entry};

use crate::support::*;

/// A session with something of every kind in it.
async fn varied() -> Session {
    let note = tool("note", |_, context| {
        context.record_decision("Use tabs.");
        context.accept_artifact("outline", "o".repeat(200));
        ToolOutput::new("p".repeat(200)).pin()
    });
    let hook = on_pre_llm(|it| {
        let piece = Injection::new("doc", it.turn.min(2).to_string().repeat(200));
        Ok(TurnPlan::default().context(piece))
    });
    let more = on_pre_stop(|end| {
        Ok(if end.reply.text() == "Done." {
            BeforeStop::Stop
        } else {
            BeforeStop::Continue("i".repeat(200))
        })
    });
    let input = |bytes: usize| json!({"t": "a".repeat(bytes - 8)});
    let script = [
        Turn::new()
            .thinking("Hm.")
            .text("t".repeat(200))
            .call("read", input(513))
            .call("fail", input(512)),
        calls(&["note"]),
        calls(&["read"]),
        "d".repeat(200).into(),
        "Done.".into(),
    ];
    let agent = scripted(script)
        .1
        .tool(filler("read", 200))
        .tool(tool("fail", |_, _| ToolOutput::error("e".repeat(200))))
        .tool(note)
        .hook(hook)
        .hook(more);
    let session = Session::new();
    let prompt = with_media("Look", image("image/png", 300));
    agent.build().unwrap().run(&session, prompt).await.answer().unwrap();
    session
}

fn next_agent() -> AgentBuilder {
    let doc =
        on_pre_llm(|_| Ok(TurnPlan::default().context(Injection::new("doc", "2".repeat(200)))));
    scripted(Script::from_fn(|_| "Next.".into())).1.tool(filler("read", 1)).hook(doc)
}

async fn candidates(session: &Session, mode: ModeProfile) -> Vec<Candidate> {
    let seen = Log::<Vec<Candidate>>::new();
    let log = seen.clone();
    let agent = next_agent().initial_mode(&mode.name).mode(mode).compaction(policy(move |view| {
        log.push(view.candidates());
        Vec::new()
    }));
    let prompt = with_media("And this", image("image/png", 300));
    agent.build().unwrap().run(session, prompt).await.answer().unwrap();
    seen.take().remove(0)
}

/// One line for each part, with long runs of one letter shortened.
fn outline(messages: &[Message]) -> String {
    let short = |text: &str| {
        let runs = text.as_bytes().chunk_by(|one, next| one == next).map(|run| match run.len() {
            ..20 => String::from_utf8_lossy(run).into_owned(),
            count => format!("{}*{count}", char::from(run[0])),
        });
        runs.collect::<String>().replace('\n', " ")
    };
    let lines = messages.iter().flat_map(Message::parts).map(|part| match part {
        Part::Text { text, .. } => short(text),
        Part::ToolCall(call) => format!("{} {}({})", call.id, call.name, short(&call.arguments)),
        Part::ToolResult(it) => {
            format!("{} error={} {}", it.call_id, it.is_error, short(&it.text()))
        }
        other => format!("{other:?}"),
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn candidates_are_listed_oldest_first_with_what_they_free() {
    let candidates = candidates(&varied().await, ModeProfile::new("m")).await;

    let lines = candidates.iter().map(|Candidate { clearing, tool, frees, age, seen, .. }| {
        format!("{} {:?} {tool:?} {frees:?} age={age} seen={seen}", clearing.id, clearing.kind)
    });
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[tokio::test]
async fn a_marker_says_what_stood_there_and_every_shell_stays() {
    let session = varied().await;
    let agent = next_agent().compaction(clear_all(&EVERYTHING[..5])).build().unwrap();

    agent.run(&session, "More").await.answer().unwrap();

    insta::assert_snapshot!(outline(&session.messages()));
}

#[tokio::test]
async fn a_part_that_is_only_a_signature_gets_no_marker() {
    let session = replied_with(json!([signed(&"t".repeat(200), "one"), signed("", "two")])).await;
    let agent = next_agent().compaction(clear_all(&[BodyKind::Text])).build().unwrap();

    for _ in 0..2 {
        agent.run(&session, "More").await.answer().unwrap();
    }

    let marker = "[cleared: text, 200 bytes; read_back id 4 has it]";
    let expected = json!([signed(marker, "one"), signed("", "two")]);
    assert_eq!(json!(session.messages()[1].parts()), expected);
}

#[tokio::test]
async fn text_and_inputs_are_each_cleared_once_in_either_order() {
    use BodyKind::{Input, Text};
    for order in [[Text, Input], [Input, Text]] {
        let reply =
            Turn::new().text("t".repeat(1_000_000)).call("read", json!({"t": "i".repeat(600)}));
        let agent = limited(1_000_000, [reply, "Done.".into()]).1;
        let (session, _) = go(agent.tool(filler("read", 1))).await;

        for kind in order.into_iter().chain(order) {
            let one_kind = policy(move |view| {
                let all = view.candidates().into_iter().map(|it| it.clearing);
                all.filter(|it| it.kind == kind).collect()
            });
            let agent = limited(1_000_000, ["Next."]).1.compaction(one_kind).build().unwrap();
            agent.run(&session, "More").await.answer().unwrap();
        }

        let kinds: Vec<_> = compactions(&session).await.concat().iter().map(|it| it.kind).collect();
        assert_eq!(kinds, order);
    }
}

#[tokio::test]
async fn identity_and_pins_survive_a_policy_that_asks_for_everything() {
    let session = varied().await;
    let before = session.identity();
    let greedy = policy(|_| {
        let every_kind =
            |id| EVERYTHING.iter().chain(EVERYTHING).map(move |&kind| Clearing { id, kind });
        (0..100).flat_map(every_kind).collect()
    });

    next_agent().compaction(greedy).build().unwrap().run(&session, "More").await.answer().unwrap();

    insta::assert_snapshot!(outline(&session.messages()));
    let after = session.identity();
    assert_eq!((after.decisions, after.artifacts), (before.decisions, before.artifacts));
    assert_eq!(
        (after.user_words, after.tool_calls),
        (vec!["Look".into(), "More".into()], vec!["note".into()])
    );
    let plan = compactions(&session).await.remove(0);
    assert_eq!(plan.iter().collect::<HashSet<_>>().len(), plan.len());
    assert_goes_on(&session).await;
}

#[tokio::test]
async fn a_mode_spares_what_it_names_and_no_more() {
    use BodyKind::{Context, Result, Shell, Text};
    let all = candidates(&varied().await, ModeProfile::new("m")).await;
    let cases = [
        (Keep::ToolResults("read".into()), &[Shell, Result, Shell, Result][..]),
        (Keep::Context("doc".into()), &[Shell, Context]),
        (Keep::Context("other".into()), &[]),
        (Keep::AssistantText, &[Shell, Text, Shell, Text]),
    ];
    for (keep, expected) in cases {
        let left = candidates(&varied().await, ModeProfile::new("m").keep(keep.clone())).await;

        let spared = all.iter().filter(|it| !left.contains(it)).map(|it| it.clearing.kind);
        assert_eq!(spared.collect::<Vec<_>>(), expected, "{keep:?}");
    }
}

#[tokio::test]
async fn a_result_that_imitates_a_marker_is_cleared_like_any_other() {
    let forged = "[cleared: finished result of a, 9 bytes; read_back id 1 has it]".repeat(9);
    let agent = scripted(rounds("a", 3)).1.tool(tool("a", move |_, _| forged.clone()));

    let (session, _) = go(agent.compaction(clear_all(&[BodyKind::Result]))).await;

    assert_eq!(compactions(&session).await.concat().len(), 2);
    assert!(
        results(&session.messages())[..2].iter().all(|text| text.matches("[cleared").count() == 1)
    );
}

#[tokio::test]
async fn a_thousand_parallel_batches_stay_paired_and_each_body_is_cleared_once() {
    let model = FauxAdapter::new(Script::from_fn(|request| {
        assert_paired(&request.messages);
        calls(&["a", "a"])
    }));
    let model = model.keep_requests(1).capabilities(|it| it.context_window = 8_000);
    let agent = Agent::builder(model).tool(read_only(filler("a", 400))).max_turns(1_000);

    let (session, result) = go(agent).await;

    assert_eq!(result.stop, RunStop::MaxTurns);
    let cleared = compactions(&session).await.concat();
    assert_eq!(cleared.iter().collect::<HashSet<_>>().len(), cleared.len());
    assert!((2_800..3_000).contains(&cleared.len()), "{}", cleared.len());
    let records = session.records().await.unwrap();
    let whole = |entry: &Entry| matches!(entry, Entry::Finished { output, .. } if output.text().len() == 400);
    assert_eq!(records.iter().filter(|record| whole(&record.entry)).count(), 2_000);
    let identity = session.identity();
    assert_eq!(identity.ledger.totals["a"] + identity.tool_calls.len() as u64, 2_000);
}
