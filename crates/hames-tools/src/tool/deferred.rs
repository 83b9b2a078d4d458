//! Tools that the model is told of only once it has searched for them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hames_kernel::{
    AgentBuilder, AnyTool, Attributes, BoxError, Extension, Outcome, RunContext, Tagged,
    ToolContext,
};
use hames_protocol::{Size, ToolSpec};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Tool, search};

/// With no more tools than this, a search would save too little to be worth a turn.
const FEW_TOOLS: usize = 10;
/// How many groups the search tool's description names.
const MAX_GROUPS: usize = 40;
const MAX_SUMMARY: usize = 160;

/// When an agent's tools give way to a search tool. Every agent has the default; to change it, use
/// `agent.with(DeferredTools::new().keep(["read"]))`. Children inherit it.
///
/// Deferring changes only what the model is told. Modes, permissions and hooks apply to every tool as ever.
#[derive(Clone, Debug)]
#[must_use]
pub struct DeferredTools {
    share: f64,
    kept: BTreeSet<String>,
}

impl Default for DeferredTools {
    fn default() -> Self {
        Self { share: 0.1, kept: BTreeSet::new() }
    }
}

impl DeferredTools {
    /// The name of the search tool.
    pub const FIND: &str = "find_tools";

    /// Defers once there are more than ten tools and their schemas pass a tenth of the model's window.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends every tool, however many there are.
    pub fn never() -> Self {
        Self::new().above(f64::INFINITY)
    }

    /// Sets the share of the window that the schemas may take. The loaded tools stay within it too.
    pub fn above(mut self, share: f64) -> Self {
        self.share = share;
        self
    }

    /// Always sends these tools.
    pub fn keep(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kept.extend(names.into_iter().map(Into::into));
        self
    }
}

impl Extension for DeferredTools {
    fn install(self, agent: AgentBuilder) -> AgentBuilder {
        agent.dep(self)
    }
}

/// The tools that each agent of a session has loaded, oldest first, by its child's id or else "".
#[derive(Default, Serialize, Deserialize)]
struct Loaded(BTreeMap<String, Vec<String>>);

impl Tagged for Loaded {
    const TAG: &'static str = "hames.loaded_tools";
}

fn agent_key(run: &RunContext) -> String {
    run.path().last().map(|child| child.id.0.to_string()).unwrap_or_default()
}

/// Each tool's estimated tokens, kept for the run because measuring serialises the schema.
#[derive(Default)]
struct Sizes(Mutex<HashMap<String, (ToolSpec, u64)>>);

impl Sizes {
    fn of<'t>(&self, tools: impl IntoIterator<Item = &'t AnyTool>) -> u64 {
        let mut known = self.0.lock();
        let mut size = |spec: &ToolSpec| match known.get(spec.name()) {
            Some((measured, tokens)) if std::ptr::eq(measured.schema(), spec.schema()) => *tokens,
            _ => {
                let tokens = Size::of_system("", std::slice::from_ref(spec)).tokens;
                known.insert(spec.name().into(), (spec.clone(), tokens));
                tokens
            }
        };
        tools.into_iter().map(|tool| size(tool.spec())).sum()
    }
}

/// The [`ToolSelector`](hames_kernel::ToolSelector) of every [`Tool`].
pub(super) fn select(run: &RunContext, visible: Vec<AnyTool>) -> Vec<AnyTool> {
    if visible.len() <= FEW_TOOLS {
        return visible;
    }
    let settings =
        run.dep::<DeferredTools>().map(|it| DeferredTools::clone(&it)).unwrap_or_default();
    let budget = (run.model_info().capabilities.context_window as f64 * settings.share) as u64;
    let sizes = run.local::<Sizes>();
    if sizes.of(&visible) <= budget {
        return visible;
    }
    // The product's own tools stay, if deferring the servers' is enough.
    let is_own = |tool: &&AnyTool| group(tool).is_none();
    let own_stay = visible.iter().filter(is_own).count() <= FEW_TOOLS
        || sizes.of(visible.iter().filter(is_own)) <= budget;
    let mut name = DeferredTools::FIND.to_owned();
    while visible.iter().any(|tool| tool.name() == name) {
        name.push('_');
    }
    let (mut offered, deferred): (Vec<_>, Vec<_>) = visible.into_iter().partition(|tool| {
        tool.attributes().always_visible
            || settings.kept.contains(tool.name())
            || (own_stay && is_own(&tool))
    });
    if deferred.is_empty() {
        return offered;
    }
    let loaded =
        run.state::<Loaded>().unwrap_or_default().0.remove(&agent_key(run)).unwrap_or_default();
    let loaded: Vec<_> = loaded.iter().filter_map(|name| named(&deferred, name)).cloned().collect();
    offered.push(AnyTool::new(Finder { name, deferred, budget }));
    offered.extend(loaded);
    offered
}

