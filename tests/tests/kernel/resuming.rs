//! What a queue needs of a run: inputs that are taken once, deadlines, suspension, and budgets that outlast a resume.

use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use hames::{
    BackgroundAgents, Child, Pending,
    protocol::Price,
    seams::surface::{Approver, Decision},
    sub_agent_tool,
};
use tokio::time::sleep;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

async fn reopened(session: &Session) -> Session {
    Session::import(&session.export().await.unwrap()).unwrap()
}

/// Logs its name and answers after a second.
fn slow(name: &'static str, log: &Log) -> AnyTool {
    let log = log.clone();
    slow_tool(name, move |_, _| {
        log.push(name);
        sleep(SECOND).map(|()| "ok".into())
    })
}

/// Suspends the run half a second after it starts.
async fn suspended(agent: &Agent, session: &Session) -> RunResult {
    let run = agent.run(session, "Go");
    let handle = run.handle();
    tokio::join!(run.finish(), sleep(SECOND / 2).map(|()| handle.suspend())).0
}

struct Absent;

impl Approver for Absent {
    async fn approve(&self, _: &Pending, _: &RunContext) -> Result<Decision, BoxError> {
        std::future::pending().await
    }
}

#[tokio::test]
async fn an_input_with_an_id_is_taken_once() {
    let (model, agent) = scripted(["One.", "Two."]);
    let (agent, session) = (agent.build().unwrap(), Session::new());
    let (prompt, signal) = (|| Input::new("Hi").id("a"), || Input::signal("timer", "Ring").id("b"));

    assert_eq!(agent.run(&session, prompt()).await.text(), "One.");
    assert_eq!(agent.run(&session, prompt()).await.text(), "One.");
    assert_eq!(agent.run(&session, signal()).await.text(), "Two.");
    let session = reopened(&session).await;
    for repeat in [signal(), prompt()] {
        assert_eq!(agent.run(&session, repeat).await.stop, RunStop::Completed);
    }
    assert_eq!((model.request_count(), session.messages().len()), (2, 4));

    session.rewind(session.conversation(None, 1).await.unwrap()[0].id).await.unwrap();
    _ = agent.run(&session, prompt()).await;
    assert_eq!(session.messages(), []);
}

#[tokio::test]
async fn a_repeat_goes_on_after_a_failure_or_a_refusal_and_not_after_an_abort() {
    for kind in [ErrorKind::Auth, ErrorKind::InvalidRequest] {
        let (_, agent) = scripted([Turn::new().error(kind, "No."), "Hello.".into()]);
        let (agent, session) = (agent.build().unwrap(), Session::new());
        assert!(agent.run(&session, Input::new("Hi").id("a")).await.stop.is_failure());
        assert_eq!(agent.run(&session, Input::new("Hi").id("a")).await.text(), "Hello.");
        assert_eq!(said(&session.messages()), ["Hi"]);
    }

    let (model, agent) = scripted([Turn::new().text("Well").stall()]);
    let (agent, session) = (agent.build().unwrap(), Session::new());
    let mut run = agent.run(&session, Input::new("Hi").id("a"));
    while run.next().await.unwrap().text().is_none() {}
    drop(run);
    assert_eq!(agent.run(&session, Input::new("Hi").id("a")).await.stop, RunStop::Aborted);
    assert_eq!(model.request_count(), 1);
}

#[tokio::test]
async fn steering_with_an_id_is_taken_once() {
    let (model, agent) = scripted(["One."]);
    let (agent, session) = (agent.build().unwrap(), Session::new());
    for input in [Input::new("Hi"), Input::resume()] {
        let run = agent.run(&session, input);
        (0..2).for_each(|_| run.handle().steer_once("s", "Briefly").unwrap());
        assert_eq!(run.await.undelivered, []);
    }
    assert_eq!(
        (model.request_count(), said(&session.messages())),
        (1, vec!["Hi".into(), "Briefly".into()])
    );
}

#[tokio::test]
async fn a_session_remembers_its_last_1024_ids() {
    let (agent, session) = (scripted(["Hi."]).1.build().unwrap(), Session::new());
    for id in 0..=1024 {
        _ = agent
            .run(
                &session,
                if id == 0 { Input::new("Hi") } else { Input::resume() }.id(id.to_string()),
            )
            .await;
    }
    assert_eq!(
        session.edit(|notes| ["0", "1", "1024"].map(|id| notes.has_taken(id))).await.unwrap(),
        [false, true, true]
    );
}

#[tokio::test]
async fn an_answer_after_the_deadline_is_too_late() {
    let log = Log::new();
    let job = read_only(tool("job", |_, context| {
        context.set_deadline(context.current().id, SystemTime::now() + 60 * SECOND);
        Outcome::Pending(json!(1))
    }));
    let (_, agent) = scripted(Script::positional([calls(&["job", "pay"]), "Done.".into()]));
    let limits = Limits { max_wait: Some(600 * SECOND), ..Limits::default() };
    let agent = agent
        .tool(job)
        .tool(needing(Permission::Ask, logged("pay", &log)))
        .limits(limits)
        .build()
        .unwrap();
    let session = Session::new();
    let [job, pay] = agent.run(&session, "Go").await.pending.try_into().unwrap();
    let answers = || Input::resume().deliver(job.call.id, "late").approve(pay.call.id);
    assert!(job.deadline.unwrap() + 500 * SECOND < pay.deadline.unwrap());

    let late = reopened(&session).await;
    let result = agent.run(&late, answers().sent_at(pay.deadline.unwrap())).await;
    assert_eq!(
        (result.text(), result.unused_answers),
        ("Done.".into(), vec![job.call.id, pay.call.id])
    );
    let no_answer = "Not run: permission was denied. Reason: no answer came before the deadline";
    assert_eq!(
        results(&late.messages()),
        ["Outcome unknown: no result came before the deadline.", no_answer]
    );
    assert_eq!(log.take(), NOTHING);

    assert_eq!(agent.run(&session, answers()).await.text(), "Done.");
    assert_eq!(results(&session.messages()), ["late", "ok"]);
}

