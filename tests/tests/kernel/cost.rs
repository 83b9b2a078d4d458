//! What a run costs, and the cap on it.

use hames::{
    Child, Limits,
    protocol::{Fallback, Price},
    seams::ops::{Meter, ModelCall},
    sub_agent_tool,
};

use crate::support::*;

/// A dollar for 1,000 tokens in, or for 100 out.
fn priced(script: impl Into<Script>) -> FauxAdapter {
    FauxAdapter::new(script).capabilities(|it| it.price = Some(Price::new(1e3, 1e4)))
}

fn capped(model: &FauxAdapter, dollars: f64) -> AgentBuilder {
    Agent::builder(model.clone()).limits(Limits { max_cost: Some(dollars), ..Limits::default() })
}

fn two_dollars(turn: Turn) -> Turn {
    turn.usage(Usage::new(1000, 100))
}

fn worker(model: FauxAdapter) -> impl hames::Tool {
    sub_agent_tool(Child::new("worker", Agent::builder(model).build().unwrap()), "Works.")
}

fn delegations(count: usize) -> Turn {
    (0..count)
        .fold(Turn::new(), |turn, task| turn.call("worker", json!({"task": task.to_string()})))
}

struct Bill(Log<Option<f64>>);

impl Meter for Bill {
    async fn record(&self, call: ModelCall<'_>, _: Usage) -> Result<(), BoxError> {
        self.0.push(call.cost);
        Ok(())
    }
}

#[tokio::test]
async fn the_result_and_meters_have_the_cost_with_the_childrens_and_an_unknown_one_is_not_zero() {
    let answer = || [two_dollars("Done.".into())];
    for (child, its_cost, total) in
        [(priced(answer()), Some(2.0), Some(6.0)), (FauxAdapter::new(answer()), None, None)]
    {
        let (model, bill) = (priced([delegations(1), "Done.".into()].map(two_dollars)), Log::new());

        let agent = Agent::builder(model).tool(worker(child)).meter(Bill(bill.clone()));
        let (_, result) = go(agent).await;

        assert_eq!((result.cost, bill.take()), (total, vec![Some(2.0), its_cost, Some(2.0)]));
    }
}

#[tokio::test]
async fn a_reply_is_capped_at_what_the_money_left_pays_for() {
    let model = priced(Script::from_fn(|_| two_dollars(calls(&["a"]))));

    let (_, result) = go(capped(&model, 6.1).tool(filler("a", 1))).await;

    assert_eq!((result.stop, result.cost), (Budget::Cost.into(), Some(6.0)));
    let caps = Vec::from_iter(model.requests().iter().flat_map(|it| it.settings.max_output_tokens));
    assert!(matches!(caps[..], [590..610, 300..310, 100..110]), "{caps:?}");
}

#[tokio::test]
async fn children_that_work_at_once_stay_within_the_cap_together() {
    for dollars in [1.0, 3.3, 10.0] {
        let child = priced(Script::from_fn(|request| {
            let usage = Usage::new(1, request.settings.max_output_tokens.unwrap());
            Turn::new().text("And on").usage(usage).stop(StopReason::MaxTokens)
        }));
        let model = priced([delegations(7)]);

        let (_, result) = go(capped(&model, dollars).tool(worker(child))).await;

        assert_eq!(result.stop, Budget::Cost.into());
        assert!((dollars / 2.0..=dollars).contains(&result.cost.unwrap()), "{result:?}");
    }
}

#[tokio::test]
async fn under_a_cap_an_unknown_price_stops_the_run_and_a_free_model_does_not() {
    let unpriced = FauxAdapter::new([calls(&["a"])]).named("unpriced");
    assert_eq!(go(capped(&unpriced, 9.0)).await.1.stop, Budget::UnknownPrice.into());
    assert_eq!(unpriced.request_count(), 0);

    let first = priced([Turn::new().error(ErrorKind::Quota, "No credit")]);
    let limits = Limits { max_cost: Some(9.0), ..Limits::default() };
    let agent = Agent::builder(Fallback::new(first).or(unpriced)).limits(limits);
    let (_, result) = go(agent.tool(filler("a", 1))).await;
    assert_eq!((result.stop, result.cost), (Budget::UnknownPrice.into(), None));

    let free = FauxAdapter::new(["Hi"]).capabilities(|it| it.price = Some(Price::new(0.0, 0.0)));
    let (_, result) = go(capped(&free, 0.0)).await;
    assert_eq!((result.stop, result.cost), (RunStop::Completed, Some(0.0)));
    for nonsense in [-1.0, f64::NAN] {
        assert_eq!(go(capped(&free, nonsense)).await.1.stop, Budget::Cost.into());
    }
}
