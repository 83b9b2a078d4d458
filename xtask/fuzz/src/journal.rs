//! Sessions from fuzzed journals, and an agent to run them.

use std::sync::LazyLock;

use hames::{Attributes, Awaiting, Child, Outcome, Tool, prelude::*, protocol::ToolSpec};
use hames_eval::{FauxAdapter, Script};
use serde_json::{Value, json};

/// The session that `bytes` are the journal of, if they are one.
pub fn import(bytes: &[u8]) -> Option<Session> {
    let text = str::from_utf8(bytes).ok()?;
    Session::import(text).or_else(|_| Session::import(&renumbered(text))).ok()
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

/// Answers every call that waits.
pub fn answers(session: &Session) -> Input {
    session.pending().into_iter().fold(Input::resume(), |input, it| match it.awaiting {
        Awaiting::Approval { .. } => input.approve(it.call.id),
        Awaiting::Result { .. } => input.deliver(it.call.id, "Done."),
    })
}

/// The session's export loads as the same session.
pub async fn assert_reloads(session: &Session) {
    assert_same(&Session::import(&session.export().await.unwrap()).unwrap(), session);
}

/// The two sessions show the same through every accessor.
pub fn assert_same(one: &Session, other: &Session) {
    let shown = |it: &Session| {
        let totals = (it.record_count(), it.usage(), it.cost().map(f64::to_bits));
        (it.messages(), it.pending(), it.identity(), it.agent(), it.last_stop(), totals)
    };
    assert_eq!(shown(one), shown(other));
}

/// It has the mode, tools and child that the seed names, or it could not resume the seed's calls.
pub static AGENT: LazyLock<Agent> = LazyLock::new(|| {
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
