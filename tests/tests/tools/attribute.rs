//! What `#[tool]` makes of a function.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hames::{Attributes, prelude::*, protocol::Dialect};
use hames_eval::{FauxServer, Script, Turn};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::{agent_after, call_once, calls, complete, sent};

struct Units(&'static str);

/// Current weather.
///
/// Use it for:
///   - coats
#[tool]
async fn weather(
    /// City name.
    city: &str,
    #[schemars(range(min = 1, max = 7))] days: Option<u8>,
    #[serde(default)] r#in: &[String],
    _note: Option<String>,
    units: Dep<Units>,
    context: &ToolContext,
) -> String {
    let Units(units) = *units;
    format!("{city} {days:?} {in:?} {units} {}", context.current().name, in = r#in)
}

#[test]
fn docs_and_parameters_become_the_spec_without_the_context_or_dependencies() {
    let weather = weather();

    assert_eq!(weather.name(), "weather");
    assert_eq!(weather.spec().description(), "Current weather.\n\nUse it for:\n  - coats");
    let schema = json!({
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "City name."},
            "days": {"type": ["integer", "null"], "format": "uint8", "minimum": 1, "maximum": 7},
            "in": {"type": "array", "items": {"type": "string"}, "default": []},
            "note": {"type": ["string", "null"]}
        },
        "required": ["city"],
        "additionalProperties": false
    });
    assert_eq!(weather.spec().schema(), &schema);
}

#[tokio::test]
async fn a_call_gets_its_input_its_dependencies_and_its_context() {
    let (agent, model) = agent_after(calls([
        ("weather", json!({"city": "Oslo"})),
        ("weather", json!({"city": "Rome", "days": 2, "in": ["it"], "note": "x"})),
    ]));

    complete(agent.tool(weather).dep(Units("°C"))).await;

    assert_eq!(sent(&model), ["Oslo None [] °C weather", r#"Rome Some(2) ["it"] °C weather"#]);
}

#[tokio::test]
async fn a_missing_dependency_ends_the_run_before_the_model_is_called() {
    let (agent, model) = agent_after(Turn::new());

    let result = agent.tool(weather).build().unwrap().run(&Session::new(), "Go").await;

    assert!(
        matches!(&result.stop, RunStop::Misconfigured { message } if message.contains("Units"))
    );
    assert_eq!(model.request_count(), 0);
}

#[test]
fn parameters_keep_their_declared_order() {
    #[tool]
    fn edit(path: String, old: String, new: String) -> String {
        path + &old + &new
    }
    let tool = edit();
    let names = tool.spec().schema()["properties"].as_object().unwrap().keys();
    assert_eq!(Vec::from_iter(names), ["path", "old", "new"]);
}

#[test]
fn each_option_sets_its_attribute_and_none_is_set_by_default() {
    #[tool(name = "look-up", read_only, idempotent, permission = ask, priority = -2, timeout = Duration::from_secs(3))]
    fn all() {}
    #[tool]
    fn none() {}
    let view =
        |it: &Attributes| (it.read_only, it.idempotent, it.permission, it.priority, it.timeout);

    assert_eq!(all().name(), "look-up");
    let three = Some(Duration::from_secs(3));
    assert_eq!(view(all().attributes()), (true, true, Permission::Ask, -2, three));
    assert_eq!(view(none().attributes()), (false, false, Permission::Allow, 0, None));
}

#[derive(Default)]
struct Notebook {
    pages: Mutex<Vec<String>>,
    title: String,
}

impl Notebook {
    /// Adds a page.
    #[tool]
    async fn write(&self, page: String) -> usize {
        let mut pages = self.pages.lock().unwrap();
        pages.push(page);
        pages.len()
    }

    /// Its title.
    #[tool(read_only)]
    fn title(&self) -> &str {
        &self.title
    }
}

#[tokio::test]
async fn methods_share_their_struct() {
    let notebook = Arc::new(Notebook { title: "Trip".into(), ..Notebook::default() });
    let (agent, model) = agent_after(calls([
        ("write", json!({"page": "a"})),
        ("write", json!({"page": "b"})),
        ("title", json!({})),
    ]));

    complete(agent.tool(notebook.write()).tool(notebook.title())).await;

    assert_eq!(sent(&model), ["1", "2", "Trip"]);
    assert_eq!(*notebook.pages.lock().unwrap(), ["a", "b"]);
}

#[derive(Deserialize, JsonSchema)]
struct Tree {
    weight: u32,
    #[serde(default)]
    branches: Vec<Tree>,
    graft: Option<Box<Tree>>,
}

impl Tree {
    fn total(&self) -> u32 {
        let below = self.branches.iter().chain(self.graft.as_deref());
        self.weight + below.map(Self::total).sum::<u32>()
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Scale {
    Times { factor: u32 },
    Plain,
}

/// Weighs a tree.
#[tool]
async fn weigh(tree: Tree, scale: Option<Scale>) -> u32 {
    match scale {
        Some(Scale::Times { factor }) => tree.total() * factor,
        Some(Scale::Plain) | None => tree.total(),
    }
}

#[tokio::test]
async fn nested_optional_and_recursive_parameters_pass_every_dialect() {
    for dialect in Dialect::ALL {
        let tree = json!({"weight": 1, "branches": [{"weight": 2, "graft": {"weight": 4}}]});
        let input = json!({"tree": tree, "scale": {"kind": "times", "factor": 10}});
        let script = Script::new().then(Turn::new().call("weigh", input)).then("Done.");
        let server = FauxServer::start(script).await.unwrap();

        let events = complete(Agent::builder(server.model(dialect).unwrap()).tool(weigh)).await;

        assert_eq!(crate::support::streamed(&events), ["70"], "{dialect:?}");
        assert_eq!(server.rejections(), []);
    }
}

#[tokio::test]
async fn a_flattened_parameter_lends_the_tool_its_fields() {
    #[tool]
    async fn flat(#[serde(flatten)] scale: Scale, base: u32) -> u32 {
        if let Scale::Times { factor } = scale { base * factor } else { base }
    }

    let output = call_once(flat, json!({"kind": "times", "factor": "3", "base": "2"})).await;

    assert_eq!(output, ToolOutput::new("6"));
}
