//! When the default policy compacts, and how far.

use hames::CompactPolicy;

use crate::support::*;

/// The size of the last request that `agent` sends for `prompt`, and the limit, as its policy sees them.
async fn view(agent: AgentBuilder, session: &Session, prompt: Message) -> (Size, Size) {
    let seen = Log::<(Size, Size)>::new();
    let log = seen.clone();
    let agent = agent.compaction(policy(move |view| {
        log.push((view.size, view.limit));
        Vec::new()
    }));
    agent.build().unwrap().run(session, prompt).await.answer().unwrap();
    seen.take().pop().unwrap()
}

/// Ten rounds with results of 1,000 tokens, which make the next request exactly 12,000 tokens.
async fn full() -> Session {
    let (session, _) = go(scripted(rounds("a", 10)).1.tool(filler("a", 4_000))).await;
    let probe = session.fork(session.record_count()).await.unwrap();
    let (size, _) = view(scripted(["Next."]).1, &probe, "More".into()).await;
    let tag = "<decision>\n\n</decision>".len() + 16;
    let padding = "d".repeat((12_000 - size.tokens as usize) * 4 - tag);
    session.edit(|notes| notes.record_decision(padding)).await.unwrap();
    session
}

/// How many results and shells `policy` takes from the [`full`] session, under this limit.
async fn taken(limit: u64, policy: MicroCompactPolicy) -> (usize, usize) {
    let session = full().await;
    let agent = limited(limit, ["Next."]).1.compaction(policy).build().unwrap();
    agent.run(&session, "More").await.answer().unwrap();

    let cleared: Vec<_> = results(&session.messages()).iter().map(|it| is_cleared(it)).collect();
    assert!(cleared.is_sorted_by(|older, newer| older >= newer), "the oldest go first");
    let plan = compactions(&session).await.concat();
    let count = |kind| plan.iter().filter(|it| it.kind == kind).count();
    (count(BodyKind::Result), count(BodyKind::Shell))
}

fn marks(high: f64, low: f64, keep_recent: usize) -> MicroCompactPolicy {
    MicroCompactPolicy { high, low, keep_recent, ..Default::default() }
}

#[tokio::test]
async fn nothing_is_cleared_until_the_high_mark_is_passed() {
    assert_eq!(taken(24_000, marks(0.5, 0.375, 0)).await, (0, 0));
    assert_eq!(taken(23_998, marks(0.5, 0.375, 0)).await, (4, 0));
    assert_eq!(taken(14_117, MicroCompactPolicy::default()).await, (0, 0));
    assert_eq!(taken(14_116, MicroCompactPolicy::default()).await, (6, 0));
}

#[tokio::test]
async fn clearing_stops_at_the_low_mark() {
    assert_eq!(taken(20_000, marks(0.5, 0.46, 0)).await, (3, 0));
    assert_eq!(taken(20_000, marks(0.5, 0.25, 0)).await, (8, 0));
}

#[tokio::test]
async fn recent_results_are_spared_and_shells_fold_only_after_all_old_bodies() {
    assert_eq!(taken(20_000, marks(0.5, 0.0, 4)).await, (6, 6));
    assert_eq!(taken(20_000, marks(0.5, 0.0, 7)).await, (3, 3));
}

#[tokio::test]
async fn recent_results_go_only_when_the_request_would_not_fit_and_only_down_to_the_high_mark() {
    assert_eq!(taken(12_000, marks(0.75, 0.25, 99)).await, (0, 0));
    assert_eq!(taken(11_999, marks(0.75, 0.25, 99)).await, (4, 0));
}

#[tokio::test]
async fn a_gain_of_less_than_a_quarter_of_the_gap_is_not_worth_the_cache() {
    // One result and its shell are old, and they free about 1,000 tokens.
    assert_eq!(taken(20_000, marks(0.55, 0.34, 9)).await, (0, 0));
    assert_eq!(taken(20_000, marks(0.55, 0.36, 9)).await, (1, 1));
    assert_eq!(taken(11_999, marks(1.0, 0.0, 9)).await, (1, 1));
}

#[tokio::test]
async fn every_turn_clears_old_results_whatever_the_size() {
    let policy = MicroCompactPolicy { every_turn: true, keep_recent: 3, ..Default::default() };

    assert_eq!(taken(100_000, policy).await, (7, 0));
}

#[tokio::test]
async fn bodies_go_in_order_of_kind_and_the_users_messages_go_last() {
    use BodyKind::{Context, Input, Media, Result, Shell, Tail, Text};
    let hook = || {
        on_pre_llm(|it| {
            Ok(TurnPlan::default()
                .context(Injection::new("doc", it.turn.min(2).to_string().repeat(400))))
        })
    };
    let first = Turn::new().text("t".repeat(400)).call("a", json!({"t": "i".repeat(600)}));
    let agent = scripted(["Hi.".into(), first, "Done.".into()])
        .1
        .tool(filler("a", 400))
        .hook(hook())
        .build()
        .unwrap();
    let session = Session::new();
    for prompt in ["Hello".into(), with_media(&"p".repeat(2_000), image("image/png", 9))] {
        agent.run(&session, prompt).await.answer().unwrap();
    }
    let agent = limited(4_000, ["Next."]).1.hook(hook()).compaction(marks(0.1, 0.0, 0));

    agent.build().unwrap().run(&session, "More").await.answer().unwrap();

    let mut kinds: Vec<_> = compactions(&session).await.concat().iter().map(|it| it.kind).collect();
    kinds.dedup();
    assert_eq!(kinds, [Context, Result, Input, Media, Tail(256), Text, Shell, BodyKind::Message]);
}

