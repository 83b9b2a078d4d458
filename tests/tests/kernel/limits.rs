//! Limits are enforced before spending, and all usage is counted once.

use std::time::Duration;

use hames::{
    Remaining,
    protocol::{Retry, RetryPolicy},
    seams::ops::{Admission, Meter, ModelCall},
};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// What the prompt `Go` is estimated at, with no instructions or tools.
const GO: u64 = 5;

fn tokens(limit: u64) -> Limits {
    Limits { max_tokens: Some(limit), ..Limits::default() }
}

fn tool_calls(limit: u64) -> Limits {
    Limits { max_tool_calls: Some(limit), ..Limits::default() }
}

/// Admits until it has recorded `quota` calls.
#[derive(Clone)]
struct Till {
    quota: usize,
    charges: std::sync::Arc<std::sync::Mutex<Vec<Usage>>>,
}

impl Till {
    fn new(quota: usize) -> Self {
        Self { quota, charges: Default::default() }
    }

    fn charges(&self) -> Vec<Usage> {
        self.charges.lock().unwrap().clone()
    }
}

impl Meter for Till {
    async fn admit(&self, call: ModelCall<'_>) -> Result<Admission, BoxError> {
        Ok(match self.charges().len() < self.quota {
            true => Admission::Admit,
            false => Admission::Refuse(format!("{} on {}", call.prompt_tokens, call.model.model)),
        })
    }

    async fn record(&self, _: ModelCall<'_>, usage: Usage) -> Result<(), BoxError> {
        self.charges.lock().unwrap().push(usage);
        Ok(())
    }
}

#[tokio::test]
async fn a_run_takes_50_turns_unless_told_otherwise() {
    let (model, agent) = scripted(Script::from_fn(|_| calls(&["a"])));
    let (agent, session) = (agent.tool(filler("a", 1)).build().unwrap(), Session::new());

    let first = agent.run(&session, "Go").await;
    let limits = Limits { max_turns: 2, ..Limits::default() };
    let second = agent.run(&session, Input::resume().limits(limits)).await;

    assert_eq!((first.stop, first.turns), (RunStop::MaxTurns, 50));
    assert_eq!((second.stop, second.turns, model.request_count()), (RunStop::MaxTurns, 2, 52));
    assert_eq!(results(&assert_goes_on(&session).await), ["x"; 52]);
}

#[tokio::test]
async fn a_request_is_sent_only_with_room_for_a_reply_which_is_capped_at_what_is_left() {
    let cases = [
        (GO + 15, None),
        (GO + 16, Some(Some(16))),
        (GO + 4_095, Some(Some(4_095))),
        (GO + 4_096, Some(None)),
    ];
    for (budget, cap) in cases {
        let (model, agent) = scripted(Script::from(["Done."]).lenient());

        let (_, result) = go(agent.limits(tokens(budget))).await;

        assert_eq!(model.last_request().map(|it| it.settings.max_output_tokens), cap);
        assert_eq!(result.stop, cap.map_or(Budget::Tokens.into(), |_| RunStop::Completed));
    }
}

#[tokio::test]
async fn a_reply_cut_off_by_the_budget_names_the_budget() {
    let agent = scripted([Turn::new().text("Half").stop(StopReason::MaxTokens)]).1;

    let (session, result) = go(agent.limits(tokens(100))).await;

    assert_eq!((result.text().as_str(), result.stop), ("Half", Budget::Tokens.into()));
    assert_goes_on(&session).await;
}

#[tokio::test(start_paused = true)]
async fn hooks_see_exactly_what_is_left() {
    let left = Log::<Remaining>::new();
    let log = left.clone();
    let hook = on_pre_stop(move |end| {
        log.push(end.remaining);
        Ok(BeforeStop::Stop)
    });
    let second = Duration::from_secs(1);
    let script = [
        calls(&["a", "a"]).usage(Usage::new(10, 20)),
        Turn::from("Done.").delay(second).usage(Usage::new(30, 40)),
    ];
    let limits = Limits { max_tokens: Some(1_000), max_time: Some(9 * second), ..tool_calls(5) };

    let (_, result) = go(scripted(script).1.tool(filler("a", 1)).limits(limits).hook(hook)).await;

    let Remaining { turns, tokens, tool_calls, time, .. } = left.take()[0];
    assert_eq!((turns, tokens, tool_calls, time), (48, Some(900), Some(3), Some(8 * second)));
    assert_eq!(result.usage, Usage::new(40, 60));
}

