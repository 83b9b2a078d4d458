//! Events reach the consumer at once, and wait for it when it lags.

use std::time::Duration;

use hames::Adapter;

use crate::support::*;

const WORDS: [&str; 4] = ["One ", "at ", "a ", "time."];

fn withholding(gate: &Gate) -> Script {
    [WORDS.iter().fold(Turn::new(), |turn, word| turn.text(*word).wait(gate))].into()
}

async fn read_in_lockstep(model: impl Adapter, gate: &Gate) {
    let mut run = Agent::builder(model).build().unwrap().run(&Session::new(), "Go");
    let mut seen = Vec::new();
    while let Some(event) = tokio::time::timeout(Duration::from_secs(60), run.next()).await.unwrap()
    {
        if let Some(text) = event.text() {
            seen.push(text.to_owned());
            gate.open();
        }
    }
    assert_eq!(seen, WORDS);
    assert_eq!(run.await.answer(), Ok(WORDS.concat()));
}

#[tokio::test]
async fn a_delta_is_seen_before_the_next_is_written() {
    let gate = Gate::new();
    read_in_lockstep(FauxAdapter::new(withholding(&gate)), &gate).await;
}

#[tokio::test]
async fn nothing_is_buffered_over_http_in_any_dialect() {
    for dialect in Dialect::ALL {
        let gate = Gate::new();
        let server = FauxServer::start(withholding(&gate)).await.unwrap();
        read_in_lockstep(server.model(dialect).unwrap(), &gate).await;
    }
}

#[tokio::test]
async fn a_streamed_run_and_an_awaited_one_leave_the_same_session() {
    let agent = || {
        let script =
            [Turn::new().text("Looking.").call("look", json!({})).chunks(2), "Done.".into()];
        scripted(script).1.tool(filler("look", 9))
    };
    let (awaited, expected) = go(agent()).await;
    let streamed = Session::new();

    let (_, result) = watch(agent().build().unwrap().run(&streamed, "Go")).await;

    assert_eq!((&result, result.turns), (&expected, 2));
    assert_eq!((streamed.messages(), streamed.usage()), (awaited.messages(), expected.usage));
}

#[tokio::test(start_paused = true)]
async fn a_run_stays_at_most_128_events_ahead_of_a_slow_consumer() {
    let made = Log::<()>::new();
    let counter = made.clone();
    let (_, agent) = scripted([Turn::new().text("x".repeat(2_000)).chunks(1)]);
    let agent = agent.hook(on_event(move |_| counter.push(()))).build().unwrap();
    let mut run = agent.run(&Session::new(), "Go");

    let (mut ahead, mut furthest, mut text) = (0, 0, String::new());
    while let Some(event) = run.next().await {
        tokio::time::sleep(Duration::from_secs(1)).await;
        ahead += made.take().len();
        furthest = furthest.max(ahead);
        ahead -= 1;
        text.extend(event.text());
    }

    assert_eq!((furthest, text.len()), (128, 2_000));
}

#[tokio::test(start_paused = true)]
async fn progress_is_skipped_rather_than_queued_while_the_consumer_lags() {
    let chatty = tool("chatty", |_, context| {
        (0..10_000).for_each(|step| context.progress(step.to_string()));
        "ok"
    });
    let agent = scripted(rounds("chatty", 1)).1.tool(chatty).build().unwrap();

    let (events, _) = watch(agent.run(&Session::new(), "Go")).await;

    let progress = events.iter().filter(|it| matches!(it, RunEvent::ToolProgress { .. }));
    assert!((1..=128).contains(&progress.count()));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_nobody_reads_can_still_be_aborted() {
    let (_, agent) = scripted([Turn::new().text("x".repeat(2_000)).chunks(1)]);
    let session = Session::new();
    let mut run = agent.build().unwrap().run(&session, "Go");
    run.next().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(session.last_stop(), None);

    run.handle().abort();
    tokio::time::sleep(Duration::from_secs(1)).await;

    assert_eq!(session.last_stop(), Some(RunStop::Aborted));
}

#[tokio::test(start_paused = true)]
async fn a_run_starts_only_when_polled_or_detached() {
    let (model, agent) = scripted([Turn::new().text("x".repeat(500)).chunks(1)]);
    let session = Session::new();
    let run = agent.build().unwrap().run(&session, "Go");
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(model.request_count(), 0);

    drop(run.detach());
    tokio::time::sleep(Duration::from_secs(1)).await;

    assert_eq!(session.last_stop(), Some(RunStop::Completed));
}

#[tokio::test(start_paused = true)]
async fn a_result_is_shown_as_it_arrives_with_its_latency() {
    let wait = |name, seconds| {
        read_only(slow_tool(name, move |_, _| async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            name.into()
        }))
    };
    let (_, agent) = scripted([calls(&["slow", "quick"]), "Done.".into()]);
    let agent = agent.tool(wait("slow", 5)).tool(wait("quick", 2)).build().unwrap();
    let session = Session::new();

    let (events, _) = watch(agent.run(&session, "Go")).await;

    let arrivals = events.iter().filter_map(|event| match event {
        RunEvent::ToolResult { call, latency, .. } => Some((&*call.name, latency.as_secs())),
        _ => None,
    });
    assert_eq!(arrivals.collect::<Vec<_>>(), [("quick", 2), ("slow", 5)]);
    assert_eq!(results(&session.messages()), ["slow", "quick"]);
}
