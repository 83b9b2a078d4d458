//! `format-1.jsonl` was written by the first release. It is never edited, and every later one must open it.

use std::collections::BTreeSet;

use hames::{
    AgentBuilder, Input, ModeProfile, RunStop, Session, Tagged,
    journal::Entry,
    protocol::{Adapter, Dialect},
};
use hames_eval::{FauxAdapter, FauxServer, store::MemoryStore};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::shop::{Shop, builder, pending};

const FIXTURE: &str = include_str!("format-1.jsonl");

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Till(pub(crate) u32);

impl Tagged for Till {
    const TAG: &'static str = "till";
}

pub(crate) fn keeper(model: impl Adapter, shop: &Shop) -> AgentBuilder {
    builder(model, shop.folder()).mode(ModeProfile::new("open").overlay("The shop is open."))
}

/// Answers the fixture's pause, from a store.
async fn finish(model: impl Adapter) -> Shop {
    let (shop, store) = (Shop::new(), MemoryStore::new());
    Session::import(FIXTURE).unwrap().save_to(store.clone(), "s").await.unwrap();
    let session = Session::open(store, "s").await.unwrap();
    let [pay, childs] = pending(&session);
    let answers = Input::resume().approve(pay).approve(childs);
    let result = keeper(model, &shop).build().unwrap().run(&session, answers).await;
    assert_eq!(result.stop, RunStop::Completed);
    shop
}

#[tokio::test]
async fn the_fixture_has_every_kind_of_entry_and_loses_no_field() {
    let session = Session::import(FIXTURE).unwrap();
    let records = session.records().await.unwrap();

    let kinds: BTreeSet<_> = records.iter().map(|record| kind(&record.entry)).collect();
    assert_eq!(kinds.len(), 21, "{kinds:?}");
    for (record, line) in records.iter().zip(FIXTURE.lines()) {
        assert_eq!(json!(record), serde_json::from_str::<Value>(line).unwrap());
    }
    assert_eq!(session.last_stop(), Some(RunStop::Paused));
    assert_eq!(session.state(), Ok(Till(12)));
    assert_eq!(session.identity().modes, ["open"]);
}

fn kind(entry: &Entry) -> String {
    format!("{entry:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

#[tokio::test]
async fn the_fixture_leads_to_the_same_request_as_ever() {
    let model = FauxAdapter::new(["Done."]);

    let shop = finish(model.clone()).await;

    let request = model.last_request().unwrap();
    let tools: Vec<_> = request.tools.iter().map(|tool| tool.name()).collect();
    let mut lines = vec![json!({ "system": request.system, "tools": tools })];
    lines.extend(request.messages.iter().map(|message| json!(message)));
    let effects = shop.effects().into_iter();
    lines.extend(effects.map(|effect| json!({ "ran": effect })));
    insta::assert_snapshot!(lines.iter().map(|line| format!("{line}\n")).collect::<String>());
}

#[tokio::test]
async fn the_strict_server_accepts_that_request() {
    let server = FauxServer::start(["Done."]).await.unwrap();
    finish(server.model(Dialect::Anthropic).unwrap()).await;
    assert_eq!(server.rejections(), []);
}
