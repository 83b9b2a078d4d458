//! What a tool can do while it runs: report, block, be cancelled, call others.

use std::{
    sync::{Mutex, mpsc},
    time::Duration,
};

use hames::{
    AfterTool, Media, Outcome, PostTool, PreTool,
    prelude::*,
    protocol::{Part, Role},
};
use hames_eval::Turn;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::{Log, agent_after, call_once, calls, complete, events, sent};

/// Long enough for any loaded machine; it bounds a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(30);

#[tokio::test(start_paused = true)]
async fn progress_is_streamed_while_the_call_runs() {
    #[tool]
    async fn copy(context: &ToolContext) {
        for step in ["half", "all"] {
            context.progress(step);
            sleep(Duration::from_secs(1)).await;
        }
    }
    let agent = agent_after(Turn::new().call("copy", json!({}))).0.tool(copy).build().unwrap();
    let (start, mut seen) = (Instant::now(), Vec::new());

    let mut run = agent.run(&Session::new(), "Go");
    while let Some(event) = run.next().await {
        if let RunEvent::ToolProgress { message, .. } = event {
            seen.push(format!("{message} at {}", start.elapsed().as_secs()));
        }
    }

    assert_eq!(seen, ["half at 0", "all at 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_past_its_timeout_is_dropped_and_the_run_goes_on() {
    #[tool(timeout = Duration::from_secs(5))]
    async fn wait(seconds: u64) -> &'static str {
        sleep(Duration::from_secs(seconds)).await;
        "in time"
    }
    let (agent, model) = agent_after(calls([60, 4].map(|it| ("wait", json!({"seconds": it})))));
    let start = Instant::now();

    complete(agent.tool(wait)).await;

    let timed_out = "! Outcome unknown: the call timed out after 5s. It may have taken effect.";
    assert_eq!(sent(&model), [timed_out, "in time"]);
    assert_eq!(start.elapsed().as_secs(), 9);
}

#[tokio::test]
async fn a_blocking_call_past_its_timeout_still_keeps_an_unsafe_call_waiting() {
    #[tool]
    fn slow(log: Dep<Log>) {
        log.push("began");
        std::thread::sleep(Duration::from_millis(300));
        log.push("ended");
    }
    #[tool]
    async fn next(log: Dep<Log>) {
        log.push("next");
    }
    let (agent, _) = agent_after(calls([("slow", json!({})), ("next", json!({}))]));
    let timed = slow().configure(|it| it.timeout = Some(Duration::from_millis(50)));
    let log = Log::default();

    complete(agent.tool(timed).tool(next).dep(log.clone())).await;

    // On a loaded machine the call can time out before it has a thread.
    let lines = log.lines();
    assert!(lines == ["began", "ended", "next"] || lines == ["next"], "{lines:?}");
}

#[tokio::test(start_paused = true)]
async fn work_that_outlasts_its_call_is_waited_for_but_not_for_ever() {
    #[tool(read_only)]
    async fn start(seconds: u64, context: &ToolContext) {
        let guard = context.work_guard();
        tokio::spawn(async move {
            sleep(Duration::from_secs(seconds)).await;
            drop(guard);
        });
    }
    #[tool]
    async fn change() -> &'static str {
        "changed"
    }
    let denied = "an earlier call to `start` is still running";
    for (seconds, waited, told) in [(5, 5, "changed"), (1_000, 60, denied)] {
        let batch = [("start", json!({"seconds": seconds})), ("change", json!({}))];
        let (agent, model) = agent_after(calls(batch));
        let began = Instant::now();

        complete(agent.tool(start).tool(change)).await;

        assert_eq!(began.elapsed().as_secs(), waited);
        assert!(sent(&model)[1].ends_with(told), "{:?}", sent(&model));
    }
}

/// Aborts the run at the tool's first progress, and returns the result that the session keeps.
async fn abort_at_progress(tool: hames::AnyTool) -> String {
    let agent = agent_after(Turn::new().call(tool.name(), json!({}))).0.tool(tool).build().unwrap();
    let session = Session::new();
    let mut run = agent.run(&session, "Go");
    while !matches!(run.next().await.unwrap(), RunEvent::ToolProgress { .. }) {}
    run.handle().abort();
    assert_eq!(run.await.stop, RunStop::Aborted);
    session.messages().iter().flat_map(Message::tool_results).map(|it| it.text()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_tool_sees_cancellation_and_its_last_result_is_kept() {
    #[tool]
    async fn waits(context: &ToolContext) -> &'static str {
        context.progress("started");
        context.cancellation().cancelled().await;
        "rolled back"
    }
    #[tool]
    fn blocks(context: ToolContext) -> &'static str {
        let (cancel, start) = (context.cancellation(), std::time::Instant::now());
        context.progress("started");
        while !cancel.is_cancelled() && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        if cancel.is_cancelled() { "rolled back" } else { "never told" }
    }

    assert_eq!(abort_at_progress(waits()).await, "rolled back");
    assert_eq!(abort_at_progress(blocks()).await, "rolled back");
}