#[tokio::test]
async fn usage_that_was_not_reported_is_charged_by_estimate() {
    let till = Till::new(9);
    let silent = Turn::new().thinking("x".repeat(100)).text("x".repeat(298)).call("a", json!({}));
    let agent = scripted([silent.usage(Usage::UNKNOWN)]).1.meter(till.clone());

    let (_, result) = go(agent.limits(tokens(200))).await;

    assert_eq!((result.stop, result.usage), (Budget::Tokens.into(), Usage::UNKNOWN));
    assert_eq!(till.charges(), [Usage { unknown: true, ..Usage::new(GO, 100) }]);
}

#[tokio::test]
async fn a_failed_request_is_charged_only_if_the_model_began_to_write() {
    for (turn, charge) in [(Turn::new(), Usage::default()), ("Half a".into(), Usage::new(GO, 2))] {
        let till = Till::new(9);

        drop(go(scripted([turn.error(ErrorKind::Server, "boom")]).1.meter(till.clone())).await);

        assert_eq!(till.charges(), [Usage { unknown: true, ..charge }]);
    }
}

#[tokio::test(start_paused = true)]
async fn retried_and_cancelled_attempts_count_once_and_the_unreported_is_unknown() {
    let failing = Turn::from("Hal").usage(Usage::new(10, 1)).error(ErrorKind::Overloaded, "busy");
    let script =
        [failing, calls(&["a"]).text("Hello").usage(Usage::new(10, 5)), Turn::from("Cut").stall()];
    let model = Retry::new(FauxAdapter::new(script), RetryPolicy::default());
    let limits = Limits { max_time: Some(Duration::from_secs(60)), ..Limits::default() };

    let (session, result) = go(Agent::builder(model).tool(filler("a", 1)).limits(limits)).await;

    let usage = Usage { unknown: true, ..Usage::new(20, 6) };
    assert_eq!((result.usage, session.usage()), (usage, usage));
    assert_eq!(session.messages().iter().map(Message::text).collect::<String>(), "GoHello");
}

#[tokio::test]
async fn no_call_starts_past_the_budget_even_among_safe_neighbours() {
    let log: Log = Log::new();
    let agent =
        scripted([calls(&["a"]), calls(&["a", "a", "a"])]).1.tool(read_only(logged("a", &log)));

    let (session, result) = go(agent.limits(tool_calls(3))).await;

    assert_eq!((result.stop, log.take().len()), (Budget::ToolCalls.into(), 3));
    let not_run = "Not run: the run ended (the budget of tool calls is used up).";
    assert_eq!(results(&assert_goes_on(&session).await), ["ok", "ok", "ok", not_run]);
}

#[tokio::test]
async fn denied_calls_cost_nothing_and_the_last_allowed_call_still_gets_its_answer() {
    let agent = scripted([calls(&["no", "nope", "a", "no"]), "Done.".into()]).1;
    let agent = agent.tool(needing(Permission::Deny, filler("no", 1))).tool(filler("a", 1));

    assert_eq!(go(agent.limits(tool_calls(1))).await.1.stop, RunStop::Completed);
}

