//! Modes: their fields, their stack and the ceiling.

use hames::{Keep, modes::ModeError};

use crate::support::*;

/// Applies the change that its input spells, and says how that went.
fn switch() -> AnyTool {
    let switch = tool("switch", |input, context| {
        let changed = context.change_mode(serde_json::from_value(input["to"].clone()).unwrap());
        changed.map_or_else(|error| error.to_string(), |()| "switched".into())
    });
    switch.configure(|it| it.always_visible = true)
}

fn to(change: Value) -> Turn {
    Turn::new().call("switch", json!({"to": change}))
}

#[tokio::test]
async fn the_top_of_the_stack_sets_the_overlay_and_the_tools() {
    let script = [
        to(json!({"push": "edit"})),
        to(json!({"push": "plan"})),
        to(json!({"set": "free"})),
        to(json!("pop")),
        to(json!("pop")),
        to(json!({"push": "nope"})),
        "Done.".into(),
    ];
    let (model, agent) = scripted(script);
    let agent = agent
        .instructions("Base.")
        .tool(switch())
        .tool(filler("read", 1))
        .tool(filler("write", 1))
        .mode(ModeProfile::new("plan").overlay("Plan.").tools(["read"]))
        .mode(ModeProfile::new("edit").overlay("Edit.").tools(["write"]))
        .mode(ModeProfile::new("free"))
        .initial_mode("plan");
    let session = Session::new();

    let (events, _) = watch(agent.build().unwrap().run(&session, "Go")).await;

    let frames =
        model.requests().into_iter().map(|it| format!("{} {}", it.system, offered(&it).join(" ")));
    let (plan, edit) = ("Base.\n\nPlan. switch read", "Base.\n\nEdit. switch write");
    assert_eq!(
        frames.collect::<Vec<_>>(),
        [plan, edit, plan, "Base. switch read write", edit, plan, plan]
    );
    let changes = events.iter().filter_map(|event| match event {
        RunEvent::ModeChanged { mode } => mode.as_deref(),
        _ => None,
    });
    assert_eq!(changes.collect::<Vec<_>>(), ["edit", "plan", "free", "edit", "plan"]);
    let unknown = "unknown mode `nope`; the agent's modes are `plan`, `edit`, `free`";
    assert_eq!(results(&session.messages()).pop().unwrap(), unknown);
}

#[tokio::test]
async fn the_caller_and_a_hook_change_the_mode_and_the_change_outlasts_the_run() {
    let hook = on_pre_llm(|it| {
        if it.run.mode().is_some_and(|mode| mode.name == "b") {
            it.run.change_mode(ModeChange::Push("c".into()))?;
        }
        Ok(TurnPlan::default())
    });
    let (model, agent) = scripted(["1", "2", "3", "4"]);
    let modes = ["a", "b", "c"].map(|name| ModeProfile::new(name).overlay(name));
    let agent = modes.into_iter().fold(agent, AgentBuilder::mode).hook(hook).build().unwrap();
    let session = Session::new();

    agent.run(&session, Input::new("Go").mode("a")).await.answer().unwrap();
    agent.run(&session, "Go").await.answer().unwrap();
    let run = agent.run(&session, "Go");
    let handle = run.handle();
    handle.change_mode(ModeChange::Push("b".into())).unwrap();
    assert!(matches!(
        handle.change_mode(ModeChange::Set("z".into())),
        Err(ModeError::Unknown { .. })
    ));
    run.await.answer().unwrap();
    assert_eq!(session.identity().modes, ["a", "b", "c"]);
    agent.run(&session, Input::new("Go").mode("a")).await.answer().unwrap();

    let systems: Vec<_> = model.requests().iter().map(|it| it.system.to_string()).collect();
    assert_eq!(systems, ["a", "a", "c", "a"]);
    assert_eq!(session.identity().modes, ["a", "b", "a"]);
    assert_eq!(handle.change_mode(ModeChange::Pop), Err(ModeError::Ended));
}

#[tokio::test]
async fn a_context_kept_from_an_ended_run_cannot_change_a_later_runs_mode() {
    let kept = std::sync::OnceLock::<RunContext>::new();
    let outcomes = Log::<Result<(), ModeError>>::new();
    let log = outcomes.clone();
    let hook = on_pre_llm(move |it| {
        log.push(kept.get_or_init(|| it.run.clone()).change_mode(ModeChange::Pop));
        Ok(TurnPlan::default())
    });
    let agent = scripted(["1", "2"]).1.hook(hook).build().unwrap();
    let session = Session::new();

    agent.run(&session, "Go").await.answer().unwrap();
    agent.run(&session, "Go").await.answer().unwrap();

    assert_eq!(outcomes.take(), [Ok(()), Err(ModeError::Ended)]);
}

