//! Stored journals. They are never edited, and every later release must open them.

use std::collections::BTreeSet;

use hames::{
    AgentBuilder, Input, ModeProfile, RunStop, Session,
    journal::Entry,
    protocol::{Adapter, Dialect},
    session::Tagged,
};
use hames_eval::{FauxAdapter, FauxServer, store::MemoryStore};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::shop::{Shop, builder, pending};

const FIXTURE: &str = include_str!("format-1.jsonl");
/// It has the kinds of entry that the first lacks.
const UNDONE: &str = include_str!("format-1-undone.jsonl");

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
async fn the_fixtures_have_every_kind_of_entry_and_lose_no_field() {
    let mut kinds = BTreeSet::new();
    for fixture in [FIXTURE, UNDONE] {
        let records = Session::import(fixture).unwrap().records().await.unwrap();
        kinds.extend(records.iter().map(|record| kind(&record.entry)));
        for (record, line) in records.iter().zip(fixture.lines()) {
            assert_eq!(json!(record), serde_json::from_str::<Value>(line).unwrap());
        }
    }

    assert_eq!(kinds.len(), 25, "{kinds:?}");
    let session = Session::import(FIXTURE).unwrap();
    assert_eq!(session.last_stop(), Some(RunStop::Paused));
    assert_eq!(session.state(), Ok(Till(12)));
    assert_eq!(session.identity().modes, ["open"]);
}

fn line(mut value: Value) -> String {
    value.sort_all_objects();
    format!("{value}\n")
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
    insta::assert_snapshot!(lines.into_iter().map(line).collect::<String>());
}

#[tokio::test]
async fn the_strict_server_accepts_that_request() {
    let server = FauxServer::start(["Done."]).await.unwrap();
    finish(server.model(Dialect::Anthropic).unwrap()).await;
    assert_eq!(server.rejections(), []);
}

#[test]
fn what_was_retracted_restored_or_cleared_by_hand_folds_as_ever() {
    let messages = Session::import(UNDONE).unwrap().messages();
    insta::assert_snapshot!(messages.iter().map(|it| line(json!(it))).collect::<String>());
}
