use hames::{
    Child, Usage,
    prelude::*,
    protocol::{ErrorKind, Retry},
    tools::Requirement,
};
use hames_eval::{FauxAdapter, Turn};
use tokio::time::Instant;

use crate::support::*;

#[tokio::test]
async fn a_child_sees_only_its_task_and_its_answer_is_the_result() {
    let (parent, child) = (plays([delegate("worker", ["Count."])]), plays(["Three.".into()]));
    let worker = worker(on(&child).instructions("Be exact."));

    let result = go(on(&parent).instructions("A secret.").tool(hire(worker))).await;

    assert_eq!(result.stop, RunStop::Completed);
    let request = child.last_request().unwrap();
    assert_eq!(
        (&*request.system, request.messages.to_vec()),
        ("Be exact.", vec![Message::user("Count.")])
    );
    assert_eq!(results(&parent), ["Three."]);
}

#[tokio::test]
async fn a_blank_task_starts_no_child() {
    let (parent, child) = (plays([delegate("worker", [" \n"])]), plays([]));

    _ = go(on(&parent).tool(hire(worker(on(&child))))).await;

    assert_eq!(child.request_count(), 0);
    assert!(results(&parent)[0].contains("`task` is blank"));
}

#[tokio::test]
async fn a_child_that_did_not_complete_says_why() {
    let desk = Desk::default();
    let parent = plays([delegate("worker", ["Look."])]);
    let child = plays([call("read", "a").text("Half way.")]);
    let worker = worker(on(&child).tool(desk.read()).max_turns(1));

    _ = go(on(&parent).tool(hire(worker))).await;

    let why = "The sub-agent did not complete: the limit on turns was reached. Its last words:\nHalf way.";
    assert_eq!(results(&parent), [why]);
    assert!(parent.last_request().unwrap().messages[2].tool_results().all(|it| it.is_error));
}

/// A root that delegates to `middle`, which tries to delegate to `leaf`.
async fn three_deep(
    terms: impl FnOnce(Child) -> Child,
) -> (Vec<RunEvent>, FauxAdapter, FauxAdapter) {
    let (middle, leaf) = (plays([delegate("leaf", ["Dig."])]), plays(["Gold.".into()]));
    let deepest = Child::new("leaf", on(&leaf).build().unwrap());
    let worker = terms(worker(on(&middle).tool(hire(deepest))));
    let root = on(&plays([delegate("worker", ["Find."])])).tool(hire(worker)).build().unwrap();
    (watch(root.run(&Session::new(), "Go")).await.0, middle, leaf)
}

#[tokio::test]
async fn by_default_a_child_has_no_delegating_tool() {
    let (_, middle, leaf) = three_deep(|child| child).await;

    assert!(offered(&middle).is_empty());
    assert!(results(&middle)[0].starts_with("Not run: there is no tool `leaf`"));
    assert_eq!(leaf.request_count(), 0);
}

#[tokio::test]
async fn a_grandchilds_events_carry_their_whole_path() {
    let (events, middle, _) = three_deep(|child| child.allow_nested(true)).await;

    let words = events.iter().filter_map(|event| match event {
        RunEvent::Child { path, event } => {
            let names: Vec<_> = path.iter().map(|step| &*step.name).collect();
            Some(format!("{}: {}", names.join("/"), event.text()?))
        }
        event => event.text().map(String::from),
    });
    assert_eq!(words.collect::<Vec<_>>(), ["worker/leaf: Gold.", "worker: Done.", "Done."]);
    assert_eq!(results(&middle), ["Gold."]);
}

#[tokio::test]
async fn a_child_past_the_depth_limit_does_not_start() {
    let (_, middle, leaf) = three_deep(|child| child.allow_nested(true).max_depth(1)).await;

    assert_eq!(
        results(&middle),
        [format!("The sub-agent did not complete: {}.", RunStop::MaxDepth)]
    );
    assert_eq!(leaf.request_count(), 0);
}

async fn time_for(children: usize, parallel: bool) -> (u64, Vec<String>) {
    let parent = plays([delegate("worker", (0..children).map(|n| n.to_string()))]);
    let child = staged(|task, _| Turn::new().delay(SECOND).text(task));
    let limits = Limits { max_parallel_calls: 100, ..Limits::default() };
    let tool = hire(worker(on(&child)));
    let tool = if parallel { tool.parallel(true) } else { tool };
    let start = Instant::now();
    _ = go(on(&parent).limits(limits).tool(tool)).await;
    (start.elapsed().as_secs(), results(&parent))
}

#[tokio::test(start_paused = true)]
async fn children_run_one_at_a_time_by_default() {
    assert_eq!(time_for(3, false).await.0, 3);
}

#[tokio::test(start_paused = true)]
async fn a_hundred_parallel_children_take_the_time_of_one_and_answer_in_call_order() {
    assert_eq!(time_for(100, true).await, (1, (0..100).map(|n| n.to_string()).collect()));
}

#[tokio::test(start_paused = true)]
async fn usage_counts_a_retry_a_child_and_a_cancelled_stream_once_each() {
    let parent = FauxAdapter::new([
        Turn::new().text("Lost").usage(Usage::new(1, 1)).error(ErrorKind::Overloaded, "busy"),
        delegate("worker", ["One."]).usage(Usage::new(10, 10)),
        delegate("worker", ["Two."]).usage(Usage::new(100, 100)),
    ]);
    let child = FauxAdapter::new([
        Turn::new().text("One.").usage(Usage::new(1_000, 1_000)),
        Turn::new().text("Tw").usage(Usage::UNKNOWN).stall(),
    ]);
    let limits = Limits { max_time: Some(600 * SECOND), ..Limits::default() };
    let agent = Agent::builder(Retry::new(parent, Default::default()))
        .limits(limits)
        .tool(hire(worker(on(&child))));
    let session = Session::new();

    let result = agent.build().unwrap().run(&session, "Go").await;

    let total = Usage { unknown: true, ..Usage::new(1_111, 1_111) };
    assert_eq!((result.usage, restart(&session).await.usage()), (total, total));
}

#[tokio::test]
async fn a_dependency_that_a_child_lacks_is_found_before_any_model_call() {
    let parent = plays([delegate("worker", ["Look."])]);
    let needy = Desk::default().read().configure(|it| it.requires = vec![Requirement::of::<u8>()]);
    let child = || on(&plays([])).tool(needy.clone());

    let lacking = go(on(&parent).tool(hire(worker(child())))).await;

    assert!(matches!(lacking.stop, RunStop::Misconfigured { message } if message.contains("u8")));
    assert_eq!(parent.request_count(), 0);
    let from_parent = go(on(&parent).dep(1u8).tool(hire(worker(child())))).await;
    let its_own = go(on(&parent).tool(hire(worker(child().dep(1u8))))).await;
    assert_eq!((from_parent.stop, its_own.stop), (RunStop::Completed, RunStop::Completed));
}