#[tokio::test]
async fn a_change_in_mid_batch_governs_the_calls_not_yet_started() {
    for switch in [switch(), read_only(switch())] {
        let log: Log = Log::new();
        let batch = calls(&["old"])
            .call("switch", json!({"to": {"set": "after"}}))
            .call("new", json!({}))
            .call("old", json!({}));
        let agent = scripted([batch, "Done.".into()])
            .1
            .tool(switch)
            .tool(logged("old", &log))
            .tool(logged("new", &log))
            .mode(ModeProfile::new("before").tools(["old"]))
            .mode(ModeProfile::new("after").tools(["new"]))
            .initial_mode("before");

        let (session, _) = go(agent).await;

        assert_eq!(log.take(), ["old", "new"]);
        let hidden = "Not run: there is no tool `old`. The available tools are `switch`, `new`.";
        assert_eq!(results(&session.messages()), ["ok", "switched", "ok", hidden]);
    }
}

#[tokio::test]
async fn a_tool_cannot_enter_a_mode_past_the_ceiling() {
    let ask = |name: &str| ModeProfile::new(name).permission(Permission::Ask);
    let modes = [
        (ask("top").tools(["a"]), true),
        (ask("fewer").tools(NOTHING), true),
        (ask("stricter").tools(["a"]).permission(Permission::Deny), true),
        (ask("more").tools(["a", "b"]), false),
        (ask("all"), false),
        (ModeProfile::new("laxer").tools(["a"]), false),
    ];
    let script: Script = modes.iter().map(|(mode, _)| to(json!({"set": mode.name}))).collect();
    let agent = scripted(script.then("Done.")).1.tool(read_only(switch()));
    let agent = agent.tool(filler("a", 1)).tool(filler("b", 1)).ceiling("top");

    let (session, _) =
        go(modes.iter().fold(agent, |agent, (mode, _)| agent.mode(mode.clone()))).await;

    let expected = modes.map(|(mode, is_within)| match is_within {
        true => "switched".into(),
        false => format!("mode `{}` allows more than the ceiling, `top`", mode.name),
    });
    assert_eq!(results(&session.messages()), expected);
    assert_eq!(session.identity().modes, ["stricter"]);
}

#[tokio::test]
async fn a_runs_ceiling_holds_whatever_mode_is_in_force() {
    let log: Log = Log::new();
    let (model, agent) = scripted(rounds("a", 1).then(calls(&["a"])).then("Done."));
    let agent = agent
        .tool(logged("a", &log))
        .tool(logged("b", &log))
        .mode(ModeProfile::new("guest").tools(["a"]).permission(Permission::Deny))
        .mode(ModeProfile::new("free"))
        .ceiling("free");
    let (agent, session) = (agent.build().unwrap(), Session::new());

    agent.run(&session, Input::new("Go").mode("free").ceiling("guest")).await.answer().unwrap();
    assert_eq!(log.take(), NOTHING);
    agent.run(&session, "Go").await.answer().unwrap();

    assert_eq!(log.take(), ["a"]);
    let requests = model.requests();
    assert_eq!((offered(&requests[0]), offered(&requests[2])), (vec!["a"], vec!["a", "b"]));
}

#[tokio::test]
async fn the_stop_predicate_sees_each_turn_and_ends_the_run() {
    let mode = ModeProfile::new("plan").stop_when(|turn| {
        let submitted = turn.calls.iter().any(|it| it.call.name == "submit" && !it.output.is_error);
        submitted && turn.reply.text() == "Ready."
    });
    let script =
        [calls(&["submit"]), calls(&["nope"]).text("Ready."), calls(&["submit"]).text("Ready.")];
    let agent = scripted(script).1.tool(filler("submit", 1)).mode(mode).initial_mode("plan");

    let (session, result) = go(agent).await;

    assert_eq!((result.stop, result.turns), (RunStop::ModeStop { mode: "plan".into() }, 3));
    assert_goes_on(&session).await;
}

