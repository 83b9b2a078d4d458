//! The sweep and the conformance suite pass what is right and catch what is wrong.

use hames::{Agent, BoxError, Input};
use hames_eval::{
    Turn,
    store::{MemoryStore, conformance},
    sweep::{Ending, Interruption, Report, Sweep, Workload},
};
use hames_store::SqlStore;

use crate::{
    shop::{Shop, calls},
    stores::{Fate, Fickle},
};

/// These tools must each run at most once.
struct Errand(Turn, &'static [&'static str]);

impl Workload for Errand {
    type World = Shop;

    async fn world(&self) -> Result<Shop, BoxError> {
        Ok(Shop::new())
    }

    async fn agent(&self, shop: &Shop) -> Result<Agent, BoxError> {
        Ok(shop.agent([self.0.clone()]))
    }

    fn prompts(&self) -> Vec<Input> {
        vec!["Go".into()]
    }

    async fn check(&self, shop: &Shop, ending: &Ending) -> Result<(), BoxError> {
        for tool in self.1 {
            let runs = shop.tools_run().iter().filter(|run| run == tool).count();
            if runs > 1 {
                return Err(format!("`{tool}` ran {runs} times").into());
            }
        }
        ending.completed()
    }
}

fn failures(report: &Report, word: &str) -> usize {
    report.failures.iter().filter(|failure| failure.reason.contains(word)).count()
}

#[tokio::test]
async fn a_workload_with_a_child_and_pauses_survives_every_fault() {
    let errand = Errand(calls(["ship", "delegate"]), &["ship", "note", "pay"]);
    let report = Sweep::new().run(errand).await;
    report.assert_passed();
    assert!(report.passed > 200 && report.unreached == 0, "{report}");
}

async fn survives_on(location: String) {
    let sweep = Sweep::on(move || SqlStore::open(location.clone()));
    let sweep =
        sweep.only(|point| point.at % if point.interruption.is_at_event() { 12 } else { 3 } == 2);
    sweep.run(Errand(calls(["note", "pay"]), &["note", "pay"])).await.assert_passed();
}

#[tokio::test]
async fn sqlite_survives_the_sweep() {
    let folder = tempfile::tempdir().unwrap();
    survives_on(folder.path().join("db").display().to_string()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_survives_the_sweep() {
    survives_on(std::env::var("HAMES_TEST_POSTGRES").expect("use .ci/postgres")).await;
}

#[tokio::test]
async fn the_sweep_catches_a_store_that_acknowledges_before_it_writes() {
    let disk = MemoryStore::new();
    let hasty = move || Fickle::new(&disk, |_, _| Fate::WrittenBehind);
    let sweep = Sweep::on(move || std::future::ready(Ok::<_, BoxError>(hasty())));

    let report = sweep.run(Errand(calls(["note"]), &["note"])).await;

    assert!(failures(&report, "lost entry") > 0 && !report.is_green(), "{report}");
    assert!(report.failures.iter().all(|failure| failure.point.is_some()));
}

#[tokio::test]
async fn the_sweep_catches_a_tool_that_is_wrongly_declared_idempotent() {
    let report = Sweep::new().run(Errand(calls(["save"]), &["save"])).await;

    assert!(failures(&report, "`save` ran 2 times") > 0, "{report}");
    let point = report.failures[0].point.unwrap();
    assert_eq!(point.interruption, Interruption::Crash);
    let replay = Sweep::new().only(move |other| other == point);
    let again = replay.run(Errand(calls(["save"]), &["save"])).await;
    assert_eq!((again.passed, &again.failures[..]), (0, &report.failures[..1]));
}

#[tokio::test]
async fn the_sweep_catches_a_rejected_request() {
    let refusal = Turn::new().error(hames::protocol::ErrorKind::InvalidRequest, "no result");
    let report = Sweep::new().run(Errand(refusal, &[])).await;
    assert!(report.to_string().starts_with("FAIL with no fault: rejected request"), "{report}");
}

#[tokio::test(start_paused = true)]
async fn the_conformance_suite_passes_a_sound_store_and_fails_a_hasty_one() {
    let disk = MemoryStore::new();
    conformance(async || Ok(disk.clone())).await.assert_passed();

    let report = conformance(async || Ok(Fickle::new(&disk, |_, _| Fate::WrittenBehind))).await;
    assert!(report.to_string().contains("FAIL records_are_kept_exactly"), "{report}");
    assert!(report.to_string().contains("FAIL an_append_needs_the_lease"), "{report}");
}
