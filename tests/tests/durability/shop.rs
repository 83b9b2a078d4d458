//! The agent of these tests. Its tools log their effects to a file, which outlives any process.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use hames::{
    Adapter, Agent, AgentBuilder, Attributes, BoxError, Child, Outcome, Permission, RepairContext,
    Session, Tool, ToolContext, protocol::ToolSpec, tools::CallId,
};
use hames_eval::{FauxAdapter, Script, Turn};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

/// One run of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Effect {
    pub(crate) tool: String,
    pub(crate) key: String,
    pub(crate) input: Value,
}

/// The world outside the session.
pub(crate) struct Shop(TempDir);

impl Shop {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// An agent whose model takes these turns, and then says "Done."
    pub(crate) fn agent(&self, turns: impl IntoIterator<Item = Turn>) -> Agent {
        builder(FauxAdapter::new(plan(turns)), self.folder()).build().unwrap()
    }

    pub(crate) fn effects(&self) -> Vec<Effect> {
        let log = fs::read_to_string(self.folder().join("effects")).unwrap_or_default();
        // A line without its end is still being written.
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub(crate) fn tools_run(&self) -> Vec<String> {
        self.effects().into_iter().map(|effect| effect.tool).collect()
    }

    pub(crate) async fn until_run(&self, tool: &str) {
        until(|| self.tools_run().iter().any(|run| run == tool)).await;
    }

    /// Lets `hold` return.
    pub(crate) fn let_go(&self) {
        fs::write(self.folder().join("let go"), "").unwrap();
    }
}

pub(crate) async fn until(holds: impl Fn() -> bool) {
    for _ in 0..12_000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("waited a minute in vain");
}

pub(crate) fn plan(turns: impl IntoIterator<Item = Turn>) -> Script {
    Script::positional(turns.into_iter().chain(["Done.".into()]))
}

/// A reply that calls these tools, each with its place as input.
pub(crate) fn calls<const N: usize>(tools: [&str; N]) -> Turn {
    let numbered = tools.into_iter().enumerate();
    numbered.fold(Turn::new(), |turn, (n, tool)| turn.call(tool, json!({ "n": n })))
}

/// The results that the model can see, in order.
pub(crate) fn results(session: &Session) -> Vec<String> {
    session.messages().iter().flat_map(|it| it.tool_results().map(|it| it.text())).collect()
}

pub(crate) fn pending<const N: usize>(session: &Session) -> [CallId; N] {
    let ids: Vec<_> = session.pending().iter().map(|pending| pending.call.id).collect();
    ids.try_into().unwrap()
}

pub(crate) fn builder(model: impl Adapter, folder: &Path) -> AgentBuilder {
    let tool = |name, attributes| Act { name, attributes, folder: folder.into() };
    let plain = Attributes::default;
    let repeatable = || Attributes { idempotent: true, ..plain() };
    let pay = || tool("pay", Attributes { permission: Permission::Ask, ..plain() });
    let clerk = Agent::builder(FauxAdapter::new(plan([calls(["note"]), calls(["pay"])])));
    let clerk = clerk.tool(tool("note", plain())).tool(pay()).build().unwrap();
    let children = vec![Child::new("clerk", clerk).forward_approvals(true)];
    Agent::builder(model)
        .instructions("Keep the shop.")
        .tool(tool("look", Attributes { read_only: true, ..repeatable() }))
        .tool(tool("note", plain()))
        .tool(tool("save", repeatable()))
        .tool(pay())
        .tool(tool("ship", plain()))
        .tool(tool("hold", plain()))
        .tool(tool("nest", plain()))
        .tool(tool("delegate", Attributes { children: children.clone(), ..repeatable() }))
        .tool(tool("spawn", Attributes { children, ..repeatable() }))
}

struct Act {
    name: &'static str,
    attributes: Attributes,
    folder: PathBuf,
}

impl Tool for Act {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.name, format!("Does `{}`.", self.name), json!({ "type": "object" }))
    }

    fn attributes(&self) -> Attributes {
        self.attributes.clone()
    }

    /// Each process would quote another price.
    fn repair(&self, input: &mut Value, _: &RepairContext<'_>) -> Result<(), BoxError> {
        if self.name == "pay" {
            input["quote"] = std::process::id().into();
        }
        Ok(())
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let (tool, key) = (self.name.into(), context.idempotency_key());
        let line = serde_json::to_string(&Effect { tool, key, input: input.clone() })? + "\n";
        let mut log =
            File::options().create(true).append(true).open(self.folder.join("effects"))?;
        log.write_all(line.as_bytes())?;
        match self.name {
            "ship" => return Ok(Outcome::Pending(json!({ "parcel": 7 }))),
            "hold" => until(|| self.folder.join("let go").exists()).await,
            "nest" => _ = context.call("note", json!({})).await,
            "spawn" => _ = context.spawn_child("clerk", "Settle up.")?,
            "delegate" => {
                return Ok(context.child(&self.attributes.children[0], "Settle up.").await.into());
            }
            _ => {}
        }
        let filler = input["fill"].as_str().unwrap_or_default().to_uppercase().repeat(200);
        Ok(format!("{} done{filler}", self.name).into())
    }
}
