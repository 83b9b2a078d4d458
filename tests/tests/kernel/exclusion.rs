//! An unsafe call runs alone in the whole tree, and every gate is asked after the last wait.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use hames::{
    BackgroundAgents, Child, Pending,
    seams::surface::{Approver, Decision},
    sub_agent_tool,
};
use tokio::time::{Instant, sleep};

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

/// Denies `pay` once `frozen` is set.
fn freeze_guard(frozen: &Arc<AtomicBool>) -> impl Hook {
    let frozen = frozen.clone();
    on_pre_tool(move |it| match it.call.name == "pay" && frozen.load(SeqCst) {
        true => Ok(Verdict::Deny("frozen".into())),
        false => Ok(Verdict::Allow),
    })
}

#[tokio::test]
async fn a_hook_that_changes_its_mind_while_the_approver_decides_is_obeyed() {
    struct Slow(Arc<AtomicBool>);
    impl Approver for Slow {
        async fn approve(&self, _: &Pending, _: &RunContext) -> Result<Decision, BoxError> {
            self.0.store(true, SeqCst);
            Ok(Decision::Allow)
        }
    }
    let (frozen, log) = (Arc::default(), Log::new());
    let agent = scripted(rounds("pay", 1)).1.tool(needing(Permission::Ask, logged("pay", &log)));

    let (session, _) = go(agent.hook(freeze_guard(&frozen)).approver(Slow(frozen))).await;

    assert_eq!(log.take(), NOTHING);
    assert_eq!(results(&session.messages()), ["Not run: permission was denied. Reason: frozen"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_changes_its_mind_while_a_call_is_queued_is_obeyed() {
    let (frozen, log) = (Arc::<AtomicBool>::default(), Log::new());
    let guard = freeze_guard(&frozen);
    let freeze = slow_tool("freeze", move |_, _| {
        let frozen = frozen.clone();
        async move {
            sleep(SECOND).await;
            frozen.store(true, SeqCst);
            "ok".into()
        }
    });
    let agent = scripted([calls(&["freeze", "pay"]), "Done.".into()]).1.hook(guard);
    let agent = agent.tool(read_only(freeze)).tool(read_only(logged("pay", &log)));

    go(agent.limits(Limits { max_parallel_calls: 1, ..Limits::default() }))
        .await
        .1
        .answer()
        .unwrap();

    assert_eq!(log.take(), NOTHING);
}

/// Reads the balance, makes a nested call, and writes the balance plus one.
fn transfer(balance: &Arc<AtomicI64>) -> AnyTool {
    let balance = balance.clone();
    slow_tool("transfer", move |_, context| {
        let balance = balance.clone();
        async move {
            let before = balance.load(SeqCst);
            assert_eq!(context.call("audit", json!({})).await.text(), "audited");
            sleep(SECOND).await;
            balance.store(before + 1, SeqCst);
            "moved".into()
        }
    })
}

fn audit() -> AnyTool {
    slow_tool("audit", |_, _| async {
        sleep(SECOND).await;
        "audited".into()
    })
}

fn teller(balance: &Arc<AtomicI64>) -> Child {
    let model = FauxAdapter::new(Script::positional([calls(&["transfer"]), "Done.".into()]));
    Child::new(
        "teller",
        Agent::builder(model).tool(transfer(balance)).tool(audit()).build().unwrap(),
    )
}

fn three_tellers() -> Script {
    let three = (0..3).fold(Turn::new(), |turn, _| turn.call("teller", json!({"task": "Move."})));
    Script::from([three]).then_always(|_| "Done.".into())
}

#[tokio::test(start_paused = true)]
async fn an_unsafe_call_stays_alone_through_its_nested_calls() {
    for audit in [audit(), read_only(audit())] {
        let balance = Arc::default();
        let script = read_only(slow_tool("script", |_, context| async move {
            let transfer = || context.call("transfer", json!({}));
            tokio::join!(transfer(), transfer());
            "ok".into()
        }));
        let agent = scripted([calls(&["script", "script"]), "Done.".into()]).1.tool(script);

        go(agent.tool(transfer(&balance)).tool(audit)).await.1.answer().unwrap();

        assert_eq!(balance.load(SeqCst), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn unsafe_calls_of_background_and_parallel_children_never_overlap() {
    for in_background in [true, false] {
        let (balance, agent) = (Arc::default(), scripted(three_tellers()).1);
        let agent = match in_background {
            true => agent.with(BackgroundAgents::new().child(teller(&balance), "Moves.")),
            false => agent.tool(sub_agent_tool(teller(&balance), "Moves.").parallel(true)),
        };

        go(agent).await.1.answer().unwrap();

        assert_eq!(balance.load(SeqCst), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_safe_call_that_made_a_nested_call_never_overlaps_an_unsafe_one_afterwards() {
    let (balance, torn) = (Arc::<AtomicI64>::default(), Log::<bool>::new());
    let (seen, log) = (balance.clone(), torn.clone());
    let report = read_only(slow_tool("report", move |_, context| {
        let (balance, log) = (seen.clone(), log.clone());
        async move {
            context.call("transfer", json!({})).await;
            let before = balance.load(SeqCst);
            sleep(10 * SECOND).await;
            log.push(balance.load(SeqCst) != before);
            "ok".into()
        }
    }));
    let agent = scripted([calls(&["report", "report"]), "Done.".into()]).1.tool(report);

    go(agent.tool(transfer(&balance)).tool(audit())).await.1.answer().unwrap();

    assert_eq!(torn.take(), [false, false]);
}

#[tokio::test(start_paused = true)]
async fn the_child_of_an_unsafe_call_runs_within_it() {
    let balance = Arc::default();
    let child = teller(&balance);
    let hire = slow_tool("hire", move |_, context| {
        let child = child.clone();
        async move { context.child(&child, "Move.").await.into() }
    });

    go(scripted(rounds("hire", 1)).1.tool(hire)).await.1.answer().unwrap();

    assert_eq!(balance.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unsafe_call_can_wait_for_a_background_child_through_a_nested_call() {
    let balance = Arc::default();
    let script = slow_tool("script", |_, context| async move {
        context.call("teller", json!({"task": "Move."})).await;
        context.call("wait_agents", json!({})).await.text().into()
    });
    let agent = scripted([calls(&["script"]), "Done.".into()]).1.tool(script);

    let run = go(agent.with(BackgroundAgents::new().child(teller(&balance), "Moves.")));
    let (session, _) = tokio::time::timeout(60 * SECOND, run).await.unwrap();

    assert_eq!(results(&session.messages()), ["All sub-agents have reported."]);
    assert_eq!(balance.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_a_nested_call_leaves_behind_cannot_hang_its_caller() {
    let leak = tool("leak", |_, context| std::mem::forget(context.work_guard()));
    let script = slow_tool("script", |_, context| async move {
        context.call("leak", json!({})).await;
        "ok".into()
    });
    let agent = scripted(rounds("script", 1)).1.tool(read_only(script)).tool(leak);

    let (session, _) = tokio::time::timeout(600 * SECOND, go(agent)).await.unwrap();

    assert_eq!(results(&session.messages()), ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_safe_call_that_gives_up_on_a_nested_call_still_keeps_unsafe_ones_out() {
    let (log, balance) = (Log::<i64>::new(), Arc::<AtomicI64>::default());
    let (seen, read) = (log.clone(), balance.clone());
    let report = slow_tool("report", move |_, context| {
        let (log, balance) = (seen.clone(), read.clone());
        async move {
            _ = tokio::time::timeout(SECOND / 2, context.call("audit", json!({}))).await;
            sleep(10 * SECOND).await;
            log.push(balance.load(SeqCst));
            "ok".into()
        }
    });
    let later = slow_tool("later", |_, context| async move {
        sleep(SECOND).await;
        context.call("transfer", json!({})).await.text().into()
    });
    let agent = scripted([calls(&["report", "later"]), "Done.".into()]).1.tool(transfer(&balance));

    go(agent.tool(read_only(report)).tool(read_only(later)).tool(read_only(audit())))
        .await
        .1
        .answer()
        .unwrap();

    assert_eq!((log.take(), balance.load(SeqCst)), (vec![0], 1));
}

#[tokio::test(start_paused = true)]
async fn children_overlap_under_a_token_budget() {
    for in_background in [true, false] {
        let model = FauxAdapter::new(Script::from_fn(|_| Turn::new().delay(SECOND).text("Done.")));
        let model = model
            .capabilities(|it| (it.context_window, it.max_output_tokens) = (1_000_000, 128_000));
        let child = Child::new("teller", Agent::builder(model).build().unwrap());
        let agent = scripted(three_tellers())
            .1
            .limits(Limits { max_tokens: Some(200_000), ..Limits::default() });
        let agent = match in_background {
            true => agent.with(BackgroundAgents::new().child(child, "Moves.")),
            false => agent.tool(sub_agent_tool(child, "Moves.").parallel(true)),
        };
        let start = Instant::now();

        go(agent).await.1.answer().unwrap();

        assert_eq!(start.elapsed(), SECOND);
    }
}

#[tokio::test]
async fn a_reply_that_outgrows_its_share_of_the_budget_is_asked_for_again() {
    let long = "word ".repeat(4_000);
    let reply = long.clone();
    let model = FauxAdapter::new(Script::from_fn(move |request| {
        let needs_room = request.messages[0].text() == "Long";
        match request.settings.max_output_tokens.is_some_and(|cap| cap < 5_000) {
            true if needs_room => Turn::new().text("word").stop(StopReason::MaxTokens),
            false if needs_room => reply.clone().into(),
            _ => "Short.".into(),
        }
    }));
    let model = model.capabilities(|it| it.max_output_tokens = 8_000);
    let tool = sub_agent_tool(Child::new("w", Agent::builder(model).build().unwrap()), "Writes.");
    let asks = ["Long", "Short", "Short"].map(|task| json!({ "task": task }));
    let asks = asks.into_iter().fold(Turn::new(), |turn, task| turn.call("w", task));
    let agent = scripted([asks, "Done.".into()]).1.tool(tool.parallel(true));

    let (session, _) =
        go(agent.limits(Limits { max_tokens: Some(12_000), ..Limits::default() })).await;

    assert_eq!(results(&session.messages()), [&*long, "Short.", "Short."]);
}