#[tokio::test]
async fn old_images_give_way_when_bytes_or_their_count_run_out_before_tokens() {
    for (max_request_bytes, max_images) in [(1_000_000, 100), (u64::MAX, 10)] {
        let model = FauxAdapter::new(rounds("shot", 30)).capabilities(|it| {
            (it.context_window, it.max_request_bytes, it.max_images) =
                (1_000_000, max_request_bytes, max_images);
        });
        let shot = image("image/png", 75_000);
        let agent = Agent::builder(model.clone()).tool(tool("shot", move |_, _| shot.clone()));

        go(agent).await.1.answer().unwrap();

        let images = |request: &Request| {
            results(&request.messages).iter().filter(|it| it.is_empty()).count()
        };
        let most = model.requests().iter().map(images).max();
        assert_eq!(most, Some(if max_images == 10 { 9 } else { 8 }));
    }
}

#[tokio::test]
async fn size_is_four_bytes_a_token_and_the_limit_leaves_room_for_the_reply() {
    let prompt = || with_media("Hello", image("image/png", 30));
    let agent = |max_output_tokens| {
        let agent = scripted(["Done."]).1.instructions("Be brief.").tool(filler("a", 1));
        agent.settings(Settings { max_output_tokens, ..Settings::default() })
    };
    for (reply, tokens) in [(None, 27_904), (Some(1_000), 31_000), (Some(9_000), 24_000)] {
        let (size, limit) = view(agent(reply), &Session::new(), prompt()).await;

        assert_eq!(size, Size { tokens: 13 + 4 + 2 + 1_000, bytes: 50 + 16 + 5 + 40, images: 1 });
        assert_eq!(limit, Size { tokens, bytes: 20_000_000, images: 100 });
    }
}

#[tokio::test]
async fn a_signature_counts_as_bytes_but_not_as_tokens() {
    let session = replied_with(json!([signed("Hi", &"s".repeat(400))])).await;

    let (size, _) = view(scripted(["Hi"]).1, &session, "Go".into()).await;

    assert_eq!(size, Size { tokens: 3 * 5, bytes: 3 * 18 + 400, images: 0 });
}

#[tokio::test]
async fn a_higher_count_from_the_provider_is_believed_and_a_lower_one_is_not() {
    for (reported, expected) in [(1, 15), (5_000, 5_010)] {
        let (session, _) = go(scripted([Turn::from("Hi").usage(Usage::new(reported, 1))]).1).await;

        assert_eq!(view(scripted(["Hi"]).1, &session, "Go".into()).await.0.tokens, expected);
    }
}

#[tokio::test]
async fn the_providers_surplus_shrinks_with_the_context() {
    let sizes = Log::<(u64, u64)>::new();
    let log = sizes.clone();
    let hook = on_post_compact(move |it| {
        log.push((it.before.tokens, it.after.tokens));
        Ok(())
    });
    // The estimates are 1,004 for the first reply, and 5 for each of the four other messages.
    let turns =
        [Turn::from("t".repeat(4_000)), Turn::from("Hi").usage(Usage::new(1_014 + 1_024, 1))];
    let (agent, session) = (scripted(turns).1.build().unwrap(), Session::new());
    for _ in 0..2 {
        agent.run(&session, "Go").await.answer().unwrap();
    }
    let agent = scripted(["Hi"]).1.compaction(clear_all(&[BodyKind::Text])).hook(hook);

    agent.build().unwrap().run(&session, "Go").await.answer().unwrap();

    let marker = session.messages()[1].text().len().div_ceil(4) as u64;
    assert_eq!(sizes.take(), [(2 * 1_024, 2 * (24 + marker))]);
}

#[test]
fn a_policy_that_only_plans_cuts_results_like_the_default() {
    struct Idle;
    impl CompactPolicy for Idle {
        fn plan(&self, _: &hames::compaction::ContextView<'_>) -> Vec<Clearing> {
            Vec::new()
        }
    }

    assert_eq!(Idle.result_limit(Size { tokens: 1_000, bytes: 9_000, images: 0 }), 1_000);
    assert_eq!(Idle.result_limit(Size { tokens: 1_000, bytes: 400, images: 0 }), 100);
}

#[tokio::test]
async fn a_result_that_fits_is_sent_whole_at_least_once() {
    let policy = MicroCompactPolicy { every_turn: true, keep_recent: 0, ..Default::default() };

    let (session, _) =
        go(scripted(rounds("a", 2)).1.tool(filler("a", 400)).compaction(policy)).await;

    let cleared: Vec<_> = results(&session.messages()).iter().map(|it| is_cleared(it)).collect();
    assert_eq!(cleared, [true, false]);
}

#[tokio::test]
async fn the_size_of_each_request_is_announced() {
    let agent = scripted(rounds("a", 1)).1.tool(filler("a", 400)).build().unwrap();

    let (events, _) = watch(agent.run(&Session::new(), "Go")).await;

    let sizes = events.iter().filter_map(|event| match event {
        RunEvent::ContextAssembled { size, .. } => Some((size.tokens, size.bytes)),
        _ => None,
    });
    assert_eq!(sizes.collect::<Vec<_>>(), [(16, 59), (16 + 9 + 104, 59 + 35 + 416)]);
}
