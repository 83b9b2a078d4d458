//! What each hook can change, and what becomes of its failure.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use hames::{PostTool, PreLlm, hooks::Extension, session::Tagged, tools::Requirement};
use serde::{Deserialize, Serialize};

use crate::support::*;

fn failed(hook: &str, message: &str) -> RunStop {
    RunStop::HookFailed { hook: hook.into(), message: message.into() }
}

#[tokio::test]
async fn pre_llm_switches_the_model_and_settings_for_one_turn_and_the_last_hook_wins() {
    let switch = |model: FauxAdapter, temperature| {
        on_pre_llm(move |turn| {
            let settings = Settings { temperature: Some(temperature), ..Settings::default() };
            Ok(match turn.turn {
                2 => TurnPlan::default().model(model.clone()).settings(settings),
                _ => TurnPlan::default(),
            })
        })
    };
    let strong = FauxAdapter::new([calls(&["a"])]).named("strong");
    let (weak, agent) = scripted(rounds("a", 1));
    let agent = agent
        .tool(filler("a", 1))
        .hook(switch(FauxAdapter::new(Script::new()), 0.1))
        .hook(switch(strong.clone(), 0.9))
        .hook(on_pre_llm(|_| Ok(TurnPlan::default())));

    let (events, _) = watch(agent.build().unwrap().run(&Session::new(), "Go")).await;

    let models = events.iter().filter_map(|event| match event {
        RunEvent::ContextAssembled { model, .. } => Some(&**model),
        _ => None,
    });
    assert_eq!(models.collect::<Vec<_>>(), ["scripted", "strong", "scripted"]);
    assert_eq!(strong.requests()[0].settings.temperature, Some(0.9));
    assert_eq!(weak.requests()[1].settings, Settings::default());
}

#[tokio::test]
async fn post_tool_replaces_a_result_and_the_original_is_kept_nowhere() {
    let wrap = |by: &'static str| {
        on_post_tool(move |it| {
            let text = it.output.text().replace("hunter2", "***");
            Ok(AfterTool::default().replace(format!("{by}({text})").into()))
        })
    };
    let (_, agent) = scripted(rounds("read", 1));
    let agent = agent.tool(tool("read", |_, _| "hunter2")).hook(wrap("a")).hook(wrap("b"));
    let session = Session::new();

    let (events, _) = watch(agent.build().unwrap().run(&session, "Go")).await;

    assert_eq!(results(&session.messages()), ["b(a(***))"]);
    assert!(!format!("{events:?}{}", session.export().await.unwrap()).contains("hunter2"));
}