#[tokio::test(flavor = "current_thread")]
async fn a_blocking_function_does_not_stall_a_runtime_of_one_thread() {
    #[tool(read_only)]
    fn receive(inbox: Dep<Mutex<mpsc::Receiver<u8>>>) -> Result<u8, mpsc::RecvTimeoutError> {
        inbox.lock().unwrap().recv_timeout(PATIENCE)
    }
    #[tool(read_only)]
    async fn send(outbox: Dep<mpsc::Sender<u8>>) -> Result<(), mpsc::SendError<u8>> {
        outbox.send(7)
    }
    let (outbox, inbox) = mpsc::channel::<u8>();
    let (agent, model) = agent_after(calls([("receive", json!({})), ("send", json!({}))]));

    complete(agent.tool(receive).tool(send).dep(outbox).dep(Mutex::new(inbox))).await;

    assert_eq!(sent(&model), ["7", "Done."]);
}

/// Calls another tool.
#[tool]
async fn relay(name: &str, input: Value, context: &ToolContext) -> String {
    context.call(name, input).await.text()
}

#[tokio::test]
async fn a_nested_call_is_repaired_validated_and_gated_like_the_models() {
    #[tool]
    async fn double(n: u32) -> u32 {
        n * 2
    }
    struct NoSevens;
    impl Hook for NoSevens {
        async fn on_pre_tool(&self, seen: PreTool<'_>) -> HookResult<Verdict> {
            Ok(if seen.call.input["n"] == 7 {
                Verdict::Deny("no sevens".into())
            } else {
                Verdict::Allow
            })
        }
    }
    let batch = ["4", "four", "7"].map(|n| ("relay", json!({"name": "double", "input": {"n": n}})));
    let (agent, model) = agent_after(calls(batch));
    let one_lane = Limits { max_parallel_calls: 1, ..Limits::default() };

    complete(agent.tool(relay).tool(double).hook(NoSevens).limits(one_lane)).await;

    let results = sent(&model);
    assert_eq!((results.len(), results[0].as_str()), (3, "8"));
    assert!(results[1].contains("`n`: expected an integer"), "{results:?}");
    assert!(results[2].contains("no sevens"), "{results:?}");
}

#[tokio::test]
async fn a_tool_that_calls_itself_is_stopped() {
    #[tool]
    async fn again(context: &ToolContext) -> String {
        context.call("again", json!({})).await.text()
    }

    assert!(call_once(again, json!({})).await.text().contains("may nest only"));
}

#[tokio::test(start_paused = true)]
async fn what_is_added_while_a_sibling_runs_comes_after_all_the_results() {
    #[tool(read_only)]
    async fn quick(context: &ToolContext) {
        context.accept_artifact(
            "sketch",
            Message::new(
                Role::User,
                [Part::text("a sketch"), Part::Media(Media::new("image/png", b"x"))],
            ),
        );
    }
    #[tool(read_only)]
    async fn slow() {
        sleep(Duration::from_secs(1)).await;
    }
    struct Decides;
    impl Hook for Decides {
        async fn on_post_tool(&self, done: PostTool<'_>) -> HookResult<AfterTool> {
            done.run.record_decision(format!("after {}", done.call.name));
            Ok(AfterTool::default())
        }
    }
    let (agent, model) = agent_after(calls([("slow", json!({})), ("quick", json!({}))]));

    complete(agent.tool(slow).tool(quick).hook(Decides)).await;

    let messages = model.last_request().unwrap().messages;
    let parts = messages
        .iter()
        .skip_while(|it| it.role() != Role::Assistant)
        .skip(1)
        .flat_map(Message::parts);
    let is_result: Vec<_> = parts.map(|part| matches!(part, Part::ToolResult(_))).collect();
    assert!(is_result.starts_with(&[true, true, false]) && !is_result[2..].contains(&true));
    let text: String = messages.iter().map(Message::text).collect();
    let places = ["a sketch", "after quick", "after slow"].map(|it| text.find(it).unwrap());
    assert!(places.is_sorted());
}

#[tokio::test]
async fn a_deferred_call_is_announced_with_its_ticket_and_the_models_id() {
    #[tool]
    async fn job() -> Outcome {
        Outcome::Pending(json!("ticket 7"))
    }
    let agent = agent_after(Turn::new().call("job", json!({}))).0.tool(job).build().unwrap();
    let session = Session::new();

    let seen = events(agent.run(&session, "Go")).await;

    let deferred = seen.iter().filter_map(|event| match event {
        RunEvent::ToolDeferred { call, ticket } => {
            Some((call.id, call.model_id.clone(), Value::clone(ticket)))
        }
        _ => None,
    });
    let model_id = session.messages()[1].tool_calls().next().unwrap().id.clone();
    let expected = (session.pending()[0].call.id, model_id, json!("ticket 7"));
    assert_eq!(deferred.collect::<Vec<_>>(), [expected]);
}

#[tokio::test]
async fn a_tool_cannot_start_a_background_child_that_it_did_not_declare() {
    #[tool]
    async fn hire(context: &ToolContext) -> Result<(), BoxError> {
        context.spawn_child("stranger", "Work")?;
        Ok(())
    }

    let output = call_once(hire, json!({})).await;

    assert!(output.is_error && output.text().contains("declares no child `stranger`"));
}
