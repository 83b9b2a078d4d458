//! Nothing that binds a parent can be escaped by delegating.

use std::sync::{Arc, Mutex};

use hames::{
    AfterTool, AgentBuilder, BackgroundAgents, Budget, PostTool, PreTool, Usage,
    prelude::*,
    seams::ops::{Admission, Meter, ModelCall},
    sub_agents::Narrowing,
};
use hames_eval::{FauxAdapter, Turn};
use serde_json::json;

use crate::support::*;

/// What a child that reads and then writes gets done under `rules`, in the foreground and in the background.
async fn attempt(
    rules: impl Fn(AgentBuilder, &Desk) -> AgentBuilder,
    narrowing: Narrowing,
) -> (Vec<String>, FauxAdapter) {
    let child = plays([call("read", "a"), call("write", "b")]);
    let mut done = Vec::new();
    for background in [false, true] {
        let desk = Desk::default();
        let worker =
            worker(on(&child).tool(desk.read()).tool(desk.write())).narrow(narrowing.clone());
        let parent = rules(on(&plays([delegate("worker", ["Edit."])])), &desk);
        let parent = match background {
            true => parent.with(BackgroundAgents::new().child(worker, "Works.")),
            false => parent.tool(hire(worker)),
        };
        assert_eq!(go(parent).await.stop, RunStop::Completed);
        done.push(desk.ran());
    }
    assert_eq!(done[0], done[1]);
    (done.remove(0), child)
}

async fn under(rules: impl Fn(AgentBuilder, &Desk) -> AgentBuilder) -> (Vec<String>, FauxAdapter) {
    attempt(rules, Narrowing::default()).await
}

fn read_only() -> ModeProfile {
    ModeProfile::new("plan").permission(Permission::Deny)
}

#[tokio::test]
async fn under_a_read_only_parent_a_child_reads_but_is_refused_a_write() {
    let (ran, child) = under(|parent, _| parent.mode(read_only()).initial_mode("plan")).await;

    assert_eq!(ran, ["read a"]);
    let refusal = "Not run: permission was denied. Reason: mode `plan` does not allow this call";
    assert_eq!(results(&child), ["did read a", refusal]);
}

#[tokio::test]
async fn the_parents_ceiling_binds_a_child() {
    assert_eq!(under(|parent, _| parent.mode(read_only()).ceiling("plan")).await.0, ["read a"]);
}

#[tokio::test]
async fn a_coordinator_with_few_tools_can_delegate_to_a_child_with_more() {
    let lead = || ModeProfile::new("lead").tools(["worker"]);

    let (ran, _) = under(|parent, _| parent.mode(lead()).initial_mode("lead")).await;

    assert_eq!(ran, ["read a", "write b"]);
}

#[tokio::test]
async fn a_tool_that_the_parents_mode_hides_is_hidden_from_a_child() {
    let lead = || ModeProfile::new("lead").tools(["worker"]);

    let (ran, child) =
        under(|parent, desk| parent.tool(desk.write()).mode(lead()).initial_mode("lead")).await;

    assert_eq!((ran, offered(&child)), (vec!["read a".into()], vec!["read".into()]));
}

#[tokio::test]
async fn narrowing_takes_permission_and_tools_away() {
    let strict = Narrowing { permission: Permission::Deny, ..Narrowing::default() };
    let blind = Narrowing { hidden: ["read".into()].into(), ..Narrowing::default() };

    assert_eq!(attempt(|parent, _| parent, strict).await.0, ["read a"]);
    assert_eq!(attempt(|parent, _| parent, blind).await.0, ["write b"]);
}

struct Censor;

impl Hook for Censor {
    async fn on_pre_tool(&self, it: PreTool<'_>) -> HookResult<Verdict> {
        Ok(match it.child {
            Some(child) if it.call.name == "write" => Verdict::Deny(format!("not {}", child.name)),
            _ => Verdict::Allow,
        })
    }

    async fn on_post_tool(&self, _: PostTool<'_>) -> HookResult<AfterTool> {
        Ok(AfterTool::default().replace("[redacted]".into()))
    }
}

#[tokio::test]
async fn the_parents_tool_hooks_govern_a_child() {
    let (ran, child) = under(|parent, _| parent.hook(Censor)).await;

    assert_eq!(ran, ["read a"]);
    assert_eq!(
        results(&child),
        ["[redacted]", "Not run: permission was denied. Reason: not worker"]
    );
}