#[tokio::test]
async fn post_tool_reads_the_batch_and_ends_the_run_before_the_next_call() {
    let log: Log = Log::new();
    let hook = on_post_tool(|it| {
        let batch: Vec<_> = it.batch().iter().map(|done| done.call.name.clone()).collect();
        Ok(match &*it.call.name {
            "b" => AfterTool::default().end_run(format!("after {batch:?}")),
            _ => AfterTool::default(),
        })
    });
    let (_, agent) = scripted([calls(&["a", "b", "c"])]);
    let agent = ["a", "b", "c"].iter().fold(agent, |agent, name| agent.tool(logged(name, &log)));

    let (session, result) = go(agent.hook(hook)).await;

    assert_eq!(result.stop, RunStop::HookStop { reason: r#"after ["a"]"#.into() });
    assert_eq!(log.take(), ["a", "b"]);
    let not_run = r#"Not run: the run ended (ended by a hook: after ["a"])."#;
    assert_eq!(results(&assert_goes_on(&session).await), ["ok", "ok", not_run]);
}

#[tokio::test]
async fn post_tool_can_complete_the_run() {
    let hook = on_post_tool(|_| Ok(AfterTool::default().end_with(RunStop::Completed)));
    let (_, result) = go(scripted([calls(&["a"])]).1.tool(filler("a", 1)).hook(hook)).await;

    assert_eq!((result.stop, result.turns), (RunStop::Completed, 1));
}

#[tokio::test]
async fn pre_stop_sees_what_is_left_and_continues_the_run() {
    let hook = on_pre_stop(|end| {
        Ok(match &*end.reply.text() {
            "Draft." => BeforeStop::Continue(format!("{} turns are left.", end.remaining.turns)),
            _ => BeforeStop::Stop,
        })
    });
    let later = on_pre_stop(|end| Ok(BeforeStop::StopWith(failed("judge", &end.reply.text()))));
    let (_, agent) = scripted(["Draft.", "Final."]);

    let (session, result) = go(agent.max_turns(5).hook(hook).hook(later)).await;

    assert_eq!(result.stop, failed("judge", "Final."));
    assert_eq!(
        said(&session.messages()),
        ["Go", "<instruction>\n4 turns are left.\n</instruction>"]
    );
    assert_eq!(session.identity().user_words, ["Go"]);
}

#[tokio::test]
async fn a_hook_that_always_continues_is_held_by_the_limits() {
    let hook = on_pre_stop(|_| Ok(BeforeStop::Continue("More.".into())));
    let (_, result) = go(scripted(["1", "2", "3"]).1.max_turns(3).hook(hook)).await;

    assert_eq!((result.text().as_str(), result.stop), ("3", RunStop::MaxTurns));
}

fn compacting(script: impl Into<Script>) -> AgentBuilder {
    scripted(script).1.tool(filler("a", 400)).compaction(clear_all(&[BodyKind::Result]))
}

#[tokio::test]
async fn the_compaction_hooks_and_event_agree_on_the_plan_and_the_sizes() {
    let seen = Log::<(Vec<Clearing>, u64, u64)>::new();
    let (pre, post, event) = (seen.clone(), seen.clone(), seen.clone());
    let agent = compacting(rounds("a", 2))
        .hook(on_pre_compact(move |it| {
            pre.push((it.clearings.to_vec(), it.size.tokens, 0));
            Ok(BeforeCompact::Proceed)
        }))
        .hook(on_event(move |it| {
            if let RunEvent::Compacted { clearings, before, after } = it {
                event.push((clearings.to_vec(), *before, *after));
            }
        }))
        .hook(on_post_compact(move |it| {
            post.push((it.clearings.to_vec(), it.before.tokens, it.after.tokens));
            Ok(())
        }));

    let (session, _) = go(agent).await;

    let (plan, seen) = (compactions(&session).await.remove(0), seen.take());
    let marker = results(&session.messages())[0].len().div_ceil(4) as u64;
    let (before, after) = (seen[0].1, seen[0].1 - 100 + marker);
    let expected =
        [(plan.clone(), before, 0), (plan.clone(), before, after), (plan, before, after)];
    assert_eq!(seen, expected);
}

#[tokio::test]
async fn pre_compact_can_skip_a_compaction() {
    let agent = compacting(rounds("a", 2)).hook(on_pre_compact(|_| Ok(BeforeCompact::Skip)));

    let (session, result) = go(agent).await;

    assert_eq!(
        (result.stop, results(&session.messages())),
        (RunStop::Completed, vec!["x".repeat(400); 2])
    );
}

#[tokio::test]
async fn a_hook_that_errs_or_panics_ends_the_run_under_its_name() {
    fn fault<T>(panics: bool) -> HookResult<T> {
        if panics { panic!("boom") } else { Err("boom".into()) }
    }
    for (panics, message) in [(false, "boom"), (true, "panicked: boom")] {
        let agent = || compacting(rounds("a", 2).lenient());
        let agents = [
            ("on_pre_llm", agent().hook(on_pre_llm(move |_| fault(panics)))),
            ("on_post_tool", agent().hook(on_post_tool(move |_| fault(panics)))),
            ("on_pre_compact", agent().hook(on_pre_compact(move |_| fault(panics)))),
            ("on_post_compact", agent().hook(on_post_compact(move |_| fault(panics)))),
            ("on_pre_stop", agent().hook(on_pre_stop(move |_| fault(panics)))),
            ("on_stop", agent().hook(on_stop(move |_| fault(panics)))),
        ];
        for (name, agent) in agents {
            let (session, result) = go(agent).await;

            assert_eq!(result.stop, failed(name, message));
            assert_goes_on(&session).await;
        }
    }
}

#[tokio::test]
async fn a_panic_in_on_event_stops_the_call_that_it_was_shown() {
    let log: Log = Log::new();
    let hook = on_event(|event| assert!(!matches!(event, RunEvent::ToolDispatched { .. }), "boom"));

    let (session, result) =
        go(scripted([calls(&["a"])]).1.tool(logged("a", &log)).hook(hook)).await;

    assert_eq!(result.stop, failed("on_event", "panicked: boom"));
    assert_eq!(log.take(), NOTHING);
    assert_goes_on(&session).await;
}

#[tokio::test]
async fn a_failed_on_pause_leaves_the_calls_pending() {
    let agent = scripted([calls(&["a"])]).1.tool(needing(Permission::Ask, filler("a", 1)));

    let (session, result) = go(agent.hook(on_pause(|_| Err("boom".into())))).await;

    assert_eq!((result.stop, session.pending().len()), (failed("on_pause", "boom"), 1));
}

#[tokio::test]
async fn a_failed_on_stop_does_not_hide_an_earlier_failure() {
    let agent = scripted(Script::new()).1.max_turns(0).hook(on_stop(|_| Err("boom".into())));

    assert_eq!(go(agent).await.1.stop, RunStop::MaxTurns);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_hangs_times_out_and_its_result_is_withheld() {
    struct Hang;
    impl Hook for Hang {
        async fn on_post_tool(&self, _: PostTool<'_>) -> HookResult<AfterTool> {
            std::future::pending().await
        }
    }
    let limits = Limits { hook_timeout: Duration::from_secs(7), ..Limits::default() };
    let agent = scripted([calls(&["a"])]).1.tool(tool("a", |_, _| "hunter2"));

    let (session, result) = go(agent.limits(limits).hook(Hang)).await;

    assert_eq!(result.stop, failed("on_post_tool", "no answer within 7s"));
    let withheld = "The tool ran, but its result was withheld because a check failed.";
    assert_eq!(results(&session.messages()), [withheld]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_does_not_wait_for_a_hook() {
    struct Hang;
    impl Hook for Hang {
        async fn on_pre_llm(&self, _: PreLlm<'_>) -> HookResult<TurnPlan> {
            std::future::pending().await
        }
    }
    let run = scripted(Script::new()).1.hook(Hang).build().unwrap().run(&Session::new(), "Go");
    let (handle, ended) = (run.handle(), run.detach());
    tokio::time::sleep(Duration::from_secs(1)).await;

    handle.abort();

    assert_eq!(ended.await.unwrap().stop, RunStop::Aborted);
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Visits(Vec<String>);

impl Tagged for Visits {
    const TAG: &'static str = "visits";
}

#[tokio::test]
async fn hooks_and_tools_share_dependencies_and_state() {
    fn visit(run: &RunContext, who: &str) {
        let (user, nth) =
            (run.dep::<&str>().unwrap(), run.local::<AtomicU32>().fetch_add(1, Relaxed));
        run.update_state(|it: &mut Visits| it.0.push(format!("{} {who} {nth}", *user))).unwrap();
    }
    let hook = on_pre_tool(|it| {
        visit(it.run, "hook");
        Ok(Verdict::Allow)
    });
    let visitor = tool("a", |_, context| {
        visit(context, "tool");
        "ok"
    });
    let (_, agent) = scripted(rounds("a", 1).then(calls(&["a"])).then("Done."));
    let agent = agent.dep("anyone").tool(visitor).hook(hook).build().unwrap();
    let session = Session::new();

    agent.run(&session, "Go").await.answer().unwrap();
    agent.run(&session, Input::new("Go").dep("ada")).await.answer().unwrap();

    let visits = ["anyone hook 0", "anyone tool 1", "ada hook 0", "ada tool 1"];
    assert_eq!(session.state::<Visits>().unwrap().0, visits);
}

#[tokio::test]
async fn a_missing_dependency_ends_the_run_before_anything_is_written() {
    let needy = filler("a", 1).configure(|it| it.requires.push(Requirement::of::<u8>()));

    let (session, result) = go(scripted(Script::new()).1.tool(needy)).await;

    let message =
        "tool `a`: no dependency of type `u8`; give one with `AgentBuilder::dep` or `Input::dep`";
    assert_eq!(result.stop, RunStop::Misconfigured { message: message.into() });
    assert_eq!((result.undelivered, session.record_count()), (vec!["Go".into()], 1));
}

#[tokio::test]
async fn hooks_and_tools_given_to_one_run_come_last_and_end_with_it() {
    let log: Log = Log::new();
    let tell = |who: &'static str| {
        let log = log.clone();
        on_stop(move |_| {
            log.push(who);
            Ok(())
        })
    };
    let (model, agent) = scripted(["1", "2"]);
    let agent = agent.tool(filler("a", 1)).hook(tell("agent")).build().unwrap();
    let (session, input) =
        (Session::new(), Input::new("Go").hook(tell("run")).tool(filler("b", 1)));

    agent.run(&session, input).await.answer().unwrap();
    agent.run(&session, "Go").await.answer().unwrap();

    assert_eq!(log.take(), ["agent", "run", "agent"]);
    assert_eq!(
        model.requests().iter().map(offered).collect::<Vec<_>>(),
        [vec!["a", "b"], vec!["a"]]
    );
}

#[tokio::test]
async fn an_extension_adds_its_parts_together() {
    struct Audit(Log);
    impl Extension for Audit {
        fn install(self, agent: AgentBuilder) -> AgentBuilder {
            agent.tool(logged("audit", &self.0)).hook(on_stop(move |end| {
                self.0.push(end.run.agent().name());
                Ok(())
            }))
        }
    }
    let log: Log = Log::new();

    go(scripted(rounds("audit", 1)).1.name("clerk").with(Audit(log.clone())))
        .await
        .1
        .answer()
        .unwrap();

    assert_eq!(log.take(), ["audit", "clerk"]);
}

#[tokio::test]
async fn notices_and_details_reach_the_consumer_and_never_the_model() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Other(Vec<String>);
    impl Tagged for Other {
        const TAG: &'static str = "other";
    }
    struct Announce;
    impl Hook for Announce {
        async fn on_post_tool(&self, tool: PostTool<'_>) -> HookResult<AfterTool> {
            tool.run.emit(Visits(vec![tool.output.details.to_string()])).await?;
            Ok(AfterTool::default())
        }
    }
    let (model, agent) = scripted(rounds("a", 1));
    let agent = agent.tool(tool("a", |_, _| ToolOutput::new("ok").with_details(json!(8_675_309))));

    let (events, _) = watch(agent.hook(Announce).build().unwrap().run(&Session::new(), "Go")).await;

    let notices = events.iter().filter_map(|event| match event {
        RunEvent::Notice { notice } => Some((notice.get::<Visits>(), notice.get::<Other>())),
        _ => None,
    });
    assert_eq!(notices.collect::<Vec<_>>(), [(Some(Visits(vec!["8675309".into()])), None)]);
    assert!(!format!("{:?}", model.requests()).contains("8675309"));
}