#[tokio::test]
async fn nobody_is_asked_to_approve_a_call_that_the_budget_forbids() {
    for (budget, stop) in [(0, Budget::ToolCalls.into()), (1, RunStop::Paused)] {
        let agent = scripted([calls(&["a"])]).1.tool(needing(Permission::Ask, filler("a", 1)));

        assert_eq!(go(agent.limits(tool_calls(budget))).await.1.stop, stop);
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_stops_a_run_wherever_it_is() {
    let (none, some) = (Duration::ZERO, Duration::from_secs(5));
    let cases = [
        (none, Script::new()),
        (some, [Turn::new().stall()].into()),
        (some, [calls(&["hang"])].into()),
    ];
    for (limit, script) in cases {
        let agent = scripted(script).1.tool(slow_tool("hang", |_, _| std::future::pending()));
        let started = Instant::now();

        let (session, result) =
            go(agent.limits(Limits { max_time: Some(limit), ..Limits::default() })).await;

        assert_eq!((result.stop, started.elapsed()), (Budget::Time.into(), limit));
        assert_goes_on(&session).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_more_calls_overlap_than_the_limit_allows() {
    for (max_parallel_calls, seconds) in [(0, 6), (1, 6), (2, 3), (5, 2), (6, 1)] {
        let nap = slow_tool("nap", |_, _| async {
            sleep(Duration::from_secs(1)).await;
            "ok".into()
        });
        let agent = scripted([calls(&["nap"; 6]), "Done.".into()]).1.tool(read_only(nap));
        let started = Instant::now();

        go(agent.limits(Limits { max_parallel_calls, ..Limits::default() }))
            .await
            .1
            .answer()
            .unwrap();

        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_configured_as_not_read_only_runs_alone() {
    /// Naps.
    #[tool(read_only)]
    async fn nap() -> String {
        sleep(Duration::from_secs(1)).await;
        "ok".into()
    }
    for (read_only, seconds) in [(true, 1), (false, 2)] {
        let agent = scripted([calls(&["nap"; 2]), "Done.".into()]).1;
        let started = Instant::now();

        go(agent.tool(nap().configure(|it| it.read_only = read_only))).await.1.answer().unwrap();

        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}

#[tokio::test]
async fn a_meter_refuses_a_call_before_it_is_made() {
    let (_, result) = go(scripted(Script::new()).1.meter(Till::new(9)).meter(Till::new(0))).await;

    assert_eq!(result.stop, Budget::Meter(format!("{GO} on scripted")).into());
}

#[tokio::test]
async fn a_broken_meter_ends_the_run_and_the_others_are_still_told() {
    struct Broken;
    impl Meter for Broken {
        async fn record(&self, _: ModelCall<'_>, _: Usage) -> Result<(), BoxError> {
            Err("offline".into())
        }
    }
    let (till, log) = (Till::new(9), Log::new());
    let agent = scripted([calls(&["a"]).usage(Usage::new(3, 4))]).1.tool(logged("a", &log));

    let (session, result) = go(agent.meter(Broken).meter(till.clone())).await;

    assert_eq!(
        result.stop,
        RunStop::SeamFailed { seam: "a meter".into(), message: "offline".into() }
    );
    assert_eq!((till.charges(), log.take()), (vec![Usage::new(3, 4)], vec![]));
    assert_goes_on(&session).await;
}

#[tokio::test]
async fn a_last_turn_gets_an_answer_and_runs_no_tool() {
    let cases = [
        (Limits { max_turns: 1, ..Limits::default() }, RunStop::MaxTurns, 2),
        (tokens(1_000), Budget::Tokens.into(), 2),
        (tool_calls(1), Budget::ToolCalls.into(), 1),
    ];
    for (limits, stop, ran) in cases {
        let log: Log = Log::new();
        let script =
            [calls(&["a", "a"]).usage(Usage::new(1, 999)), calls(&["a"]).text("So far: ok.")];
        let (model, agent) = scripted(script);

        let (session, result) =
            go(agent.tool(logged("a", &log)).limits(Limits { last_turn: true, ..limits })).await;

        assert_eq!(
            (&result.stop, result.text().as_str(), log.take().len()),
            (&stop, "So far: ok.", ran)
        );
        let last = model.last_request().unwrap();
        assert_eq!((offered(&last), &last.settings.tool_choice), (vec!["a"], &ToolChoice::None));
        assert!(said(&last.messages)[1].contains(&format!("{stop}. Answer now")));
        assert_eq!(
            results(&assert_goes_on(&session).await)[2],
            "Not run: no more tools can be called."
        );
    }
}

#[tokio::test]
async fn there_is_no_last_turn_after_a_meter_refuses_or_time_runs_out() {
    let limits = Limits { last_turn: true, ..Limits::default() };
    let agent = || scripted(Script::new()).1;

    let refused = go(agent().limits(limits).meter(Till::new(0))).await.1;
    let late = go(agent().limits(Limits { max_time: Some(Duration::ZERO), ..limits })).await.1;

    assert_eq!((refused.turns, late.turns), (1, 0));
}