#[tokio::test(start_paused = true)]
async fn an_approver_has_until_the_deadline_and_gives_way_to_a_suspension() {
    let agent = |max_wait| {
        let agent =
            scripted(Script::positional([calls(&["pay"]), "Done.".into()])).1.approver(Absent);
        agent
            .tool(needing(Permission::Ask, filler("pay", 1)))
            .limits(Limits { max_wait, ..Limits::default() })
    };
    let (session, result) = go(agent(Some(60 * SECOND))).await;
    assert_eq!(result.text(), "Done.");
    assert!(session.export().await.unwrap().contains(r#""by":"deadline""#));

    let result = suspended(&agent(None).build().unwrap(), &Session::new()).await;
    assert_eq!((result.stop, result.pending.len()), (RunStop::Suspended, 1));
}

#[tokio::test(start_paused = true)]
async fn a_suspension_lets_a_call_finish_with_its_nested_calls_and_starts_no_other() {
    let log = Log::new();
    let script = slow_tool("script", |_, context| async move {
        context.call("a", json!({})).await;
        (*context.call("a", json!({})).await).clone().into()
    });
    let (_, agent) = scripted([calls(&["script", "b"]), "Done.".into()]);
    let (agent, session) = (
        agent.tool(script).tool(slow("a", &log)).tool(slow("b", &log)).build().unwrap(),
        Session::new(),
    );

    assert_eq!(suspended(&agent, &session).await.stop, RunStop::Suspended);
    assert_eq!(log.take(), ["a", "a"]);

    let session = reopened(&session).await;
    assert_eq!(agent.run(&session, Input::resume()).await.text(), "Done.");
    assert_eq!(
        (log.take(), results(&session.messages())),
        (vec!["b".into()], vec!["ok".into(); 2])
    );
}

#[tokio::test(start_paused = true)]
async fn a_suspension_leaves_children_to_be_resumed() {
    for is_background in [false, true] {
        let log = Log::new();
        let child = scripted([calls(&["a", "b"]), "Found.".into()])
            .1
            .tool(slow("a", &log))
            .tool(slow("b", &log));
        let child = Child::new("helper", child.build().unwrap());
        let ask = Turn::new().call("helper", json!({"task": "Look."}));
        let agent = scripted(Script::positional([ask, "Done.".into()])).1;
        let agent = match is_background {
            true => agent.with(BackgroundAgents::new().child(child, "Helps.")),
            false => agent.tool(sub_agent_tool(child, "Helps.")),
        };
        let (agent, session) = (agent.build().unwrap(), Session::new());

        assert_eq!(suspended(&agent, &session).await.stop, RunStop::Suspended);
        assert_eq!(log.take(), ["a"]);
        assert_eq!(agent.run(&session, Input::resume()).await.text(), "Done.");
        assert_eq!(log.take(), ["b"]);
        assert!(format!("{:?}", session.messages()).contains("Found."));
    }
}

#[tokio::test(start_paused = true)]
async fn every_budget_holds_across_resumes_until_the_next_prompt() {
    let free = Limits::default();
    for (limits, stop) in [
        (Limits { max_turns: 3, ..free }, RunStop::MaxTurns),
        (Limits { max_tokens: Some(3500), ..free }, Budget::Tokens.into()),
        (Limits { max_cost: Some(3.5), ..free }, Budget::Cost.into()),
        (Limits { max_tool_calls: Some(3), ..free }, Budget::ToolCalls.into()),
        (Limits { max_time: Some(SECOND * 5 / 2), ..free }, Budget::Time.into()),
    ] {
        let (log, mut session) = (Log::new(), Session::new());
        let model =
            FauxAdapter::new(Script::from_fn(|_| calls(&["pay"]).usage(Usage::new(990, 10))));
        let model = model.capabilities(|it| it.price = Some(Price::new(1000.0, 1000.0)));
        let agent = Agent::builder(model).tool(needing(Permission::Ask, slow("pay", &log)));
        let agent = agent.limits(limits).build().unwrap();
        for _ in 0..2 {
            let mut result = agent.run(&session, "Go").await;
            for _ in 0..9 {
                let Some(pending) = result.pending.first() else { break };
                sleep(60 * SECOND).await;
                session = reopened(&session).await;
                result = agent.run(&session, Input::resume().approve(pending.call.id)).await;
            }
            assert_eq!((&result.stop, log.take().len()), (&stop, 3));
            if stop != RunStop::MaxTurns {
                assert_eq!(agent.run(&session, Input::resume()).await.stop, stop);
            }
        }
    }
}
