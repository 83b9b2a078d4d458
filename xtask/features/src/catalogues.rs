//! Finding one among many: models in the catalogue, and tools by a search.

use hames::{Adapter, AgentBuilder, DeferredTools, Model, prelude::*, protocol::Vendor};
use serde_json::{Value, json};

use crate::{
    cases::{WINDOW, time},
    player::Player,
    prose::prose,
    table::{Table, Timed, check, timed},
};

const SEARCHES: usize = 3;

pub(crate) async fn rows(table: &Table) -> Result<(), BoxError> {
    table.row("models built from the catalogue", 200, async |n| models(n, "").await).await?;
    let newer = async |n| models(n, "-next-9").await;
    table.row("models built that the catalogue lacks", 200, newer).await?;
    table.row("tools, searched 3 times", 1_000, search).await
}

/// Builds the listed models of four vendors in turn, with `suffix` after their ids.
async fn models(count: usize, suffix: &str) -> Timed {
    let mut vendors = Vendor::builtin();
    vendors.retain(|it| ["anthropic", "openai", "google", "openrouter"].contains(&&*it.name));
    let listed =
        vendors.iter().flat_map(|vendor| vendor.listed_models().map(move |id| (vendor, id)));
    let mut wanted = Vec::from_iter(listed.map(|(vendor, id)| {
        let id = format!("{id}{suffix}");
        (format!("{}/{id}", vendor.name), vendor.capabilities(&id).context_window)
    }));
    fastrand::Rng::with_seed(0).shuffle(&mut wanted);
    let wanted = || wanted.iter().cycle().take(count);
    let window = |name: &String| {
        let model = Model::builder(name).env(|_| None).api_key("unused").build()?;
        Ok::<_, BoxError>(model.info().capabilities.context_window)
    };
    let build = async { wanted().map(|(name, _)| window(name)).sum() };
    timed(wanted().map(|(_, window)| window).sum::<u64>(), build).await
}

/// The tools of 40 servers, of which one fits the query.
async fn search(tools: usize) -> Timed {
    let tool = |at: usize| {
        let about = prose(at, 200) + if at == tools / 2 { "Converts currencies." } else { "" };
        let field = json!({"type": "string", "description": prose(at, 60)});
        let schema = json!({"type": "object", "properties": {"accountId": field, "note": field}});
        let name = format!("server{}__action_{at}", at % 40);
        FnTool::with_schema(name, about, schema, async |_: Value, _| Ok(()))
    };
    let query = json!({"query": "convert a payment's currency"});
    let model = Player::new(WINDOW)?.calling(SEARCHES, 1, DeferredTools::FIND, &query);
    let (agent, session) =
        ((0..tools).map(tool).fold(Agent::builder(model), AgentBuilder::tool), Session::new());
    let took = time(agent, &session, "Go", SEARCHES).await?;
    let (messages, best) = (session.messages(), format!("__action_{}:", tools / 2));
    let results = messages.iter().flat_map(Message::tool_results);
    check(results.filter(|it| it.text().contains(&best)).count(), SEARCHES).map(|()| took)
}
