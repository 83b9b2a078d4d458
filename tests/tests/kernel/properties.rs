//! Under random scripts, aborts, drops, steering and compaction, each call has one result, each run one end, and
//! no task outlives its run.

use std::{collections::HashSet, time::Duration};

use hames::{journal::Entry, tools::CallId};
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::{runtime, time::sleep};

use crate::support::*;

const TOOLS: [&str; 9] =
    ["read", "write", "panic", "ask", "nested", "spawn", "lock", "nope", READ_BACK];
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
enum Act {
    Read,
    Lag,
    Steer,
    FollowUp,
    Unlock,
    Abort,
    Drop,
}

fn turn() -> impl Strategy<Value = Turn> {
    (prop::collection::vec(prop::sample::select(&TOOLS[..]), 0..5), 0..900_usize, 0..16).prop_map(
        |(names, text, ending)| {
            let start = Turn::new().thinking("Hm.").text("t".repeat(text)).delay(TICK);
            let turn = names.iter().fold(start, |turn, name| {
                turn.call_with_id("same", *name, json!({"id": text % 40}))
            });
            match ending {
                0 => turn.cut_call("write", "{"),
                1 => turn.stop(StopReason::Refusal),
                2 => turn.stop(StopReason::Pause),
                3 => turn.error(ErrorKind::Server, "boom"),
                4 => turn.error(ErrorKind::ContextOverflow, "too long"),
                _ => turn,
            }
        },
    )
}

fn act() -> impl Strategy<Value = Act> {
    let rare =
        prop::sample::select(&[Act::Steer, Act::FollowUp, Act::Unlock, Act::Abort, Act::Drop][..]);
    prop_oneof![30 => Just(Act::Read), 5 => Just(Act::Lag), 2 => rare]
}

fn agent(turns: Vec<Turn>, limits: Limits, every_turn: bool) -> (FauxAdapter, AgentBuilder) {
    let work = |name| {
        slow_tool(name, |input, _| async move {
            sleep(TICK * (input["id"].as_u64().unwrap_or(1) % 4) as u32).await;
            "x".repeat(1_500).into()
        })
    };
    let nested = slow_tool("nested", |_, context| async move {
        context.call("write", json!({})).await.text().into()
    });
    let spawn = tool("spawn", |_, context| {
        context.spawn(|ended| async move {
            ended.cancelled().await;
            sleep(TICK).await;
        });
        "spawned"
    });
    let lock = tool("lock", |_, context| {
        format!("{:?}", context.change_mode(ModeChange::Set("locked".into())))
    });
    let (model, agent) = limited(
        2_500,
        turns.into_iter().collect::<Script>().then_always(|_| "Done.".into()).lenient(),
    );
    let agent = agent
        .tool(read_only(work("read")))
        .tool(work("write"))
        .tool(read_only(tool("panic", |_, _| -> Outcome {
            std::panic::resume_unwind(Box::new("boom"))
        })))
        .tool(needing(Permission::Ask, work("ask")))
        .tool(nested)
        .tool(spawn)
        .tool(lock)
        .mode(ModeProfile::new("locked").overlay("Read only.").permission(Permission::Deny))
        .compaction(MicroCompactPolicy { every_turn, keep_recent: 1, ..Default::default() })
        .limits(limits);
    (model, agent)
}

/// Plays `acts` on one run, and returns how many messages the run accepted.
async fn play(agent: &Agent, session: &Session, input: Input, acts: Vec<Act>) -> usize {
    let mut run = agent.run(session, input);
    let (handle, mut accepted) = (run.handle(), 0);
    run.next().await;
    for act in acts {
        match act {
            Act::Read => drop(run.next().await),
            Act::Lag => sleep(TICK).await,
            Act::Steer => accepted += usize::from(handle.steer("Psst").is_ok()),
            Act::FollowUp => accepted += usize::from(handle.follow_up("Psst").is_ok()),
            Act::Unlock => drop(handle.change_mode(ModeChange::Pop)),
            Act::Abort => handle.abort(),
            Act::Drop => {
                drop(run);
                sleep(TICK * 2).await;
                return accepted;
            }
        }
    }
    drop(run.await);
    accepted
}

async fn check(turns: Vec<Turn>, runs: Vec<(bool, Vec<Act>)>, limits: Limits, every_turn: bool) {
    let seen = Log::<RunEvent>::new();
    let log = seen.clone();
    let (model, agent) = agent(turns, limits, every_turn);
    let agent = agent.hook(on_event(move |event| log.push(event.clone()))).build().unwrap();
    let (session, mut shown, mut owed) = (Session::new(), Vec::new(), 0);

    for (resumes, acts) in runs.into_iter().chain([(false, vec![Act::Abort])]) {
        let approvals =
            session.pending().iter().map(|it| it.call.id).fold(Input::resume(), Input::approve);
        owed += play(&agent, &session, if resumes { approvals } else { "Go".into() }, acts).await;

        assert_eq!(runtime::Handle::current().metrics().num_alive_tasks(), 0);
        let mut events = seen.take();
        let Some(RunEvent::RunEnd { result }) = events.pop() else { panic!("no end: {events:?}") };
        owed -= result.undelivered.iter().filter(|it| it.text() == "Psst").count();
        let mut open_turns = 0;
        for event in events {
            match event {
                RunEvent::RunEnd { .. } => panic!("two ends"),
                RunEvent::TurnStart { .. } => open_turns += 1,
                RunEvent::TurnEnd { .. } => open_turns -= 1,
                RunEvent::ToolResult { call, .. } => shown.push(call.id),
                _ => {}
            }
        }
        assert_eq!(open_turns, 0);
    }

    let (mut made, mut finished, mut starts) = (Vec::new(), Vec::new(), HashSet::new());
    for record in session.records().await.unwrap() {
        let id = |index| CallId { entry: record.seq, index };
        match &record.entry {
            Entry::Replied { message, .. } => {
                made.extend((0..message.tool_calls().count()).map(id))
            }
            Entry::Nested { .. } => made.push(id(0)),
            Entry::Started { call, .. } => assert!(starts.insert(*call)),
            Entry::Finished { call, .. } => finished.push(*call),
            _ => {}
        }
    }
    finished.sort();
    shown.sort();
    assert_eq!((&finished, &shown), (&made, &made));
    assert_eq!(session.identity().user_words.iter().filter(|it| *it == "Psst").count(), owed);
    model.requests().iter().for_each(|request| assert_paired(&request.messages));
    assert_goes_on(&session).await;
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_call_has_one_result_every_run_one_end_and_no_task_is_left(
        turns in prop::collection::vec(turn(), 0..12),
        runs in prop::collection::vec((any::<bool>(), prop::collection::vec(act(), 0..60)), 1..5),
        max_turns in 1..8_u32,
        max_tool_calls in prop::option::weighted(0.3, 0..8_u64),
        (last_turn, every_turn) in any::<(bool, bool)>(),
    ) {
        let limits = Limits { max_turns, max_tool_calls, last_turn, ..Limits::default() };
        let runtime = runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(check(turns, runs, limits, every_turn));
    }
}
