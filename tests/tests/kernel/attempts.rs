//! A reply that took several attempts: whose tokens they are, and what the session learns from them.

use hames::{
    journal::Entry,
    protocol::{Fallback, ToolSpec},
    seams::ops::{Meter, ModelCall},
};

use crate::support::*;

struct Bill(Log<(String, u64)>);

impl Meter for Bill {
    async fn record(&self, call: ModelCall<'_>, usage: Usage) -> Result<(), BoxError> {
        self.0.push((call.model.model.to_string(), usage.total_tokens()));
        Ok(())
    }
}

#[tokio::test]
async fn after_a_fallback_meters_and_the_journal_give_each_model_its_own_tokens() {
    let cut =
        Turn::new().text("Hal").usage(Usage::new(100, 7)).error(ErrorKind::Overloaded, "Busy");
    let model = Fallback::new(FauxAdapter::new([cut]).named("first"))
        .or(FauxAdapter::new([Turn::new().error(ErrorKind::Quota, "No credit")]).named("second"))
        .or(FauxAdapter::new([Turn::new().text("Hello.").usage(Usage::new(20, 2))]).named("third"));
    let (bill, session) = (Log::new(), Session::new());

    let agent = Agent::builder(model).meter(Bill(bill.clone())).build().unwrap();
    let result = agent.run(&session, "Hi").await;

    let owed = [("first".to_owned(), 107), ("third".to_owned(), 22)];
    assert_eq!((bill.take(), result.usage.total_tokens()), (owed.to_vec(), 129));
    let journalled = session.records().await.unwrap().into_iter().flat_map(|it| match it.entry {
        Entry::Replied { models, .. } => models,
        _ => Vec::new(),
    });
    assert_eq!(
        Vec::from_iter(journalled.map(|it| (it.model.to_string(), it.usage.total_tokens()))),
        owed
    );
}

#[tokio::test]
async fn a_refused_signature_is_not_sent_again_after_the_session_is_reopened() {
    let turn = Turn::new().thinking("Hm.").text("Hello.");
    let server = FauxServer::start(Script::from_fn(move |_| turn.clone())).await.unwrap();
    let agent = Agent::builder(server.model(Dialect::Anthropic).unwrap()).build().unwrap();
    let session = Session::new();
    agent.run(&session, "Hi").await.answer().unwrap();
    // As after a change of key: the provider no longer knows its own signature.
    let mut journal = session.export().await.unwrap().replace(r#"\"Faux"#, r#"\"Faux0"#);

    for _ in 0..3 {
        let session = Session::import(&journal).unwrap();
        agent.run(&session, "Again").await.answer().unwrap();
        journal = session.export().await.unwrap();
    }

    assert_eq!((server.rejections().len(), server.request_count()), (1, 5));
    let sent = server.last_request().unwrap().messages;
    let parts = sent.iter().flat_map(|message| message.parts());
    assert_eq!(parts.filter(|part| matches!(part, Part::Thinking { .. })).count(), 2);
}

struct Edit(Value);

impl hames::Tool for Edit {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("edit", "Edits.", self.0.clone())
    }

    async fn call(&self, _: &Value, _: &ToolContext) -> Result<Outcome, BoxError> {
        Ok("ok".into())
    }
}

#[tokio::test]
async fn a_stored_session_keeps_the_order_of_properties_that_its_model_has_seen() {
    let declared = json!({"type": "object", "properties": {"path": {}, "old": {}, "new": {}}});
    let mut sorted = declared.clone();
    sorted.sort_all_objects();
    let (model, session) = (FauxAdapter::new(["One.", "Two."]), Session::new());
    let agent = |schema| Agent::builder(model.clone()).tool(Edit(schema)).build().unwrap();

    agent(sorted.clone()).run(&session, "Hi").await.answer().unwrap();
    let reopened = Session::import(&session.export().await.unwrap()).unwrap();
    agent(declared).run(&reopened, "Again").await.answer().unwrap();

    assert_eq!(model.last_request().unwrap().tools[0].schema().to_string(), sorted.to_string());
}
