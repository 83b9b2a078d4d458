//! Old shells fold into one bounded ledger.

use crate::support::*;

async fn folded(names: impl IntoIterator<Item = String>) -> Session {
    let script: Script = names.into_iter().map(|name| calls(&[&name])).collect();
    let agent = scripted(script.then(calls(&["last"])).then("Done.")).1.max_turns(500);
    let (session, result) = go(agent.compaction(clear_all(&[BodyKind::Shell]))).await;
    assert_eq!(result.stop, RunStop::Completed);
    session
}

#[tokio::test]
async fn the_ledger_says_which_tools_ran_in_what_order_and_how_often() {
    let session = folded(["read", "read", "write", "read"].map(String::from)).await;

    insta::assert_snapshot!(said(&session.messages()).join("\n"));
    assert_eq!(session.messages().len(), 5);
    assert_eq!(session.identity().tool_calls, ["last"]);
}

#[tokio::test]
async fn the_ledger_stays_bounded_whatever_the_model_calls() {
    let name = |index: usize| format!("{index:03}{}", "n".repeat(200));
    let session = folded((0..100).chain([0]).map(name)).await;

    let ledger = session.identity().ledger;
    let cut = |index| name(index)[..64].to_owned();
    assert_eq!(
        (ledger.totals.len(), ledger.totals["(others)"], ledger.totals[&cut(0)]),
        (65, 36, 2)
    );
    let latest: Vec<_> = ledger.latest.into_iter().map(|series| series.tool).collect();
    assert_eq!(latest, (69..100).chain([0]).map(cut).collect::<Vec<_>>());
}

#[tokio::test]
async fn the_ids_in_the_ledger_lead_back_through_the_calls_and_their_results() {
    let session = folded(["read", "read"].map(String::from)).await;
    let series = session.identity().ledger.latest[0].clone();
    let read = |id| Turn::new().call(READ_BACK, json!({"id": id}));
    let script =
        [read(series.first_id), read(series.first_id + 1), read(series.last_id), "Done.".into()];

    scripted(script).1.build().unwrap().run(&session, "Recall").await.answer().unwrap();

    let pages = results(&session.messages()).split_off(1);
    assert!(
        pages[0].starts_with(&format!("read({{}})\n[end of id {};", series.first_id)),
        "{pages:?}"
    );
    assert!(pages[1].starts_with("Not run: there is no tool `read`."), "{pages:?}");
    assert!(
        pages[2].starts_with(&format!("read({{}})\n[end of id {};", series.last_id)),
        "{pages:?}"
    );
}
