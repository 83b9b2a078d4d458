//! Each test runs one script under a profile with and without one field.

use hames::{
    AgentProfile, AnyTool, Budget, Catalog, PreTool, RunContext, RunResult, prelude::*,
    tools::ToolSource,
};
use hames_eval::{FauxAdapter, Turn};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::*;

#[derive(Clone)]
struct Remote(AnyTool);

impl ToolSource for Remote {
    async fn tools(&self, _: &RunContext) -> Result<Vec<AnyTool>, BoxError> {
        Ok(vec![self.0.clone()])
    }

    fn may_provide(&self, name: &str) -> bool {
        name == self.0.name()
    }
}

/// Takes two seconds over each call to `slow`.
struct Dawdler;

impl Hook for Dawdler {
    async fn on_pre_tool(&self, it: PreTool<'_>) -> HookResult<Verdict> {
        if it.call.input["what"] == "slow" {
            tokio::time::sleep(2 * SECOND).await;
        }
        Ok(Verdict::Allow)
    }
}

struct Trial {
    name: String,
    result: RunResult,
    ran: Vec<String>,
    seconds: u64,
    main: FauxAdapter,
    other: FauxAdapter,
}

/// `main` plays `turns` for the user. For a task, either model delegates if told to nest, or else writes it.
async fn trial(fields: &Value, turns: &[Turn]) -> Trial {
    let model = || {
        let turns = turns.to_vec();
        let reply = move |prompt: &str, turn: usize| match (prompt, turn) {
            ("Go", _) => turns.get(turn).cloned().unwrap_or_else(|| "Done.".into()),
            ("nest", 0) => delegate("leaf", ["deep"]),
            (task, 0) => call("write", task).delay(SECOND),
            _ => "Done.".into(),
        };
        staged(reply).capabilities(|it| it.context_window = 8_000)
    };
    let (desk, main, other) = (Desk::default(), model(), model());
    let models = (main.clone(), other.clone());
    let find = move |name: &str| {
        Ok::<_, BoxError>(if name == "main" { models.0.clone() } else { models.1.clone() })
    };
    let shelf =
        Shelf::default().with("haiku", "Poems.", "").with("tax", &"Returns. ".repeat(50), "");
    let catalog = Catalog::new(find).tool(desk.read()).tool(desk.write()).tool(Enter);
    let catalog = catalog.tool_source("remote", Remote(desk.tool("fetch"))).skills(shelf);
    let mut profile = json!({"name": "lead", "model": "main", "tools": ["read", "write", "enter"]});
    profile.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let profile = AgentProfile::from_json(&profile.to_string()).unwrap();
    let agent = profile.builder(&catalog).await.unwrap().hook(Dawdler).build().unwrap();

    let start = Instant::now();
    let result = agent.run(&Session::new(), "Go").await;
    let (name, seconds) = (agent.name().into(), start.elapsed().as_secs());
    Trial { name, result, ran: desk.ran(), seconds, main, other }
}

/// What `observe` sees under `base`, and once `value` is put at `pointer`.
async fn effect<T>(
    mut base: Value,
    (pointer, value): (&str, Value),
    turns: &[Turn],
    observe: impl Fn(Trial) -> T,
) -> [T; 2] {
    let before = observe(trial(&base, turns).await);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    base.pointer_mut(parent).unwrap()[key] = value;
    [before, observe(trial(&base, turns).await)]
}

fn system(it: Trial) -> String {
    it.main.last_request().unwrap().system.to_string()
}

fn runs(it: Trial) -> usize {
    it.ran.len()
}

fn stop(it: Trial) -> RunStop {
    it.result.stop
}

fn tools(it: Trial) -> String {
    offered(&it.main).join(" ")
}

#[tokio::test]
async fn name_model_instructions_tools_and_settings_take_effect() {
    let none = || json!({});
    assert_eq!(effect(none(), ("/name", json!("boss")), &[], |it| it.name).await, ["lead", "boss"]);
    let asked = |it: Trial| (it.main.request_count(), it.other.request_count());
    assert_eq!(effect(none(), ("/model", json!("other")), &[], asked).await, [(1, 0), (0, 1)]);
    assert_eq!(effect(none(), ("/instructions", json!("Hush.")), &[], system).await, ["", "Hush."]);
    let fewer = ("/tools", json!(["write", "remote"]));
    assert_eq!(effect(none(), fewer, &[], tools).await, ["read write enter", "write fetch"]);
    let heat = |it: Trial| it.main.last_request().unwrap().settings.temperature;
    let warm = ("/settings", json!({"temperature": 0.5}));
    assert_eq!(effect(none(), warm, &[], heat).await, [None, Some(0.5)]);
}

#[tokio::test]
async fn each_field_of_skills_takes_effect() {
    let listed = |it: Trial| tagged(&it.main, "context").concat().matches("\n- ").count();
    let all = || json!({"skills": {}});
    assert_eq!(effect(json!({}), ("/skills", json!({})), &[], listed).await, [0, 2]);
    assert_eq!(effect(all(), ("/skills/only", json!(["tax"])), &[], listed).await, [2, 1]);
    assert_eq!(effect(all(), ("/skills/index_tokens", json!(50)), &[], listed).await, [2, 1]);
}

