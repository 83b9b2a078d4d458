//! A journal is refused, or loads as a session that can be shown, exported, forked and run.
#![no_main]

use hames::{Awaiting, Child, prelude::*, protocol::Request, sub_agent_tool};
use hames_eval::{FauxAdapter, Script, transcript};
use serde_json::Value;

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    let session = Session::import(text).or_else(|_| Session::import(&renumbered(text))).ok()?;
    fuzz::block_on(async {
        session.identity();
        transcript(&session.records().await.unwrap());
        fuzz::encode_everywhere(&Request::new(session.messages()));
        assert_reloads(&session).await;

        let fork = session.fork(bytes.len() as u64 % (session.record_count() + 1)).await.unwrap();
        _ = agent().run(&fork, "Go on").await;
        assert_reloads(&fork).await;

        let answers =
            session.pending().into_iter().fold(Input::resume(), |input, it| match it.awaiting {
                Awaiting::Approval { .. } => input.approve(it.call.id),
                Awaiting::Result { .. } => input.deliver(it.call.id, "Done."),
            });
        _ = agent().run(&session, answers).await;
        assert_reloads(&session).await;
    });
    Some(())
}

/// So that a record that was moved or copied gets past the first check.
fn renumbered(text: &str) -> String {
    let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let records = lines.filter(Value::is_object).enumerate().map(|(seq, mut record)| {
        record["seq"] = seq.into();
        format!("{record}\n")
    });
    records.collect()
}

async fn assert_reloads(session: &Session) {
    let again = Session::import(&session.export().await.unwrap()).unwrap();
    assert_eq!((again.messages(), again.pending()), (session.messages(), session.pending()));
}

/// Pays a bill.
#[tool(idempotent, permission = ask)]
async fn pay() {}

fn agent() -> Agent {
    let builder =
        || Agent::builder(FauxAdapter::new(Script::from_fn(|_| "Done.".into()))).tool(pay);
    let helper = Child::new("helper", builder().build().unwrap());
    builder().tool(sub_agent_tool(helper, "Helps.")).build().unwrap()
}