fn named<'t>(tools: &'t [AnyTool], name: &str) -> Option<&'t AnyTool> {
    tools.iter().find(|tool| tool.name() == name)
}

/// The `server` of `server__tool`.
fn group(tool: &AnyTool) -> Option<&str> {
    tool.name().split_once("__").map(|(group, _)| group)
}

/// The search tool, over the visible tools that are deferred.
struct Finder {
    name: String,
    deferred: Vec<AnyTool>,
    /// The tokens that loaded tools may take.
    budget: u64,
}

impl Tool for Finder {
    /// It holds no count, so that the prompt cache outlasts a change to the deferred tools.
    fn spec(&self) -> ToolSpec {
        let groups: BTreeSet<_> = self.deferred.iter().filter_map(group).collect();
        let mut description = "You have many more tools than are listed. This finds those that best match and loads \
            them, to be called from your next turn. Search before you conclude that you lack a tool."
            .to_owned();
        if !groups.is_empty() {
            description += &format!(
                " There are tools for: {}.",
                Vec::from_iter(groups.into_iter().take(MAX_GROUPS)).join(", ")
            );
        }
        let query = json!({"type": "string", "description": "A few keywords for what you need to do, or tools' exact names."});
        ToolSpec::new(
            &self.name,
            description,
            json!({"type": "object", "properties": {"query": query}, "required": ["query"]}),
        )
    }

    fn attributes(&self) -> Attributes {
        Attributes {
            read_only: true,
            idempotent: true,
            always_visible: true,
            ..Attributes::default()
        }
    }

    async fn call(&self, input: &Value, context: &ToolContext) -> Result<Outcome, BoxError> {
        let mut found = search::best(&self.deferred, input["query"].as_str().unwrap_or_default());
        let sizes = context.local::<Sizes>();
        while found.len() > 1 && sizes.of(found.iter().copied()) > self.budget {
            found.pop();
        }
        if found.is_empty() {
            return Ok("No tool matches; try other words.".into());
        }
        let agent = agent_key(context);
        let unloaded = context.update_state(|Loaded(all): &mut Loaded| {
            let loaded = all.entry(agent).or_default();
            loaded.extend(Vec::from_iter(
                found.iter().map(|it| it.name().into()).filter(|name| !loaded.contains(name)),
            ));
            let mut unloaded = Vec::new();
            while loaded.len() > FEW_TOOLS
                && sizes.of(loaded.iter().filter_map(|name| named(&self.deferred, name)))
                    > self.budget
                && let Some(oldest) =
                    loaded.iter().position(|name| found.iter().all(|it| it.name() != name))
            {
                unloaded.push(loaded.remove(oldest));
            }
            unloaded
        })?;
        let mut text = "Loaded:".to_owned();
        for tool in found {
            let summary = tool.spec().description().trim().lines().next().unwrap_or_default();
            text += &format!(
                "\n- {}: {}",
                tool.name(),
                &summary[..summary.floor_char_boundary(MAX_SUMMARY)]
            );
        }
        if !unloaded.is_empty() {
            text += &format!("\nUnloaded to make room: {}.", unloaded.join(", "));
        }
        Ok(text.into())
    }
}
