use hames::{
    BackgroundAgents, Child, Pending, RunContext,
    prelude::*,
    seams::surface::{Approver, Decision},
};
use hames_eval::FauxAdapter;

use crate::support::*;

/// Writes `task1`, then `task2`.
fn writes_twice() -> FauxAdapter {
    staged(|task, turn| match turn {
        0 | 1 => call("write", &format!("{task}{}", turn + 1)),
        _ => format!("Wrote {task}.").into(),
    })
}

struct AllowsFirsts;

impl Approver for AllowsFirsts {
    async fn approve(&self, request: &Pending, _: &RunContext) -> Result<Decision, BoxError> {
        let is_first = request.call.input["what"] == "a1" && &*request.path[0].name == "worker";
        Ok(if is_first { Decision::Allow } else { Decision::Deny("no".into()) })
    }
}

#[tokio::test]
async fn a_childs_ask_is_denied_unless_it_is_forwarded() {
    for (forward, expected) in [(false, &[][..]), (true, &["write a1"])] {
        let desk = Desk::default();
        let worker = worker(on(&writes_twice()).tool(desk.guarded_write()));
        let worker = if forward { worker.forward_approvals(true) } else { worker };
        let parent = on(&plays([delegate("worker", ["a"])])).tool(hire(worker));

        let result = go(parent.approver(AllowsFirsts)).await;

        assert_eq!(result.stop, RunStop::Completed);
        assert_eq!(desk.ran(), expected);
    }
}

#[tokio::test]
async fn a_childs_own_approver_cannot_grant_what_the_parent_must_be_asked() {
    let desk = Desk::default();
    let worker = worker(on(&writes_twice()).tool(desk.write()).approver(AllowsFirsts));
    let parent = on(&plays([delegate("worker", ["a"])])).tool(hire(worker));

    _ = go(parent.mode(ModeProfile::new("ask").permission(Permission::Ask)).initial_mode("ask"))
        .await;

    assert!(desk.ran().is_empty());
}

/// Two instances each ask twice. One answer is given per restart, and `b1` is denied.
async fn answer_one_by_one(agent: Agent) -> Vec<String> {
    let (mut session, mut input) = (Session::new(), Input::new("Go"));
    let (mut asked, mut surfaced) = (Vec::new(), 0);
    for _ in 0..5 {
        let (events, result) = watch(agent.run(&session, input)).await;
        let is_request = |it: &&RunEvent| matches!(it, RunEvent::Child { event, .. } if matches!(**event, RunEvent::ApprovalRequested { .. }));
        surfaced += events.iter().filter(is_request).count();
        session = restart(&session).await;
        assert_eq!(session.pending(), result.pending);
        let Some(last) = result.pending.last() else {
            assert_eq!((result.stop, surfaced), (RunStop::Completed, 4));
            return asked;
        };
        assert_eq!(result.stop, RunStop::Paused);
        let what = last.call.input["what"].as_str().unwrap();
        input = match what {
            "b1" => Input::resume().deny(last.call.id, "not that"),
            _ => Input::resume().approve(last.call.id),
        };
        asked.push(what.to_owned());
    }
    panic!("it never completed; asked {asked:?}");
}

fn forwarding(model: &FauxAdapter, desk: &Desk) -> Child {
    worker(on(model).tool(desk.guarded_write())).forward_approvals(true)
}

#[tokio::test]
async fn each_instances_approvals_surface_and_reach_it_across_restarts() {
    let (desk, child) = (Desk::default(), writes_twice());
    let parent = plays([delegate("worker", ["a", "b"])]);
    let agent = on(&parent).tool(hire(forwarding(&child, &desk)).parallel(true));

    let asked = answer_one_by_one(agent.build().unwrap()).await;

    assert_eq!(asked, ["b1", "b2", "a1", "a2"]);
    assert_eq!(desk.ran(), ["write b2", "write a1", "write a2"]);
    assert_eq!((parent.request_count(), child.request_count()), (2, 6));
    assert_eq!(results(&parent), ["Wrote a.", "Wrote b."]);
}

#[tokio::test]
async fn a_parent_that_waits_for_paused_background_children_pauses_and_spends_nothing() {
    let (desk, child) = (Desk::default(), writes_twice());
    let parent = plays([delegate("worker", ["a", "b"]).call("wait_agents", serde_json::json!({}))]);
    let agent =
        on(&parent).with(BackgroundAgents::new().child(forwarding(&child, &desk), "Works."));

    let asked = answer_one_by_one(agent.build().unwrap()).await;

    assert_eq!(asked, ["b1", "b2", "a1", "a2"]);
    assert_eq!(desk.ran(), ["write b2", "write a1", "write a2"]);
    assert_eq!((parent.request_count(), child.request_count()), (2, 6));
    assert_eq!(tagged(&parent, "signal"), ["Wrote b.", "Wrote a."]);
}

#[tokio::test]
async fn an_idle_parent_pauses_for_its_background_childrens_approvals() {
    let (desk, child) = (Desk::default(), writes_twice());
    let parent = plays([delegate("worker", ["a", "b"])]);
    let agent =
        on(&parent).with(BackgroundAgents::new().child(forwarding(&child, &desk), "Works."));

    answer_one_by_one(agent.build().unwrap()).await;

    assert_eq!((desk.ran().len(), child.request_count()), (3, 6));
    assert_eq!(tagged(&parent, "signal"), ["Wrote b.", "Wrote a."]);
}

#[tokio::test]
async fn a_grandchilds_approval_needs_forwarding_at_every_level() {
    for (forward, stop) in [(true, RunStop::Paused), (false, RunStop::Completed)] {
        let (desk, middle) = (Desk::default(), plays([delegate("worker", ["a"])]));
        let middle = worker(on(&middle).tool(hire(forwarding(&writes_twice(), &desk))));
        let middle = middle.allow_nested(true).forward_approvals(forward);

        let result = go(on(&plays([delegate("worker", ["a"])])).tool(hire(middle))).await;

        assert_eq!((result.stop, desk.ran().len()), (stop, 0));
        assert!(result.pending.iter().all(|pending| pending.path.len() == 2));
    }
}

#[tokio::test]
async fn a_new_prompt_ends_a_paused_child_without_running_its_call() {
    let (desk, child) = (Desk::default(), writes_twice());
    let agent = on(&plays([delegate("worker", ["a"])])).tool(hire(forwarding(&child, &desk)));
    let (agent, session) = (agent.build().unwrap(), Session::new());
    let call = agent.run(&session, "Go").await.pending[0].call.id;

    let moved_on = agent.run(&session, "Never mind.").await;
    let late = agent.run(&session, Input::resume().approve(call)).await;

    assert_eq!((moved_on.stop, moved_on.pending), (RunStop::Completed, vec![]));
    assert_eq!((late.unused_answers, desk.ran().len(), child.request_count()), (vec![call], 0, 1));
}