#[tokio::test]
async fn a_child_cannot_widen_its_rules_by_changing_its_own_mode() {
    let desk = Desk::default();
    let child = plays([call("enter", "act"), call("write", "b")]);
    let worker = worker(on(&child).tool(Enter).tool(desk.write()).mode(ModeProfile::new("act")));
    let parent = on(&plays([delegate("worker", ["Edit."])])).tool(hire(worker));

    _ = go(parent.mode(read_only()).mode(ModeProfile::new("act")).initial_mode("plan")).await;

    assert_eq!(results(&child)[0], "entered");
    assert!(desk.ran().is_empty());
}

/// Ten children at once, none of which would ever stop.
fn spendthrifts(desk: &Desk) -> AgentBuilder {
    let child = staged(|task, _| call("read", task).text("Still looking. ".repeat(20)));
    let worker = worker(on(&child).tool(desk.read()).max_turns(1_000));
    let parent = plays([delegate("worker", (0..10).map(|n| n.to_string()))]);
    on(&parent).tool(hire(worker).parallel(true))
}

#[tokio::test]
async fn children_cannot_outspend_the_trees_tokens() {
    let limits = Limits { max_tokens: Some(20_000), ..Limits::default() };
    let agent = spendthrifts(&Desk::default()).limits(limits).build().unwrap();

    let (events, result) = watch(agent.run(&Session::new(), "Go")).await;

    let out_of_tokens = RunStop::from(Budget::Tokens);
    assert_eq!(child_ends(&events), vec![out_of_tokens.clone(); 10]);
    assert_eq!(result.stop, out_of_tokens);
    assert!((15_000..=20_000).contains(&result.usage.total_tokens()), "{:?}", result.usage);
}

#[tokio::test]
async fn children_cannot_outspend_the_trees_tool_calls() {
    let desk = Desk::default();
    let limits = Limits { max_tool_calls: Some(35), ..Limits::default() };

    _ = go(spendthrifts(&desk).limits(limits)).await;

    assert_eq!(desk.ran().len(), 35 - 10);
}

#[derive(Clone, Default)]
struct Purse(Arc<Mutex<(usize, Usage)>>);

impl Meter for Purse {
    async fn admit(&self, _: ModelCall<'_>) -> Result<Admission, BoxError> {
        let admitted = &mut self.0.lock().unwrap().0;
        *admitted += 1;
        Ok(if *admitted > 21 { Admission::Refuse("empty".into()) } else { Admission::Admit })
    }

    async fn record(&self, _: ModelCall<'_>, usage: Usage) -> Result<(), BoxError> {
        self.0.lock().unwrap().1 += usage;
        Ok(())
    }
}

#[tokio::test]
async fn the_parents_meter_sees_and_refuses_childrens_calls() {
    let (desk, purse) = (Desk::default(), Purse::default());

    let result = go(spendthrifts(&desk).meter(purse.clone())).await;

    assert_eq!((result.stop, desk.ran().len()), (Budget::Meter("empty".into()).into(), 20));
    assert_eq!(purse.0.lock().unwrap().1, result.usage);
}

#[tokio::test(start_paused = true)]
async fn aborting_or_dropping_a_parent_stops_its_busy_children() {
    for dropped in [false, true] {
        let desk = Desk::default();
        let child = staged(|task, _| match task {
            "think" => Turn::new().delay(10 * SECOND).call("read", json!({"what": "late"})),
            _ => Turn::new().call("read", json!({"what": "slow", "seconds": 10})),
        });
        let worker = || on(&child).tool(desk.read()).build().unwrap();
        let both = delegate("behind", ["think", "work"])
            .call("worker", json!({"task": "think"}))
            .call("worker", json!({"task": "work"}));
        let agent = on(&plays([both]))
            .with(BackgroundAgents::new().child(hames::Child::new("behind", worker()), "Works."))
            .tool(hire(hames::Child::new("worker", worker())).parallel(true));
        let (agent, session) = (agent.build().unwrap(), Session::new());
        let mut run = agent.run(&session, "Go");
        while tokio::time::timeout(SECOND, run.next()).await.is_ok() {}

        if dropped {
            drop(run);
        } else {
            run.handle().abort();
            let (events, result) = watch(run).await;
            assert_eq!(child_ends(&events), vec![RunStop::Aborted; 4]);
            assert_eq!(result.stop, RunStop::Aborted);
        }
        tokio::time::sleep(100 * SECOND).await;

        assert_eq!(session.last_stop(), Some(RunStop::Aborted));
        assert_eq!(agent.run(&session, "And now?").await.stop, RunStop::Completed);
        assert_eq!((child.request_count(), desk.ran()), (4, vec!["read slow".into(); 2]));
    }
}