#[test]
fn a_name_that_refers_to_nothing_fails_at_build_time() {
    let agent = || scripted(Script::new()).1.tool(filler("read", 1)).tool(filler("search", 1));
    let plan = || ModeProfile::new("plan");
    let forced = Settings { tool_choice: ToolChoice::Tool("serach".into()), ..Settings::default() };
    let errors = [
        agent().mode(plan().tools(["read", "serach"])),
        agent().mode(plan().keep(Keep::ToolResults("serach".into()))),
        agent().settings(forced),
        agent().mode(plan()).mode(plan()),
        agent().mode(plan()).initial_mode("pln"),
        agent().ceiling("plan"),
    ];

    let errors = errors.map(|agent| agent.build().unwrap_err().to_string());

    insta::assert_snapshot!(errors.join("\n"), @r"
    mode `plan` lists unknown tool `serach`; registered tools are `read`, `search`
    mode `plan` lists unknown tool `serach`; registered tools are `read`, `search`
    the tool choice lists unknown tool `serach`; registered tools are `read`, `search`
    two modes are named `plan`; rename one
    unknown mode `pln`; the agent's modes are `plan`
    unknown mode `plan`; the agent's modes are none
    ");
}

#[tokio::test]
async fn a_run_in_an_unknown_mode_does_not_start() {
    let agent = scripted(Script::new()).1.build().unwrap();
    for input in [Input::new("Go").mode("plan"), Input::new("Go").ceiling("plan")] {
        let result = agent.run(&Session::new(), input).await;

        let message = "unknown mode `plan`; the agent's modes are none".into();
        assert_eq!(result.stop, RunStop::Misconfigured { message });
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_reaches_a_safe_call_that_is_still_waiting_for_its_place() {
    let log: Log = Log::new();
    let lock = slow_tool("lock", |_, context| async move {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        context.change_mode(ModeChange::Push("bare".into())).unwrap();
        "ok".into()
    });
    let agent = scripted([calls(&["lock", "a"]), "Done.".into()])
        .1
        .tool(read_only(lock))
        .tool(read_only(logged("a", &log)))
        .mode(ModeProfile::new("bare").tools(NOTHING))
        .limits(Limits { max_parallel_calls: 1, ..Limits::default() });

    let (session, _) = go(agent).await;

    assert_eq!(log.take(), NOTHING);
    assert!(results(&session.messages())[1].ends_with("`a` is not available in this mode"));
}

#[tokio::test]
async fn a_runs_ceiling_cannot_lift_the_agents() {
    let (log, refusals): (Log, Log) = (Log::new(), Log::new());
    let told = refusals.clone();
    let escape = on_pre_llm(move |it| {
        told.push(it.run.change_mode(ModeChange::Set("free".into())).unwrap_err().to_string());
        Ok(TurnPlan::default())
    });
    let guest = ModeProfile::new("guest").permission(Permission::Deny);
    let agent = scripted(rounds("a", 1)).1.tool(logged("a", &log)).hook(escape);
    let agent = agent.mode(guest).mode(ModeProfile::new("free")).ceiling("guest").build().unwrap();

    agent.run(&Session::new(), Input::new("Go").ceiling("free")).await.answer().unwrap();

    assert_eq!(log.take(), NOTHING);
    assert_eq!(refusals.take(), ["mode `free` allows more than the ceiling, `guest`"; 2]);
}

#[tokio::test]
async fn a_runs_ceiling_outlasts_a_pause_or_a_crash_until_another_or_a_prompt_replaces_it() {
    let log: Log = Log::new();
    let agent = || {
        let script = Script::positional([calls(&["ask"]), calls(&["a"]), "Done.".into()]);
        let ask = needing(Permission::Ask, read_only(filler("ask", 1)));
        scripted(script).1.tool(ask).tool(logged("a", &log)).mode(ModeProfile::new("free"))
    };
    let guest = ModeProfile::new("guest").permission(Permission::Deny);
    let (without, agent) = (agent().build().unwrap(), agent().mode(guest).build().unwrap());
    let session = Session::new();
    let call = agent.run(&session, Input::new("Go").ceiling("guest")).await.pending[0].call.id;
    let journal = session.export().await.unwrap();
    let steps = hames_eval::timeline(&session.records().await.unwrap());
    assert!(steps.iter().any(|it| it.label == "ceiling" && it.text == "guest"));
    let restarted = || Session::import(&journal).unwrap();
    let crashed = Session::import(journal.trim_end().rsplit_once('\n').unwrap().0).unwrap();

    for (session, input, runs) in [
        (restarted(), Input::resume(), 0),
        (crashed, Input::resume(), 0),
        (restarted(), Input::resume().ceiling("free"), 1),
        (restarted(), Input::new("Go on"), 1),
    ] {
        agent.run(&session, input.approve(call)).await.answer().unwrap();
        assert_eq!(log.take().len(), runs);
    }
    let stop = without.run(&restarted(), Input::resume().approve(call)).await.stop;
    assert!(matches!(stop, RunStop::Misconfigured { message } if message.contains("`guest`")));
}

#[tokio::test]
async fn a_change_through_the_handle_is_announced_once() {
    let agent = scripted(["Done."]).1.mode(ModeProfile::new("a")).build().unwrap();
    let mut run = agent.run(&Session::new(), "Go");
    run.handle().change_mode(ModeChange::Push("a".into())).unwrap();

    let mut announced = Vec::new();
    while let Some(event) = run.next().await {
        if let RunEvent::ModeChanged { mode } = event {
            announced.extend(mode);
        }
    }

    assert_eq!(announced, ["a"]);
}
