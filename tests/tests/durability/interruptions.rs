//! Each of the sweep's faults does what it says. A sound agent passes whether or not they do.

use std::sync::{Arc, Mutex};

use hames::{Agent, BoxError, Hook, Input, Pending, RunContext, RunEvent, RunStop};
use hames_eval::{
    FauxAdapter,
    store::MemoryStore,
    sweep::{Ending, Interruption, Point, Report, Sweep, Workload},
};

use crate::{
    shop::{Shop, calls, plan},
    stores::{Fate, Fickle},
};

/// A greeting, and what was seen of its latest trial.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<&'static str>>>);

impl Trace {
    fn note(&self, what: &'static str) {
        self.0.lock().unwrap().push(what);
    }
}

impl Hook for Trace {
    fn on_event(&self, event: &RunEvent, _: &RunContext) {
        if let RunEvent::RunEnd { result } = event {
            self.note(match result.stop {
                RunStop::Completed => "completed",
                RunStop::Aborted => "aborted",
                _ => "failed",
            });
        }
    }
}

impl Workload for Trace {
    type World = ();

    async fn world(&self) -> Result<(), BoxError> {
        self.0.lock().unwrap().clear();
        Ok(())
    }

    async fn agent(&self, (): &()) -> Result<Agent, BoxError> {
        self.note("process");
        Ok(Agent::builder(FauxAdapter::new(plan([]))).hook(self.clone()).build()?)
    }

    fn prompts(&self) -> Vec<Input> {
        vec!["Hi".into()]
    }
}

async fn trace(interruption: Interruption) -> String {
    let (trace, disk) = (Trace::default(), MemoryStore::new());
    let seen = trace.clone();
    let store = Fickle::new(&disk, move |_, _| {
        seen.note("write");
        Fate::Kept
    });
    let sweep = Sweep::on(move || std::future::ready(Ok::<_, BoxError>(store.clone())));
    let point = Point { interruption, at: 0 };
    sweep.only(move |other| other == point).run(trace.clone()).await.assert_passed();
    trace.0.lock().unwrap().join(" ")
}

#[tokio::test]
async fn a_fault_at_an_event_ends_the_run_or_its_process() {
    for (interruption, expected) in [
        (Interruption::Abort, "process aborted completed"),
        (Interruption::Drop, "process aborted completed"),
        (Interruption::Crash, "process process completed"),
    ] {
        assert_eq!(trace(interruption).await.replace(" write", ""), expected, "{interruption:?}");
    }
}

#[tokio::test]
async fn a_fault_at_a_write_decides_whether_it_lands_and_who_goes_on() {
    for (interruption, start) in [
        (Interruption::CrashBeforeWrite, "process process write"),
        (Interruption::CrashAfterWrite, "process write process write"),
        (Interruption::FailedWrite, "process failed write"),
        (Interruption::LostAcknowledgement, "process write failed write"),
        (Interruption::Outage, "process failed process write"),
    ] {
        let trace = trace(interruption).await;
        assert!(trace.starts_with(start), "{interruption:?}: {trace}");
    }
}

/// A payment, whose pause gets this answer.
struct Payment(fn(&Pending) -> Input);

impl Workload for Payment {
    type World = Shop;

    async fn world(&self) -> Result<Shop, BoxError> {
        Ok(Shop::new())
    }

    async fn agent(&self, shop: &Shop) -> Result<Agent, BoxError> {
        Ok(shop.agent([calls(["pay"])]))
    }

    fn prompts(&self) -> Vec<Input> {
        vec!["Pay".into()]
    }

    fn answer(&self, _: &Shop, pending: &[Pending]) -> Input {
        self.0(&pending[0])
    }

    async fn check(&self, shop: &Shop, _: &Ending) -> Result<(), BoxError> {
        assert!(shop.tools_run().is_empty(), "it was paid");
        Ok(())
    }
}

async fn with_no_fault(payment: Payment) -> Report {
    Sweep::new().only(|_| false).run(payment).await
}

#[tokio::test]
async fn a_workload_answers_its_own_pauses_and_fails_if_it_never_does() {
    let denied = with_no_fault(Payment(|it| Input::resume().deny(it.call.id, "No."))).await;
    assert!(denied.failures.is_empty() && !denied.is_green(), "{denied}");
    let approved = with_no_fault(Payment(|it| Input::resume().approve(it.call.id))).await;
    assert_eq!(approved.failures[0].reason, "panicked: it was paid");
    let ignored = with_no_fault(Payment(|_| Input::resume())).await;
    assert_eq!(ignored.failures[0].reason, "the session has not ended after 100 processes");
}
