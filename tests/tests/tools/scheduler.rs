//! Which calls of a batch overlap.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use hames::{AgentBuilder, AnyTool, modes::ModeChange, prelude::*};
use hames_eval::Turn;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::{agent_after, calls, complete, outputs, sent};

/// Works for a while, and says when it started and ended.
#[tool(concurrency_safe = |input| input["safe"] == true)]
async fn work(_safe: bool, ms: u64, epoch: Dep<Instant>) -> (u128, u128) {
    let start = epoch.elapsed().as_millis();
    sleep(Duration::from_millis(ms)).await;
    (start, epoch.elapsed().as_millis())
}

/// When each call ran, in call order.
async fn spans(tool: AnyTool, batch: &[(bool, u64)], limits: Limits) -> Vec<(u64, u64)> {
    let batch = batch.iter().map(|(safe, ms)| ("work", json!({"safe": safe, "ms": ms})));
    let (agent, model) = agent_after(calls(batch));
    complete(agent.tool(tool).dep(Instant::now()).limits(limits)).await;
    sent(&model).iter().map(|span| serde_json::from_str(span).unwrap()).collect()
}

fn lanes(max_parallel_calls: u16) -> Limits {
    Limits { max_parallel_calls, ..Limits::default() }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_unsafe_call_overlaps_another_and_safe_neighbours_do(
        batch in prop::collection::vec((any::<bool>(), 1..50_u64), 1..16),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let spans = runtime.unwrap().block_on(spans(work(), &batch, Limits::default()));

        for later in 0..batch.len() {
            for earlier in 0..later {
                let are_neighbours = batch[earlier..=later].iter().all(|(safe, _)| *safe);
                let overlap = spans[later].0 < spans[earlier].1;
                prop_assert_eq!(overlap, are_neighbours, "calls {} and {} of {:?}", earlier, later, spans);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_parallel_calls_holds_and_a_freed_place_is_taken_at_once() {
    let batch = [(true, 30), (true, 10), (true, 10), (true, 10)];

    assert_eq!(spans(work(), &batch, lanes(2)).await, [(0, 30), (0, 10), (10, 20), (20, 30)]);
    assert_eq!(spans(work(), &batch, lanes(0)).await, [(0, 30), (30, 40), (40, 50), (50, 60)]);
}

#[tokio::test(start_paused = true)]
async fn calls_overlap_by_default_only_if_their_tool_is_read_only() {
    #[tool(name = "work", read_only)]
    async fn reads(_safe: bool, ms: u64, epoch: Dep<Instant>) -> (u128, u128) {
        sleep(Duration::from_millis(ms)).await;
        (epoch.elapsed().as_millis() - u128::from(ms), epoch.elapsed().as_millis())
    }
    let writes = reads().configure(|it| it.read_only = false);

    assert_eq!(spans(reads(), &[(false, 10); 2], lanes(8)).await, [(0, 10), (0, 10)]);
    assert_eq!(spans(writes, &[(false, 10); 2], lanes(8)).await, [(0, 10), (10, 20)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_only_waits_takes_no_place() {
    let waits = work().configure(|it| it.only_waits = true);

    assert_eq!(spans(waits, &[(true, 10); 2], lanes(1)).await, [(0, 10), (0, 10)]);
}

fn ten_ms(safe: bool) -> (&'static str, Value) {
    ("work", json!({"safe": safe, "ms": 10}))
}

#[tokio::test(start_paused = true)]
async fn a_call_that_only_waits_does_not_queue_behind_work_that_outlived_its_call() {
    #[tool]
    async fn linger(context: &ToolContext) {
        let guard = context.work_guard();
        tokio::spawn(async move {
            sleep(Duration::from_millis(30)).await;
            drop(guard);
        });
    }
    for (only_waits, span) in [(true, "[0,10]"), (false, "[30,40]")] {
        let (agent, model) = agent_after(calls([("linger", json!({})), ten_ms(true)]));
        let tool = work().configure(|it| it.only_waits = only_waits);

        complete(agent.tool(linger).tool(tool).dep(Instant::now())).await;

        assert_eq!(sent(&model)[1], span);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_can_never_run_does_not_part_its_safe_neighbours() {
    let (agent, model) = agent_after(calls([ten_ms(true), ("absent", json!({})), ten_ms(true)]));

    complete(agent.tool(work).dep(Instant::now())).await;

    let unknown = "! Not run: there is no tool `absent`. The available tools are `work`.";
    assert_eq!(sent(&model), ["[0,10]", unknown, "[0,10]"]);
}

/// Hides `work` until `unlock` has run.
fn locked(agent: AgentBuilder, permission: Permission) -> AgentBuilder {
    #[tool(read_only)]
    async fn unlock(context: &ToolContext) -> Result<&'static str, BoxError> {
        context.change_mode(ModeChange::Set("open".into()))?;
        Ok("open")
    }
    let agent = agent.tool(unlock().configure(|it| it.permission = permission)).tool(work);
    let agent = agent.mode(ModeProfile::new("locked").tools(["unlock"]));
    agent.mode(ModeProfile::new("open")).initial_mode("locked").dep(Instant::now())
}

#[tokio::test(start_paused = true)]
async fn an_unsafe_call_that_a_safe_neighbour_made_available_still_runs_alone() {
    let (agent, model) = agent_after(calls([("unlock", json!({})), ten_ms(false), ten_ms(true)]));

    complete(locked(agent, Permission::Allow)).await;

    assert_eq!(sent(&model), ["open", "[0,10]", "[10,20]"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_not_turned_away_while_one_that_may_make_it_available_awaits_approval() {
    let (agent, model) = agent_after(calls([("unlock", json!({})), ten_ms(true)]));
    let (agent, session) = (locked(agent, Permission::Ask).build().unwrap(), Session::new());
    let pending = agent.run(&session, "Go").await.pending;

    agent.run(&session, Input::resume().approve(pending[0].call.id)).await.answer().unwrap();

    assert_eq!(sent(&model), ["open", "[0,10]"]);
}

#[tokio::test(start_paused = true)]
async fn each_result_is_streamed_when_it_is_ready() {
    let batch = [300, 100, 200].map(|ms| ("work", json!({"safe": true, "ms": ms})));
    let (epoch, mut seen) = (Instant::now(), Vec::new());
    let agent = agent_after(calls(batch)).0.tool(work).dep(epoch).build().unwrap();

    let mut run = agent.run(&Session::new(), "Go");
    while let Some(event) = run.next().await {
        if let RunEvent::ToolResult { call, latency, .. } = event {
            seen.push((call.id.index, epoch.elapsed().as_millis(), latency.as_millis()));
        }
    }

    assert_eq!(seen, [(1, 100, 100), (2, 200, 200), (0, 300, 300)]);
}

/// Runs a batch in which every `period`th call is unsafe, and returns how often a call's safety was asked.
async fn large_batch(size: usize, period: usize) -> usize {
    let asked = std::sync::Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let echo = |input: Value, _| async move { Ok(input["n"].clone()) };
    let tool = FnTool::with_schema("echo", "", json!({"type": "object"}), echo).concurrency_safe(
        move |input| {
            counter.fetch_add(1, Relaxed);
            input["safe"] == true
        },
    );
    let turn = (0..size)
        .fold(Turn::new(), |turn, n| turn.call("echo", json!({"n": n, "safe": n % period != 0})));
    let model = hames_eval::FauxAdapter::new([turn, "Done.".into()])
        .capabilities(|it| it.context_window = 10_000_000);

    let events = complete(Agent::builder(model.clone()).tool(tool)).await;

    assert_eq!(outputs(&events).len(), size);
    assert!(sent(&model).into_iter().eq((0..size).map(|n| n.to_string())));
    asked.load(Relaxed)
}

#[tokio::test]
async fn ten_times_the_calls_take_ten_times_the_planning() {
    for period in [1, 1_000] {
        let (small, large) = (large_batch(1_000, period).await, large_batch(10_000, period).await);

        assert!(small <= 2_000 && large <= 10 * small + 10, "{small} and {large}");
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_read_only_by_their_input_overlap() {
    #[tool(name = "work", read_only = |input| input["safe"] == true)]
    async fn sometimes(_safe: bool, ms: u64, epoch: Dep<Instant>) -> (u128, u128) {
        sleep(Duration::from_millis(ms)).await;
        (epoch.elapsed().as_millis() - u128::from(ms), epoch.elapsed().as_millis())
    }
    let batch = [(true, 10), (true, 10), (false, 10), (true, 10)];

    assert_eq!(spans(sometimes(), &batch, lanes(4)).await, [(0, 10), (0, 10), (10, 20), (20, 30)]);
}