#[tokio::test]
async fn initial_mode_and_ceiling_take_effect() {
    let modes = || json!({"modes": [{"name": "plan", "permission": "deny"}, {"name": "act"}]});
    let write = [call("write", "a")];
    assert_eq!(effect(modes(), ("/initial_mode", json!("plan")), &write, runs).await, [1, 0]);
    let escape = [call("enter", "act"), call("write", "a")];
    assert_eq!(effect(modes(), ("/ceiling", json!("plan")), &escape, runs).await, [1, 0]);
}

#[tokio::test]
async fn each_field_of_a_mode_takes_effect() {
    let base =
        || json!({"modes": [{"name": "m"}], "initial_mode": "m", "tools": ["write", "remote"]});
    let write = [call("write", "a")];
    assert_eq!(
        effect(base(), ("/modes/0/overlay", json!("Hush.")), &[], system).await,
        ["", "Hush."]
    );
    let narrow = ("/modes/0/tools", json!(["fetch"]));
    assert_eq!(effect(base(), narrow, &[], tools).await, ["write fetch", "fetch"]);
    let ask = ("/modes/0/permission", json!("ask"));
    assert_eq!(effect(base(), ask, &write, stop).await, [RunStop::Completed, RunStop::Paused]);

    let fails_first = [Turn::new().call("write", json!({})), call("write", "a")];
    let ending = |it: Trial| (it.result.stop, it.result.turns);
    assert_eq!(
        effect(base(), ("/modes/0/stop_after", json!(["write"])), &fails_first, ending).await,
        [(RunStop::Completed, 3), (RunStop::ModeStop { mode: "m".into() }, 2)]
    );

    let mut long = vec![call("fetch", &"y".repeat(400))];
    long.resize(30, call("write", &"x".repeat(2_000)));
    let kept = |it: Trial| results(&it.main).iter().any(|it| it.starts_with("did fetch"));
    let keep = ("/modes/0/keep", json!([{"tool_results": "fetch"}]));
    assert_eq!(effect(base(), keep, &long, kept).await, [false, true]);
}

#[tokio::test(start_paused = true)]
async fn each_limit_takes_effect() {
    let base = || json!({"limits": {}});
    let timed = json!({"what": "a", "seconds": 1});
    let work = [Turn::new().call("read", timed.clone()).call("read", timed), call("read", "slow")];
    for (key, value, ended) in [
        ("max_turns", 1, RunStop::MaxTurns),
        ("max_tokens", 10, Budget::Tokens.into()),
        ("max_tool_calls", 2, Budget::ToolCalls.into()),
        ("max_seconds", 2, Budget::Time.into()),
    ] {
        let limit = (&*format!("/limits/{key}"), json!(value));
        assert_eq!(effect(base(), limit, &work, stop).await, [RunStop::Completed, ended]);
    }
    let serial = ("/limits/max_parallel_calls", json!(1));
    assert_eq!(effect(base(), serial, &work, |it| it.seconds).await, [3, 4]);
    assert_eq!(
        effect(base(), ("/limits/hook_timeout_seconds", json!(1)), &work, runs).await,
        [3, 2]
    );
    let (short, last) = (json!({"limits": {"max_turns": 1}}), ("/limits/last_turn", json!(true)));
    assert_eq!(effect(short, last, &work, |it| it.result.turns).await, [1, 2]);
}

fn team(terms: Value) -> Value {
    let mut spec =
        json!({"description": "Works.", "agent": {"name": "worker", "tools": ["write"]}});
    spec.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
    json!({"tools": [], "sub_agents": [spec]})
}

#[tokio::test(start_paused = true)]
async fn each_field_of_a_sub_agent_takes_effect() {
    let base = || team(json!({}));
    let two = [delegate("worker", ["a", "b"])];
    let about = |it: Trial| it.main.requests()[0].tools[0].description().to_owned();
    let toils = ("/sub_agents/0/description", json!("Toils."));
    assert_eq!(effect(base(), toils, &[], about).await, ["Works.", "Toils."]);
    assert_eq!(
        effect(base(), ("/sub_agents/0/agent/name", json!("w")), &[], tools).await,
        ["worker", "w"]
    );
    assert_eq!(effect(base(), ("/sub_agents/0/agent/tools", json!([])), &two, runs).await, [2, 0]);
    let own_model = ("/sub_agents/0/agent/model", json!("other"));
    assert_eq!(effect(base(), own_model, &two, |it| it.other.request_count()).await, [0, 4]);
    let parallel = ("/sub_agents/0/runs", json!("parallel"));
    assert_eq!(effect(base(), parallel, &two, |it| it.seconds).await, [2, 1]);
    let background = ("/sub_agents/0/runs", json!("background"));
    assert_eq!(
        effect(base(), background, &two, |it| tagged(&it.main, "signal").len()).await,
        [0, 2]
    );
    assert_eq!(
        effect(base(), ("/sub_agents/0/permission", json!("deny")), &two, runs).await,
        [2, 0]
    );
    let (asks, forward) =
        (team(json!({"permission": "ask"})), ("/sub_agents/0/forward_approvals", json!(true)));
    assert_eq!(effect(asks, forward, &two, stop).await, [RunStop::Completed, RunStop::Paused]);
}

#[tokio::test(start_paused = true)]
async fn nesting_and_its_depth_take_effect() {
    let leaf = json!({"description": "Digs.", "agent": {"name": "leaf", "tools": ["write"]}});
    let nested =
        team(json!({"allow_nested": true, "agent": {"name": "worker", "sub_agents": [leaf]}}));
    let shallow = ("/sub_agents/0/max_depth", json!(1));
    assert_eq!(effect(nested, shallow, &[delegate("worker", ["nest"])], runs).await, [1, 0]);
}
