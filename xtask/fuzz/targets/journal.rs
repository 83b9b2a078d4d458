//! A journal is refused, or loads as a session that can be shown, exported, forked and run.
#![no_main]

use std::sync::LazyLock;

use hames::{
    Attributes, Awaiting, Child, Outcome, Tool,
    prelude::*,
    protocol::{Request, ToolSpec},
};
use hames_eval::{FauxAdapter, Script, transcript};
use serde_json::{Value, json};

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
        _ = AGENT.run(&fork, "Go on").await;
        assert_reloads(&fork).await;

        let answers =
            session.pending().into_iter().fold(Input::resume(), |input, it| match it.awaiting {
                Awaiting::Approval { .. } => input.approve(it.call.id),
                Awaiting::Result { .. } => input.deliver(it.call.id, "Done."),
            });
        _ = AGENT.run(&session, answers).await;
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

/// It has the mode, tools and child that the seed names, or it could not resume the seed's calls.
static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let builder = |children: Vec<Child>| {
        let model = FauxAdapter::new(Script::from_fn(|_| "Done.".into())).keep_requests(0);
        let tools = ["look", "note", "save", "pay", "ship", "nest", "delegate", "spawn"];
        tools
            .into_iter()
            .fold(Agent::builder(model), |it, name| it.tool(Act(name, children.clone())))
    };
    let clerk = Child::new("clerk", builder(Vec::new()).build().unwrap()).forward_approvals(true);
    builder(vec![clerk]).mode(ModeProfile::new("open")).build().unwrap()
});

struct Act(&'static str, Vec<Child>);

impl Tool for Act {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "Acts.", json!({"type": "object"}))
    }

    fn attributes(&self) -> Attributes {
        Attributes {
            idempotent: self.0 != "note",
            children: self.1.clone(),
            ..Attributes::default()
        }
    }

    async fn call(&self, _: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        Ok(match (self.0, self.1.first()) {
            ("delegate", Some(clerk)) => context.child(clerk, "Settle up.").await.into(),
            ("spawn", Some(_)) => context.spawn_child("clerk", "Settle up.")?.to_string().into(),
            ("nest", _) => context.call("note", json!({})).await.text().into(),
            _ => ().into(),
        })
    }
}
